"""A TCP proxy to a test's own server, which breaks connections or answers in its place."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from tests.api.harness import PATIENCE


@dataclass
class Fault:
    """Happens once, to the next request whose first line contains `request`."""

    request: bytes
    at: bytes = b""  # Cut instead of passing on the piece of the reply that contains this,
    after: int = 0  # and that takes it beyond this many bytes.
    sent: int | None = None  # Or cut once this much of the request has been passed on.
    hold: bool = False  # Go silent instead of cutting.
    answer: bytes | None = None  # Or answer this, without asking the server.
    happened: threading.Event = field(default_factory=threading.Event)

    def wait(self):
        assert self.happened.wait(30 * PATIENCE), f"no request matched {self.request}"


def reply(status, body, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Content_Length": len(body), "Connection": "close", **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


def refusal(status, code, **headers):
    return reply(status, {"error": {"code": code, "message": f"it is {code}"}}, **headers)


class Proxy:
    def __init__(self, port):
        self.port = port
        self.faults = []
        self.clients = []
        self.requests = []  # The head of each.
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        shut(self.listener)
        self.listener.close()

    def plan(self, request, **how):
        self.faults.append(Fault(request, **how))
        return self.faults[-1]

    def seen(self, request):
        return [head for head in self.requests if request in head.partition(b"\r\n")[0]]

    def refuse(self):
        """Cuts every connection, and each new one until there is a `port` again."""
        self.port = None
        shut(*self.clients)

    def accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                self.clients.append(client)
                if port := self.port:
                    threading.Thread(
                        target=Link(self, client).run, args=[port], daemon=True
                    ).start()
                else:
                    client.close()


def shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Link:
    def __init__(self, proxy, client):
        self.proxy, self.client, self.fault = proxy, client, None

    def run(self, port):
        address = ("127.0.0.1", port)
        with suppress(OSError), self.client, socket.create_connection(address) as self.server:
            for each in (self.client, self.server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self.pass_replies, daemon=True)
            replies.start()
            with suppress(OSError):
                self.pass_requests()
            shut(self.client, self.server)
            replies.join()

    def begin(self, head):
        self.proxy.requests.append(head)
        line = head.partition(b"\r\n")[0]
        self.sent = self.received = 0
        self.fault = next((each for each in self.proxy.faults if each.request in line), None)
        if self.fault:
            self.proxy.faults.remove(self.fault)

    def pass_requests(self):
        while data := self.client.recv(1 << 16):
            if data.partition(b"\r\n")[0].endswith(b" HTTP/1.1"):
                self.begin(data.partition(b"\r\n\r\n")[0])
                if self.fault and self.fault.answer is not None:
                    self.fault.happened.set()
                    self.client.sendall(self.fault.answer)
                    self.client.shutdown(socket.SHUT_WR)
            if self.fault and self.fault.answer is not None:
                continue
            self.sent += len(data)
            if self.fault and self.fault.sent is not None and self.sent > self.fault.sent:
                self.fault.happened.set()
                return
            self.server.sendall(data)

    def pass_replies(self):
        with suppress(OSError):
            while data := self.server.recv(1 << 16):
                self.received += len(data)
                fault = self.fault
                if (
                    fault
                    and fault.sent is None
                    and fault.at in data
                    and self.received > fault.after
                ):
                    fault.happened.set()
                    if fault.hold:
                        return
                    break
                self.client.sendall(data)
        shut(self.client, self.server)
