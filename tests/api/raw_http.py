"""HTTP written by hand, for requests that a well-behaved client would not send."""

import json
import socket
from dataclasses import dataclass
from http.client import HTTPMessage, parse_headers

from .harness import ADMIN_KEY, PATIENCE


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


def head(method, target, *headers, host="127.0.0.1"):
    """A request's line and headers, with the admin key."""
    lines = [f"{method} {target} HTTP/1.1", *([f"Host: {host}"] if host else [])]
    lines += [f"Authorization: Bearer {ADMIN_KEY}", *headers, "", ""]
    return "\r\n".join(lines).encode("latin-1")


def cell_request(session, code):
    body = json.dumps({"code": code}).encode()
    headers = "Content-Type: application/json", f"Content-Length: {len(body)}"
    return head("POST", f"{session.path}/execute", *headers) + body


class Connection:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), 30 * PATIENCE)
        self.stream = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def reply(self, with_body=True):
        status = int(self.stream.readline().split()[1])
        headers = parse_headers(self.stream)
        length = int(headers.get("Content-Length", 0)) if with_body else 0
        return Reply(status, headers, self.stream.read(length))

    def rest(self):
        """All that arrives until the server closes the connection."""
        received = bytearray()
        try:
            while piece := self.stream.read1(1 << 20):
                received += piece
        except ConnectionResetError:
            pass
        return bytes(received)


def exchange(server, request):
    with Connection(server) as connection:
        connection.send(request)
        return connection.reply()
