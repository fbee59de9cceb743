"""A package index on loopback, and the wheels in it."""

import base64
import hashlib
import io
import tarfile
import threading
import zipfile

from .origins import Handler, Origin

# Builds a source distribution with nothing else, from a wheel that lies in it.
BACKEND = """
import glob, os, shutil
def build_wheel(wheel_directory, *_, **__):
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def make_wheel(name, version, files, requires, folder=None):
    info = f"{folder or name}-{version}.dist-info"
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {path.replace("INFO", info): content for path, content in files.items()}
    files[f"{info}/METADATA"] = head + "".join(f"Requires-Dist: {one}\n" for one in requires)
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return f"{name}-{version}-py3-none-any.whl", packed.getvalue()


class IndexHandler(Handler):
    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        _, kind, name, *_ = self.path.split("/")
        if name == "stalled":
            index.released.wait()
        if self.headers["Authorization"] != index.authorization:
            self.send_error(401)
        elif kind == "files":
            self.answer(index.files[name])
        elif name in index.links:
            self.answer("".join(index.links[name]).encode())
        else:
            self.send_error(404)

    def do_HEAD(self):
        """Says that it serves no ranges."""
        self.send_response(200)
        self.end_headers()

    def end_headers(self):
        if self.path.startswith("/files/"):
            self.send_header("Cache-Control", "max-age=3600, immutable")
        else:
            self.send_header("Content-Type", "text/html")
        super().end_headers()


class Index(Origin):
    """The page of the package `stalled` does not come until the index stops."""

    def __init__(self, certificate=None, login=None):
        self.links, self.files, self.released = {}, {}, threading.Event()
        self.authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        super().__init__(IndexHandler, certificate)

    def __exit__(self, *_):
        self.released.set()
        super().__exit__()

    def publish(self, name, file, content, host):
        self.files[file] = content
        digest = hashlib.sha256(content).hexdigest()
        link = f'<a href="{self.url(f"/files/{file}", host)}#sha256={digest}">{file}</a>'
        self.links.setdefault(name, []).append(link)
        return f"sha256:{digest}"

    def add(self, name, version="1.0", files=None, requires=(), host="data.test"):
        """Returns its hash. Unless it has other files, it is a module that knows its VERSION."""
        files = files or {f"{name}.py": f"VERSION = {version!r}"}
        return self.publish(name, *make_wheel(name, version, files, requires), host)

    def add_source(self, name, code):
        """`code` runs when it is built."""
        wheel, content = make_wheel(name, "1.0", {f"{name}.py": "VERSION = '1.0'"}, ())
        files = {wheel: content, "backend.py": (code + BACKEND).encode()}
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, data in (files | {"pyproject.toml": PROJECT.encode()}).items():
                entry = tarfile.TarInfo(f"{name}-1.0/{path}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        self.publish(name, f"{name}-1.0.tar.gz", packed.getvalue(), "data.test")

    def downloads(self, name):
        return sum(path.startswith(f"/files/{name}-") for path in self.requests)
