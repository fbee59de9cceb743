"""A JSON client for one loopback connection, lean enough not to hide a fast server."""

import http.client
import json
from typing import Any

from .contestant import BenchError

HOST = "127.0.0.1"
TIMEOUT_S = 180


class HttpClient:
    """Keeps its connection alive. `http.client` sets TCP_NODELAY on it."""

    def __init__(self, port: int, authorization: str) -> None:
        self.port = port
        self.authorization = authorization
        self._connection = http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_S)
        self._headers = {"Authorization": authorization, "Content-Type": "application/json"}

    def request(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Any:
        """Return the decoded reply, or None for an empty one. Any status but 2xx is an error."""
        data = self.send(method, path, body, self._headers | (headers or {}))
        return json.loads(data) if data else None

    def send(self, method: str, path: str, body: object, headers: dict[str, str]) -> bytes:
        """The same with only these headers, and with the reply as it came."""
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(method, path, payload, headers)
        response = self._connection.getresponse()
        data = response.read()
        if not 200 <= response.status < 300:
            raise BenchError(f"{method} {path} answered {response.status}: {data[:500]!r}")
        return data

    def download(self, path: str) -> bytes:
        return self.send("GET", path, None, self._headers)

    def reconnect(self) -> None:
        """Replace a connection that the server may have dropped while the other side ran."""
        self._connection.close()
        self._connection.connect()

    def is_ok(self, path: str) -> bool:
        """Whether a server is listening and answers 200."""
        try:
            self._connection.request("GET", path, headers=self._headers)
            return self._connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            self._connection.close()

    def close(self) -> None:
        self._connection.close()
