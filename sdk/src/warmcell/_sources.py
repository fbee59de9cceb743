"""Local files and folders as request bodies, which can be read again for a retry."""

import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from ._errors import TransferError

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Source:
    size: int
    chunks: Callable[[], Iterator[bytes]]
    close: Callable[[], None] = lambda: None


def read_exactly(file: IO[bytes], size: int, path: Path) -> Iterator[bytes]:
    while size > 0:
        chunk = file.read(min(size, CHUNK_BYTES))
        if not chunk:
            raise TransferError(f"{path} shrank while it was being uploaded")
        size -= len(chunk)
        yield chunk


def bytes_source(content: bytes) -> Source:
    starts = range(0, len(content), CHUNK_BYTES)
    return Source(len(content), lambda: (content[at : at + CHUNK_BYTES] for at in starts))


def file_source(path: Path) -> Source:
    file: IO[bytes] = path.open("rb")
    if os.fstat(file.fileno()).st_size == 0 or not file.seekable():
        # A pipe can be read only once, and has no size until then.
        with file as pipe:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            shutil.copyfileobj(pipe, file)
    size = file.seek(0, os.SEEK_END)

    def chunks() -> Iterator[bytes]:
        file.seek(0)
        return read_exactly(file, size, path)

    return Source(size, chunks, file.close)


def members(folder: Path, exclude: Sequence[str], prefix: str = "") -> Iterator[tarfile.TarInfo]:
    """Follows no link, and leaves out special files."""
    for name in sorted(os.listdir(folder)):
        if any(fnmatchcase(name, glob) or fnmatchcase(prefix + name, glob) for glob in exclude):
            continue
        found = (folder / name).lstat()
        member = tarfile.TarInfo(prefix + name)
        member.mode, member.mtime = found.st_mode & 0o777, int(found.st_mtime)
        if stat.S_ISREG(found.st_mode):
            member.size = found.st_size
            yield member
        elif stat.S_ISLNK(found.st_mode):
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink(folder / name)
            yield member
        elif stat.S_ISDIR(found.st_mode):
            member.type = tarfile.DIRTYPE
            yield member
            yield from members(folder / name, exclude, f"{prefix}{name}/")


def header_of(member: tarfile.TarInfo) -> bytes:
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def padding_of(member: tarfile.TarInfo) -> bytes:
    return bytes(-member.size % tarfile.BLOCKSIZE)


def folder_source(folder: Path, exclude: Sequence[str]) -> Source:
    """A tar, made as it is sent. Its size is only a forecast, since the folder may change."""
    end = bytes(2 * tarfile.BLOCKSIZE)

    def pieces() -> Generator[bytes, None, None]:
        for member in members(folder, exclude):
            yield header_of(member)
            if member.isreg():
                with (folder / member.name).open("rb") as file:
                    yield from read_exactly(file, member.size, folder / member.name)
                yield padding_of(member)
        yield end

    def chunks() -> Iterator[bytes]:
        gathered = bytearray()
        for piece in pieces():
            if len(gathered) >= CHUNK_BYTES:
                yield bytes(gathered)
                gathered.clear()
            gathered += piece
        yield bytes(gathered)

    sizes = (len(header_of(m)) + m.size + len(padding_of(m)) for m in members(folder, exclude))
    return Source(sum(sizes) + len(end), chunks)
