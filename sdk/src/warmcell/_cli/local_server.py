"""Finds the server for `wcell mcp`, and starts one if none is configured or running."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .._endpoint import Endpoint, find_endpoint, running_url, state_folders
from . import terminal
from .status import Problem

PATIENCE_S = 600  # A checkout that has never been built takes minutes.
STARTED = "wcell started process"
ADVICE = "Start one with ./run in warmcell's checkout, or set WARMCELL_URL and WARMCELL_TOKEN"


def is_running() -> bool:
    return any(map(running_url, state_folders()))


def checkouts() -> list[Path]:
    """Where this package may have come from: it is still in sdk/, or pip noted its source."""
    sources = [each.parent for each in Path(__file__).resolve().parents[2:3] if each.name == "src"]
    try:
        origin = json.loads(metadata.distribution("warmcell").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if (url := urlsplit(origin.get("url", ""))).scheme == "file":
        sources.append(Path(unquote(url.path), origin.get("subdirectory", "")))
    return [source.parent for source in sources if source.name == "sdk"]


def find_program() -> list[str]:
    if words := shlex.split(os.environ.get("WARMCELL_COMMAND", "")):
        return words
    for program in ("warmcell", *(str(checkout / "run") for checkout in checkouts())):
        if found := shutil.which(program):
            return [found]
    raise Problem(
        "no server is running, and there is no `warmcell` on PATH to start. "
        f"{ADVICE}, or name the program in WARMCELL_COMMAND"
    )


def last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 2000, 0))
        lines = file.read().decode(errors="replace").splitlines()
    return next((each for each in reversed(lines) if each and STARTED not in each), "no message")


def spawn(command: list[str], state: Path, log: Path) -> subprocess.Popen[bytes] | None:
    """None if another bridge has done it. The server inherits the log, and with that its lock."""
    import fcntl

    log.parent.mkdir(parents=True, exist_ok=True)
    with open(log, "ab", 0, opener=lambda at, how: os.open(at, how | os.O_NOFOLLOW, 0o600)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if not running_url(state):  # A killed server's would pass for the new one's.
            (state / "url").unlink(missing_ok=True)
        try:
            server = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        except OSError as error:
            raise Problem(f"cannot start a server: {terminal.explain(error)}. {ADVICE}") from None
        file.write(f"{STARTED} {server.pid}\n".encode())
    terminal.say(f"starting a server, as process {server.pid}; its log is {log}")
    return server


def start(listen: str | None) -> None:
    if sys.platform != "linux":
        raise Problem("the server runs only on Linux; set WARMCELL_URL and WARMCELL_TOKEN to one")
    state = state_folders()[-1 if os.geteuid() == 0 else 0]
    log = state.with_name(f"{state.name}.log")
    command = [*find_program(), "serve", "--state-dir", str(state)]
    command += ["--listen", listen] if listen else []

    server, deadline = None, time.monotonic() + PATIENCE_S
    while not is_running():
        server = server or spawn(command, state, log)
        if server is not None and server.poll() is not None and not is_running():
            raise Problem(f"the server did not start: {last_line(log)} (from {log}). {ADVICE}")
        if time.monotonic() > deadline:
            raise Problem(f"the server is not ready after {PATIENCE_S} s; see {log}")
        time.sleep(0.05)


def find_or_start(listen: str | None) -> Endpoint:
    # A key alone counts too: a server started from here would take it for its admin key.
    is_configured = os.environ.get("WARMCELL_URL") or os.environ.get("WARMCELL_TOKEN")
    if not is_configured and not is_running():
        start(listen)
    return find_endpoint(None, None)
