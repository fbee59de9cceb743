import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.api.harness import BINARY, ROOT, children_of, read_proc

MANUAL = (ROOT / "docs/operations.md").read_text()
MOST_SESSIONS = 6
METRICS_TOKEN = "token-for-the-scraper"


def warmcell(*words, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run([BINARY, *map(str, words)], errors="replace", check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def tenant_of(server, name=None):
    """A client with a new full key, which is its `key`."""
    key = server.client.post("/v1/keys", json={"tenant": name or uuid4().hex}).json()["key"]
    client = server.client_for(key)
    client.key = key
    return client


def helper_of(server, name):
    """The anchor, or a child of it. A child of theirs has the same name for a moment."""

    def child_named(parent, wanted):
        (pid,) = (pid for pid in children_of(parent) if read_proc(pid, "comm").strip() == wanted)
        return pid

    anchor = child_named(server.pid, "warmcell-anchor")
    return anchor if name == "anchor" else child_named(anchor, f"warmcell-{name}")


def find_program(name, unpacked):
    """One that is installed, or that ./run has unpacked into that folder of build/."""
    folders = [os.environ["PATH"], "/usr/sbin", str(ROOT / "build" / unpacked)]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(
        f"there is no {name} on PATH or in build/{unpacked}"
    )


@contextmanager
def reserved_port():
    """Bound but not listening, so that only a program that asks for it can have it."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
