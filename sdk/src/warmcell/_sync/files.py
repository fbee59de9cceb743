# Generated from _async/files.py by generate_sync.py. Do not edit.
"""The half of a session that is its files. All of it works while the session is paused."""

import io
import os
import posixpath
from collections.abc import Generator, Sequence
from pathlib import Path

from .._errors import ConflictError, TransferError
from .._models import FileInfo, Link, parse
from .._options import LocalPath, OnProgress
from .._sources import Source, bytes_source, file_source, folder_source
from .._targets import file_target, is_in_use
from .._wire import given, segment
from . import runtime, transfers
from .transport import Call, Transport


class Files:
    _transport: Transport
    _path: str

    def upload(
        self,
        local: LocalPath,
        remote: str | None = None,
        *,
        exclude: Sequence[str] = (),
        on_progress: OnProgress | None = None,
    ) -> str:
        """Copies a file or a folder in, all or nothing, and returns its path in the workspace.

        It keeps its name unless `remote` is given. A file goes inside a `remote` that ends in a
        slash. A folder's contents are merged into `remote`, but for those whose name or relative
        path matches a glob in `exclude`.
        """
        path, name = Path(local), os.path.basename(os.path.abspath(local))
        if path.is_dir():
            globs = [exclude] if isinstance(exclude, str) else exclude
            source = runtime.offload(folder_source, path, globs)
            call = self._archive("PUT", name if remote is None else remote)
            return transfers.put(self._transport, call, source, on_progress)
        if remote is None or remote in ("", ".") or remote.endswith("/"):
            remote = name if remote in (None, "", ".") else f"{remote}{name}"
        call = self._file("PUT", remote)
        return self._put(call, runtime.offload(file_source, path), on_progress)

    def download(
        self,
        remote: str,
        local: LocalPath | None = None,
        *,
        merge: bool = False,
        on_progress: OnProgress | None = None,
    ) -> Path:
        """Copies a file or a folder out, and returns where it is. A failure changes no file.

        It keeps its name unless `local` is given. A file goes inside a `local` that is a folder.
        A folder's contents go into `local`, which must be new or empty unless `merge` lets the
        sandbox replace any file in it. The whole workspace is ".".
        """
        if not self._is_folder(remote):
            call, target = self._file("GET", remote), file_target(remote, local)
            return transfers.save_file(self._transport, call, target, on_progress)
        if local is None:
            name = posixpath.basename(posixpath.normpath(remote))
            local = file_target("workspace" if name == "." else name, None)
        if not merge and is_in_use(Path(local)):
            raise TransferError(
                f"{remote!r} is a folder, and {local} is not empty; "
                "download to a new folder, or give merge=True"
            )
        call = self._archive("GET", remote, "tar.gz")
        return transfers.save_folder(self._transport, call, Path(local), on_progress)

    def upload_archive(
        self, local: LocalPath, remote: str = ".", *, on_progress: OnProgress | None = None
    ) -> str:
        """Unpacks a local zip, tar or tar.gz over a folder of the workspace."""
        source = runtime.offload(file_source, Path(local))
        return self._put(self._archive("PUT", remote), source, on_progress)

    def download_archive(
        self, remote: str, local: LocalPath, *, on_progress: OnProgress | None = None
    ) -> Path:
        """Saves a folder as a .zip, .tar.gz or .tgz, according to the name of `local`."""
        name = Path(local).name.lower()
        if not name.endswith((".zip", ".tar.gz", ".tgz")):
            raise ValueError(f"{local} must end in .zip, .tar.gz or .tgz")
        call = self._archive("GET", remote, "zip" if name.endswith(".zip") else "tar.gz")
        return transfers.save_file(self._transport, call, Path(local), on_progress)

    def write(self, path: str, content: bytes | str) -> str:
        """Makes or replaces a file, with its folders. Text is stored as UTF-8."""
        source = bytes_source(content.encode() if isinstance(content, str) else content)
        return self._put(self._file("PUT", path), source, None)

    def read(self, path: str) -> bytes:
        content = io.BytesIO()
        transfers.fill(self._transport, self._file("GET", path), content)
        return content.getvalue()

    def read_chunks(self, path: str) -> Generator[bytes, None, None]:
        return transfers.get(self._transport, self._file("GET", path))

    def files(
        self, path: str = ".", *, glob: str | None = None, recursive: bool = False
    ) -> Generator[FileInfo, None, None]:
        query = {"path": path, "glob": glob, "recursive": recursive}
        for entry in self._transport.items(f"{self._path}/files", "entries", **query):
            yield parse(FileInfo, entry)

    def remove(self, path: str, *, recursive: bool = False) -> None:
        call = self._file("DELETE", path)
        call.query, call.patient = {"recursive": recursive}, True
        self._transport.send(call)

    def link(self, path: str, *, expires_in_s: float | None = None) -> Link:
        """A URL for one file, which needs no key."""
        body = given(path=path, expires_in_s=expires_in_s)
        reply = self._transport.json(Call("POST", f"{self._path}/links", body=body))
        return parse(Link, reply)

    def _file(self, method: str, path: str) -> Call:
        return Call(method, f"{self._path}/files/{segment(os.fspath(path))}")

    def _archive(self, method: str, path: str, form: str | None = None) -> Call:
        return Call(method, f"{self._path}/archive", {"path": path, "format": form})

    def _put(self, call: Call, source: Source, on_progress: OnProgress | None) -> str:
        # Told the size, the server can refuse at once what will not fit.
        call.headers["Content-Length"] = str(source.size)
        return transfers.put(self._transport, call, source, on_progress)

    def _is_folder(self, path: str) -> bool:
        try:
            self._transport.send(Call("GET", f"{self._path}/files", {"path": path, "limit": 1}))
        except ConflictError:
            return False
        return True
