"""Finds and kills the helper processes of the server under test, and no others."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

ANCHOR = "warmcell-anchor"
TEMPLATE = "warmcell-templ"
LAUNCHER = "warmcell-launch"
INIT = "warmcell-init"


def read(pid: int, name: str) -> str:
    """A file of /proc/PID, or "" if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children(pid: int) -> list[int]:
    """Those of its first thread, which is the only one that forks in a server or a helper."""
    return [int(child) for child in read(pid, f"task/{pid}/children").split()]


def descendants(pid: int) -> list[int]:
    return [found for child in children(pid) for found in (child, *descendants(child))]


def named(pids: list[int], name: str) -> Iterator[int]:
    return (pid for pid in pids if read(pid, "comm").strip() == name)


def helpers(server: int, name: str) -> list[int]:
    """The anchor's children. Inits are among them once their launcher has been killed."""
    return [pid for top in named(children(server), ANCHOR) for pid in named(children(top), name)]


def outside_sandboxes(server: int, name: str) -> list[int]:
    """Leaves out an orphaned init or kernel so new that it still has its parent's name."""

    def depth(pid: int) -> int:
        return len(read(pid, "status").partition("NSpid:")[2].partition("\n")[0].split())

    return [pid for pid in helpers(server, name) if depth(pid) == depth(server) + 1]


def inits(server: int, session_id: str) -> list[int]:
    launched = [pid for top in helpers(server, LAUNCHER) for pid in named(children(top), INIT)]
    return [pid for pid in launched + helpers(server, INIT) if session_id in read(pid, "cgroup")]


def is_descendant(pid: int, ancestor: int) -> bool:
    while pid not in (0, ancestor):
        fields = read(pid, "stat").rpartition(") ")[2].split()
        pid = int(fields[1]) if fields else 0
    return pid == ancestor


def kill_one(server: int, candidates: list[int]) -> bool:
    """Returns whether there was one to kill. The pidfd guards against an id that was reused."""
    for pid in candidates:
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb") as pidfd:
            if is_descendant(pid, server):
                signal.pidfd_send_signal(pidfd.fileno(), signal.SIGKILL)
                return True
    return False
