"""A new Python for each session, under bubblewrap, and driven over pipes with no HTTP."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .contestant import BenchError

CONFINEMENT = (
    *("bwrap", "--unshare-all", "--die-with-parent", "--new-session"),
    *("--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"),
    *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
    *("--proc", "/proc", "--dev", "/dev"),
)

# The least that can run one cell after another, and show each one's last expression.
KERNEL = """
import ast, json, sys
variables = {}
for line in sys.stdin:
    cell = ast.parse(json.loads(line))
    last = ast.Expression(cell.body.pop().value)
    exec(compile(cell, "", "exec"), variables)
    print(repr(eval(compile(last, "", "eval"), variables)), flush=True)
"""


class BubblewrapSession:
    def __init__(self, home: str) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=home))
        argv = [
            *CONFINEMENT,
            *("--ro-bind", sys.prefix, sys.prefix),
            *("--bind", home, home, "--chdir", str(self._folder)),
            *(sys.executable, "-c", KERNEL),
        ]
        env = {"HOME": home, "LANG": "C.UTF-8", "MPLBACKEND": "Agg", "PATH": os.defpath}
        self._process = subprocess.Popen(
            argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def run(self, code: str) -> str | None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(code) + "\n")
        return self._process.stdout.readline().rstrip("\n")

    def upload(self, name: str, text: str) -> None:
        (self._folder / name).write_text(text)

    def download(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def close(self) -> None:
        self._process.communicate()


class Bubblewrap:
    def __init__(self, home: str) -> None:
        self._home = home
        self.name = subprocess.check_output(["bwrap", "--version"], text=True).strip()

    def open_session(self) -> BubblewrapSession:
        return BubblewrapSession(self._home)

    def prepare(self) -> None:
        """Nothing of it runs between sessions."""


def require_bubblewrap() -> None:
    if shutil.which("bwrap") is None:
        raise BenchError("bubblewrap is not installed")


@contextmanager
def start_bubblewrap() -> Iterator[Bubblewrap]:
    require_bubblewrap()
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as home:
        yield Bubblewrap(home)
