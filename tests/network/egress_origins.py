"""Handlers for an Origin that stands for a forge, or for an operator's upstream proxy."""

import base64
import io
import select
import socket
import subprocess
import zipfile

from .origins import Handler

WHEEL = "tiny-1.0-py3-none-any.whl"
PASSWORD = "p@ss:word"
CREDENTIALS = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()


def make_wheel():
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as files:
        about = "tiny-1.0.dist-info"
        files.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        files.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    return wheel.getvalue()


def make_repository(folder):
    (folder / "notes.txt").write_text("cloned")
    script = (
        "git init -q . && git add . && git -c user.name=t -c user.email=t@t.test commit -qm one"
    )
    subprocess.run(["sh", "-c", script], cwd=folder, check=True)
    return folder


class Forge(Handler):
    """A package index with one wheel, and the server's `repository` at /repository."""

    def upload_pack(self, *flags):
        command = ["git", "upload-pack", "--stateless-rpc", *flags, self.server.repository]
        return subprocess.check_output(command, input=self.read_body())

    def send(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path == "/simple/tiny/":
            self.send("text/html", f'<!DOCTYPE html><a href="/{WHEEL}">{WHEEL}</a>'.encode())
        elif self.path == f"/{WHEEL}":
            self.send("application/zip", make_wheel())
        else:
            refs = b"001e# service=git-upload-pack\n0000" + self.upload_pack("--advertise-refs")
            self.send("application/x-git-upload-pack-advertisement", refs)

    def do_POST(self):
        self.send("application/x-git-upload-pack-result", self.upload_pack())


class Upstream(Handler):
    """Answers plain requests itself, and leads every tunnel to the server's `tunnel_port`."""

    def do_CONNECT(self):
        self.server.requests.append({"path": self.path, "headers": dict(self.headers)})
        self.close_connection = True
        if self.path.startswith("silent."):
            return
        if self.path.startswith("blocked.") or self.headers["Proxy-Authorization"] != CREDENTIALS:
            self.send_error(407, explain=str(self.headers))
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nVia: tests\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def do_GET(self):
        self.server.requests.append({"path": self.path, "headers": dict(self.headers)})
        self.answer(b"from upstream")
