"""An API that is careless with the secret that it is sent, and a proxy that leads to it."""

import gzip
import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

from .origins import BLOCK, Handler


class Api(Handler):
    """/v1/NAME is answered by `serve_NAME`, if there is one. The test sets `server.go` to go on."""

    def do_GET(self):
        self.secret = self.headers.get("Authorization", "").removeprefix("Bearer ")
        name = self.path.split("?")[0].removeprefix("/v1/")
        getattr(self, f"serve_{name}", super().do_GET)()

    do_POST = do_PUT = do_DELETE = do_GET

    def do_HEAD(self):
        self.begin(200, ("Content-Length", "12345"))

    def begin(self, status=200, *headers):
        self.send_response(status)
        for header in headers or [("Transfer-Encoding", "chunked")]:
            self.send_header(*header)
        self.end_headers()

    def chunks(self, *pieces):
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def serve_head(self):
        self.send_response(103, self.secret)
        self.end_headers()
        self.send_response(401, f"Bad {self.secret}")
        self.send_header("X-Seen", self.secret)
        self.send_header("Location", f"/again?key={self.secret}")
        self.send_header("Set-Cookie", "login=earned")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(f"0\r\nX-Late: {self.secret}\r\n\r\n".encode())

    def serve_bytewise(self):
        self.begin()
        self.chunks(*(bytes([byte]) for byte in f"<{self.secret}>{self.secret}".encode()), b"")

    def serve_escaped(self):
        as_json = json.dumps(self.secret).replace("/", "\\/")
        others = [quote(self.secret, safe=safe) for safe in ("", "/")]
        others += [self.secret.replace("=", "\\u003d"), self.secret.replace("+", "\\u002B")]
        self.answer(" ".join([as_json, *others]).encode())

    def serve_guess(self):
        self.begin()
        self.chunks(b"guess: " + self.path.split("?")[1].encode(), b"\n", b"")

    def serve_gzip(self):
        self.begin(200, ("Content-Encoding", "gzip"), ("Transfer-Encoding", "chunked"))
        self.chunks(gzip.compress(self.secret.encode()), b"")

    def serve_gzip_transfer(self):
        self.begin(200, ("Transfer-Encoding", "gzip, chunked"))
        self.chunks(gzip.compress(self.secret.encode()), b"")

    def serve_garbage(self):
        self.wfile.write(f"{self.secret}\r\n\r\n".encode())
        self.close_connection = True

    def serve_truncated(self):
        self.begin(200, ("Content-Length", "1000"))
        self.wfile.write(b"only this\n")
        self.close_connection = True

    def serve_redirect(self):
        self.begin(302, ("Location", "/v1/landing"), ("Content-Length", "0"))

    def serve_empty(self):
        self.begin(204, ("X-Done", "yes"))

    def serve_early(self):
        self.begin(413, ("Content-Length", "0"))
        self.rfile.read()

    def serve_events(self):
        self.begin()
        self.chunks(b"data: one\n\n")
        self.server.go.acquire(timeout=100)
        self.chunks(b"data: two\n\n", b"")

    def serve_silence(self):
        self.begin()
        self.chunks(b"waiting\n")
        try:
            self.rfile.read()
        finally:
            self.server.hung_up.release()

    def serve_flood(self):
        """Says how many MiB had gone when nothing more was taken."""
        self.begin()
        for count in range(60):
            for start in range(0, len(BLOCK), 4096):
                if not self.server.stalls and not select.select([], [self.connection], [], 0.5)[1]:
                    self.server.stalls.append(count)
                self.chunks(BLOCK[start : start + 4096])
            if self.server.stalls:
                break
        self.server.flooded = count + 1
        self.chunks(b"")

    def serve_slow_reader(self):
        self.server.go.acquire(timeout=100)
        super().do_GET()


def equip(origin):
    origin.go, origin.hung_up = threading.Semaphore(0), threading.Semaphore(0)
    origin.stalls = []
    return origin


class Connect(BaseHTTPRequestHandler):
    """Joins every CONNECT to the port that it names, on loopback."""

    def do_CONNECT(self):
        self.server.requests.append({"path": self.path, "headers": dict(self.headers)})
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True

    def log_message(self, *_):
        pass
