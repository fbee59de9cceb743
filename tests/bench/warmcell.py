"""warmcell, through its REST API."""

import os
import secrets
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from .cells import check_frame_is_kept
from .contestant import BenchError
from .http_client import HOST, HttpClient
from .process import free_port, running_server, wait_until


class WarmcellSession:
    def __init__(self, client: HttpClient, **settings: object) -> None:
        self._client = client
        self.path = "/v1/sessions/" + client.request("POST", "/v1/sessions", settings)["id"]

    def execute(self, code: str, **fields: object) -> Any:
        return self._client.request("POST", self.path + "/execute", {"code": code, **fields})

    def run(self, code: str) -> str | None:
        reply = self.execute(code)
        if reply["status"] != "ok":
            raise BenchError(f"{code!r} ended as {reply['status']}: {reply['error']}")
        result: str | None = reply["result"]
        return result

    def upload(self, name: str, text: str) -> None:
        self._client.request("PUT", f"{self.path}/files/{name}", text.encode())

    def download(self, name: str) -> bytes:
        return self._client.download(f"{self.path}/files/{name}")

    def crash_and_recover(self) -> None:
        reply = self.execute("import ctypes; ctypes.string_at(0)")
        if (reply["status"], reply["kernel_state"]) != ("crashed", "rolled_back"):
            raise BenchError(f"a segfault ended as {reply['status']}, {reply['kernel_state']}")
        check_frame_is_kept(self)

    def pause(self) -> None:
        session = self._client.request("POST", self.path + "/pause")
        if session["state"] != "paused" or session["lost_variables"]:
            raise BenchError(f"a pause gave {session}")

    def close(self) -> None:
        self._client.request("DELETE", self.path)


class Warmcell:
    def __init__(self, client: HttpClient, pid: int, rollback: bool) -> None:
        self._client = client
        self._rollback = rollback
        self.pid = pid
        self.name = f"warmcell {client.request('GET', '/v1/info')['version']}"

    def open_session(self, **settings: object) -> WarmcellSession:
        return WarmcellSession(self._client, recover_variables=self._rollback, **settings)

    def new_client(self) -> HttpClient:
        return HttpClient(self._client.port, self._client.authorization)

    def prepare(self) -> None:
        self._client.reconnect()
        wait_until(self._pool_is_full, "warmcell's pool to fill")

    def _pool_is_full(self) -> bool:
        pool = self._client.request("GET", "/v1/info")["pool"]
        return bool(pool["ready"] >= pool["size"])


@contextmanager
def start_warmcell(
    pool: int = 4,
    rollback: bool = True,
    flags: Sequence[str] = (),
    state_dir: str | None = None,
    probe: str = "/healthz",
) -> Iterator[Warmcell]:
    """It has started once the path `probe` answers."""
    port, token = free_port(), secrets.token_hex(24)
    with (
        tempfile.TemporaryDirectory(prefix="warmcell-bench-") as new_dir,
        closing(HttpClient(port, f"Bearer {token}")) as client,
    ):
        argv = [
            *shlex.split(os.environ.get("WARMCELL_LAUNCH_PREFIX", "")),
            os.environ.get("WARMCELL_BINARY", "build/release/warmcell"),
            "serve",
            *("--listen", f"{HOST}:{port}"),
            *("--state-dir", state_dir or new_dir),
            *("--pool", str(pool)),
            *flags,
        ]
        env = {**os.environ, "WARMCELL_TOKEN": token}
        with running_server("warmcell", argv, env, lambda: client.is_ok(probe)) as pid:
            yield Warmcell(client, pid, rollback)
