"""Reaps the children that were killed with a cell, which would count against the process limit."""

import contextlib
import gc
import multiprocessing
import os
import resource
import subprocess

_tag = 0


def start_cell(last_was_stopped: bool) -> None:
    """Each cell's processes inherit a tag of its own, in this limit."""
    global _tag
    if last_was_stopped:
        _reap(_tag)
    _tag = resource.getrlimit(resource.RLIMIT_RSS)[0]


def _reap(tag: int) -> None:
    # Objects that stand for a process reap their own, so that they learn how it ended.
    multiprocessing.active_children()
    for found in gc.get_objects():
        if type(found) is subprocess.Popen and hasattr(found, "_waitpid_lock"):
            found.poll()

    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if resource.prlimit(pid, resource.RLIMIT_RSS)[0] == tag:
                os.waitpid(pid, os.WNOHANG)
