"""Which server to talk to, and with which key."""

import ipaddress
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from ._errors import ConfigurationError

SYSTEM_STATE = Path("/var/lib/warmcell")


@dataclass
class Endpoint:
    url: str
    token: str = field(repr=False)
    state: Path | None = None  # The folder that named the server.
    pinned: bool = False  # The user named it too.

    def refresh(self) -> None:
        """Follows a local server through a restart. Once it stops, its port may be anyone's."""
        if self.state is None:
            return
        url = running_url(self.state)
        if not url or (self.pinned and url != self.url):
            raise httpx.ConnectError("it has stopped")
        self.url = url

    @property
    def is_local(self) -> bool:
        host = httpx.URL(self.url).host
        try:
            return self.state is not None or ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def read_line(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def running_url(state: Path) -> str:
    """A server that was killed leaves its URL behind, but not its lock on the folder."""
    if sys.platform != "win32" and read_line(state / "url"):
        import fcntl

        folder = os.open(state, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return read_line(state / "url")
        finally:
            os.close(folder)
    return ""


def state_folders() -> list[Path]:
    if chosen := os.environ.get("WARMCELL_STATE_DIR"):
        return [Path(chosen).absolute()]
    bases = [os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")]
    return [*(Path(base, "warmcell") for base in bases if os.path.isabs(base)), SYSTEM_STATE]


def checked_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and not parsed.query:
            return url.rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ConfigurationError(f"{url!r} is not a server's URL, such as http://127.0.0.1:8420")


def checked_token(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise ConfigurationError("the key has a line break or another character that no key has")
    return token


def find_endpoint(url: str | None, token: str | None) -> Endpoint:
    url = (url or os.environ.get("WARMCELL_URL", "")).strip()
    url = url and checked_url(url)
    token = checked_token((token or os.environ.get("WARMCELL_TOKEN", "")).strip())
    if url and token:
        return Endpoint(url, token)

    folders = state_folders()
    for state in folders:
        running = running_url(state)
        if not running or url not in ("", running):
            continue
        token = token or checked_token(read_line(state / "admin-key"))
        if not token:
            raise ConfigurationError(
                f"a server is running at {running}, but {state / 'admin-key'} cannot be read; "
                "set WARMCELL_TOKEN to a key"
            )
        return Endpoint(checked_url(running), token, state, pinned=bool(url))

    if url:
        raise ConfigurationError(
            f"there is no key for {url}; set WARMCELL_TOKEN to one from `warmcell keys create`"
        )
    raise ConfigurationError(
        f"found no running server in {', '.join(map(str, folders))}; start one with `./run` or "
        "`warmcell serve`, or set WARMCELL_URL and WARMCELL_TOKEN"
    )
