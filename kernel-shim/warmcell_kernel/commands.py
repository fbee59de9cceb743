"""Runs the shell commands of `!command`: with no terminal, and open to interrupts."""

import shutil
import os
import subprocess
import sys

from . import streams

_SHELL = shutil.which("bash")  # None means /bin/sh.


def run(command: str) -> int:
    """Returns the exit status. Output goes wherever `print` would send it."""
    streams.flush()
    done = subprocess.run(
        command,
        shell=True,
        executable=_SHELL,
        stdout=subprocess.PIPE if streams.is_redirected(sys.stdout) else None,
        stderr=subprocess.PIPE if streams.is_redirected(sys.stderr) else None,
        check=False,
    )
    for output, stream in (done.stdout, sys.stdout), (done.stderr, sys.stderr):
        if output:
            stream.write(output.decode(errors="replace"))
    return done.returncode


def capture(command: str) -> tuple[int, str]:
    """Returns the exit status, and both streams as one text."""
    done = subprocess.run(
        command,
        shell=True,
        executable=_SHELL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    return done.returncode, done.stdout.decode(errors="replace")


def system(command: str | bytes | os.PathLike[str]) -> int:
    """Stands in for `os.system`, which ignores SIGINT and so would carry on past a timeout."""
    status = subprocess.call(os.fsdecode(command), shell=True, close_fds=False)
    return status << 8 if status >= 0 else -status
