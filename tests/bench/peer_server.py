"""Jupyter Server with ipykernel, through its REST API and a WebSocket for each kernel."""

import json
import secrets
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version

import websocket

from .contestant import expect
from .http_client import HOST, TIMEOUT_S, HttpClient
from .jupyter import Message, read_result, server_argv, stock_environment
from .process import free_port, running_server


class ServerSession:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._id = uuid.uuid4().hex
        self._path = "/api/kernels/" + client.request("POST", "/api/kernels", {"path": ""})["id"]
        self._connect()

    def _connect(self) -> None:
        client = self._client
        # A socket of our own cannot be sent through a proxy that the environment names.
        self._socket = socket.create_connection((HOST, client.port), TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._channels = websocket.create_connection(
            f"ws://{HOST}:{client.port}{self._path}/channels?session_id={self._id}",
            header={"Authorization": client.authorization},
            socket=self._socket,
            timeout=TIMEOUT_S,
            skip_utf8_validation=True,
        )

    def run(self, code: str) -> str | None:
        request_id = uuid.uuid4().hex
        request = {
            "channel": "shell",
            "header": {
                "msg_id": request_id,
                "msg_type": "execute_request",
                "session": self._id,
                "username": "bench",
                "version": "5.3",
            },
            "parent_header": {},
            "metadata": {},
            "content": {"code": code, "silent": False, "allow_stdin": False},
        }
        self._channels.send(json.dumps(request))
        return read_result(self._receive, request_id)

    def _receive(self) -> Message:
        # Jupyter Server leaves Nagle's algorithm on, so a delayed ACK would cost it 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        message: Message = json.loads(self._channels.recv())
        return message

    def upload(self, name: str, text: str) -> None:
        file = {"type": "file", "format": "text", "content": text}
        self._client.request("PUT", f"/api/contents/{name}", file)

    def download(self, name: str) -> bytes:
        return self._client.download(f"/files/{name}")

    def crash_and_recover(self) -> None:
        """On request, which spares Jupyter the seconds that it takes to notice a crash."""
        self._channels.close()
        self._client.request("POST", self._path + "/restart", {})
        self._id = uuid.uuid4().hex
        self._connect()  # The old connection could miss the new kernel's first messages.
        expect(self, "1 + 2", "3")

    def close(self) -> None:
        self._channels.close()
        self._client.request("DELETE", self._path)


class JupyterServer:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self.name = f"Jupyter Server {version('jupyter_server')}"

    def open_session(self) -> ServerSession:
        return ServerSession(self._client)

    def new_client(self) -> HttpClient:
        return HttpClient(self._client.port, self._client.authorization)

    def prepare(self) -> None:
        self._client.reconnect()


@contextmanager
def start_jupyter_server() -> Iterator[JupyterServer]:
    port, token = free_port(), secrets.token_hex(24)
    with (
        tempfile.TemporaryDirectory(prefix="warmcell-bench-") as home,
        closing(HttpClient(port, f"token {token}")) as client,
    ):
        argv = server_argv("jupyter_server", port, home)
        env = {**stock_environment(home), "JUPYTER_TOKEN": token}
        with running_server("Jupyter Server", argv, env, lambda: client.is_ok("/api/status")):
            yield JupyterServer(client)
