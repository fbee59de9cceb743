"""One client's connection. Every reply that is not the expected one raises `Surprise`."""

import http.client
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

TIMEOUT_S = 120


class Surprise(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Surprise(f"{what} is {found!r:.300}, not {wanted!r:.300}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise Surprise(f"waited {TIMEOUT_S} s until {what}")
        time.sleep(0.05)


class Client:
    def __init__(self, port: int, key: str) -> None:
        self._port, self._key = port, key
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)

    def another(self) -> "Client":
        return Client(self._port, self._key)

    def send(self, method: str, path: str, body: object = None, missing_bytes: int = 0) -> None:
        """Bytes go as they are, and anything else as JSON."""
        payload = b"" if body is None else body
        if not isinstance(payload, bytes):
            payload = json.dumps(body).encode()
        headers = {
            "Authorization": f"Bearer {self._key}",
            "Content-Type": "application/json",
            "Content-Length": str(len(payload) + missing_bytes),
        }
        self._connection.request(method, path, payload, headers)

    def receive(self, *statuses: int) -> bytes:
        response = self._connection.getresponse()
        data = response.read()
        if response.status not in statuses:
            raise Surprise(f"the status is {response.status}, not in {statuses}: {data[:300]!r}")
        return data

    def request(self, method: str, path: str, body: object = None, status: int = 200) -> bytes:
        self.send(method, path, body)
        return self.receive(status)

    def json(self, method: str, path: str, body: object = None, status: int = 200) -> Any:
        return json.loads(self.request(method, path, body, status))

    def close(self) -> None:
        self._connection.close()


class Session:
    def __init__(self, client: Client, description: Any) -> None:
        self.client = client
        self.id: str = description["id"]
        self.path = f"/v1/sessions/{self.id}"

    @contextmanager
    def fork(self, count: int) -> Iterator[list["Session"]]:
        made = self.client.json("POST", f"{self.path}/fork", {"count": count}, 201)["sessions"]
        children = [Session(self.client, description) for description in made]
        try:
            expect("the parents", [each["parent_id"] for each in made], [self.id] * count)
            yield children
        finally:
            for child in children:
                child.delete()

    def run(self, code: str, status: str = "ok", **fields: object) -> Any:
        self.client.send("POST", f"{self.path}/execute", {"code": code, **fields})
        return cell_reply(self.client, status)

    def upload(self, name: str, content: bytes) -> None:
        self.client.request("PUT", f"{self.path}/files/{name}", content, 201)

    def download(self, name: str) -> bytes:
        return self.client.request("GET", f"{self.path}/files/{name}")

    def has_file(self, name: str) -> bool:
        entries = self.client.json("GET", f"{self.path}/files")["entries"]
        return any(entry["path"] == name for entry in entries)

    def delete(self) -> None:
        self.client.request("DELETE", self.path, status=204)


def cell_reply(client: Client, status: str) -> Any:
    reply = json.loads(client.receive(200))
    if reply["status"] != status:
        raise Surprise(f"a cell ended as {reply['status']}, not {status}: {reply['error']!r:.600}")
    return reply
