"""What the tests of E2B's files share."""

import os
from itertools import count

from tests.api.harness import read_proc

numbers = count()


def new_folder(sandbox):
    name = f"folder{next(numbers)}"
    assert sandbox.files.make_dir(name)
    return name


def shell(sandbox, command):
    return sandbox.commands.run(command).stdout


def kernel_watches(server):
    """A line for each of the server's inotify watches."""
    descriptors = os.listdir(f"/proc/{server.pid}/fdinfo")
    text = "".join(read_proc(server.pid, f"fdinfo/{fd}") for fd in descriptors)
    return {line for line in text.splitlines() if line.startswith("inotify")}
