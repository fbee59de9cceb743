# Generated from _async/client.py by generate_sync.py. Do not edit.
"""The way in."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from .._endpoint import find_endpoint
from .._errors import TransferError
from .._execution import Artifact, Execution
from .._models import Key, Link, ServerInfo, Service, Template, parse
from .._options import LocalPath, OneShotOptions, OnOutput, OnProgress, Settings
from .._targets import file_target, kind_of
from .._wire import given, segment
from . import runtime, transfers
from .job import Job, finish_job, start_job
from .session import Session
from .transport import Call, Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client:
    """A server and a key: those given, or WARMCELL_URL and WARMCELL_TOKEN, or this machine's.

    After `silence_s` of silence a connection counts as broken; that never limits a cell. A request
    that broke, or met a full server, is tried again for up to `retry_for_s`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        silence_s: float = 60,
        retry_for_s: float = 30,
    ) -> None:
        self._transport = Transport(find_endpoint(url, token), silence_s, retry_for_s)

    @property
    def url(self) -> str:
        return self._transport.endpoint.url

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. Sessions live on."""
        self._transport.close()

    @runtime.opens
    def session(self, name: str | None = None, **settings: Unpack[Settings]) -> Session:
        """Creates a session. If one already has this `name`, returns that one, unchanged."""
        call = Call("POST", "/v1/sessions", body=given(name=name) | settings)
        return Session(self._transport, self._transport.json(call), created=True)

    @runtime.opens
    def attach(self, session_id: str) -> Session:
        raw = self._transport.json(Call("GET", f"/v1/sessions/{segment(session_id)}"))
        return Session(self._transport, raw, created=False)

    def sessions(
        self,
        *,
        name: str | None = None,
        state: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Generator[Session, None, None]:
        query = {f"metadata.{key}": value for key, value in (metadata or {}).items()}
        query |= given(name=name, state=state)
        for raw in self._transport.items("/v1/sessions", "sessions", **query):
            yield Session(self._transport, raw, created=False)

    def run(
        self, code: str, *, on_output: OnOutput | None = None, **options: Unpack[OneShotOptions]
    ) -> Execution:
        """Runs one cell in a session of its own. download() fetches its artifacts."""
        return finish_job(self.start(code, **options), on_output)

    @runtime.opens
    def start(self, code: str, **options: Unpack[OneShotOptions]) -> Job:
        """The same in the background."""
        return start_job(self._transport, "/v1/execute", {"code": code, **options})

    def download(
        self,
        link: Artifact | Link,
        local: LocalPath | None = None,
        *,
        on_progress: OnProgress | None = None,
    ) -> Path:
        """Saves a linked file, as Session.download() would.

        The sandbox chose its name, so it replaces a file only if `local` names that file.
        """
        # From this client's server, whatever address the link has for the public.
        _, route, rest = (link.url or "").partition("/v1/sessions/")
        if not route:
            raise ValueError(f"{link} has no file to download")
        target = file_target(unquote(rest.partition("?")[0]), local)
        is_named = local is not None and target == Path(local)
        if not is_named and kind_of(target) is not None:
            raise TransferError(f"{str(target)!r} exists; to replace it, give its path as `local`")
        call = Call("GET", route + rest)
        return transfers.save_file(self._transport, call, target, on_progress)

    def server_info(self) -> ServerInfo:
        return parse(ServerInfo, self._transport.json(Call("GET", "/v1/info")))

    def templates(self) -> Generator[Template, None, None]:
        for raw in self._transport.items("/v1/templates", "templates"):
            yield parse(Template, raw)

    def services(self) -> Generator[Service, None, None]:
        """Those that a session may be granted, with `network={"services": [name]}`."""
        for raw in self._transport.items("/v1/services", "services"):
            yield parse(Service, raw)

    def create_key(
        self,
        tenant: str | None = None,
        *,
        may: list[str] | None = None,
        session_id: str | None = None,
        expires_in_s: float | None = None,
        requests_per_minute: int | None = None,
    ) -> Key:
        """A narrow key if `may` lists kinds of operation. A full one needs the admin key."""
        body = {
            "tenant": tenant,
            "may": may,
            "session_id": session_id,
            "expires_in_s": expires_in_s,
            "requests_per_minute": requests_per_minute,
        }
        return parse(Key, self._transport.json(Call("POST", "/v1/keys", body=body)))

    def keys(self) -> Generator[Key, None, None]:
        for raw in self._transport.items("/v1/keys", "keys"):
            yield parse(Key, raw)

    def revoke_key(self, key_id: str) -> None:
        self._transport.send(Call("DELETE", f"/v1/keys/{segment(key_id)}"))
