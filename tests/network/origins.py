"""Servers on loopback that stand for the internet, and the authority that vouches for them."""

import hashlib
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAMES = ("data.test", "api.data.test", "other.test")
BLOCK = bytes(range(256)) * 4096


def make_certificate(folder):
    """One that is its own authority, for all of NAMES. Returns its file and its key's."""
    certificate, key = folder / "authority.pem", folder / "key.pem"
    names = ",".join(f"DNS:{name}" for name in NAMES)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
    arguments = [
        "-addext",
        f"subjectAltName={names},IP:127.0.0.1",
        "-out",
        certificate,
        "-keyout",
        key,
    ]
    arguments += ["-addext", "basicConstraints=CA:FALSE"]  # uv takes no authority for a server.
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    return certificate, key


class Handler(BaseHTTPRequestHandler):
    """/mb/N is N MiB, /table.csv a table, and any other path describes the request."""

    protocol_version = "HTTP/1.1"

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, *pieces):
        self.send_response(200)
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece)

    def do_GET(self):
        digest = hashlib.sha256(self.read_body()).hexdigest()
        seen = {"path": self.path, "headers": dict(self.headers), "sha256": digest}
        self.server.requests.append(seen)
        if self.path.startswith("/mb/"):
            self.answer(*[BLOCK] * int(self.path[4:]))
        elif self.path == "/table.csv":
            self.answer(b"a,b\n1,2\n3,4\n")
        else:
            self.answer(json.dumps(seen).encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


class Origin(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler=Handler, certificate=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.scheme = "https" if certificate else "http"
        self.requests = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, *_):
        """Tests cut connections on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def rule(self, name="data.test"):
        return f"{name}:{self.port}"

    def url(self, path="/", name="data.test"):
        return f"{self.scheme}://{self.rule(name)}{path}"
