"""Writing downloads. What comes from a sandbox is hostile, names included."""

import gzip
import os
import secrets
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ._errors import TransferError

NOT_IN_NAMES = "\0\\:" if os.name == "nt" else "\0"


def kind_of(path: Path) -> int | None:
    try:
        return stat.S_IFMT(path.lstat().st_mode)
    except FileNotFoundError:
        return None


def is_in_use(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def parts_of(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or any(each in name for each in NOT_IN_NAMES):
        raise TransferError(f"refused the name {name!r}, which could lead outside the folder")
    return parts


def file_target(remote: str, local: str | os.PathLike[str] | None) -> Path:
    """`local` itself, unless that is a folder."""
    if local is not None and not (os.path.isdir(local) or os.fspath(local).endswith("/")):
        return Path(local)
    return Path(local or ".", *parts_of(remote.rpartition("/")[2]))


def scratch_in(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".warmcell-{secrets.token_hex(8)}"


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """A new file, which takes the target's place only if the block succeeds."""
    if kind_of(target) not in (None, stat.S_IFREG):
        raise TransferError(f"{target} is in the way, and is not a regular file")
    scratch = scratch_in(target.parent)
    try:
        with scratch.open("xb") as file:
            with suppress(FileNotFoundError):
                scratch.chmod(target.stat().st_mode & 0o777)
            yield file
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def make_folders(root: Path, parts: list[str]) -> Path:
    for part in parts:
        root /= part
        if kind_of(root) is None:
            root.mkdir()
        elif kind_of(root) != stat.S_IFDIR:
            raise TransferError(f"refused an archive that writes through {part!r}, not a folder")
    return root


def check_link(member: tarfile.TarInfo, depth: int) -> None:
    """`..` may only lead the way: after another link, there is no telling where it goes."""
    rest = member.linkname.removeprefix("./")
    while depth > 0 and rest.partition("/")[0] == "..":
        rest, depth = rest.partition("/")[2], depth - 1
    try:
        parts_of(rest)
    except TransferError:
        raise TransferError(f"refused the link {member.name!r}, which leads outside") from None


def extract(archive: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> None:
    parts = parts_of(member.name)
    if member.isdir():
        make_folders(root, parts)
        return
    path = make_folders(root, parts[:-1]).joinpath(*parts[-1:])
    if kind_of(path) is not None:
        raise TransferError(f"refused an archive that has {member.name!r} twice")
    if member.issym():
        check_link(member, len(parts) - 1)
        path.symlink_to(member.linkname)
    elif member.islnk():
        other = parts_of(member.linkname)
        original = make_folders(root, other[:-1]).joinpath(*other[-1:])
        if kind_of(original) != stat.S_IFREG:
            raise TransferError(f"refused the link {member.name!r}, which is not to a file")
        os.link(original, path)
    elif member.isreg() and not member.issparse() and (content := archive.extractfile(member)):
        mode = 0o777 if member.mode & 0o100 else 0o666
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            shutil.copyfileobj(content, file)
        with suppress(OverflowError, ValueError):
            os.utime(path, (member.mtime, member.mtime))
    else:
        raise TransferError(f"refused {member.name!r}, which is a special file")


def moves(new: Path, old: Path) -> Iterator[tuple[Path, Path]]:
    """The renames that merge one folder into another. A link is replaced, and never entered."""
    for name in os.listdir(new):
        is_folder, found = kind_of(new / name) == stat.S_IFDIR, kind_of(old / name)
        if found is not None and is_folder != (found == stat.S_IFDIR):
            wanted = "a folder" if is_folder else "a file"
            raise TransferError(f"{old / name} is in the way of {wanted}; nothing was changed")
        if is_folder and found is not None:
            yield from moves(new / name, old / name)
        else:
            yield new / name, old / name


def unpack(packed: IO[bytes], target: Path) -> None:
    """Merges a tar.gz into a folder, which is not touched until all of it has been accepted."""
    merging = target.is_dir()
    if not merging and kind_of(target) is not None:
        raise TransferError(f"{target} is in the way, and is not a folder")
    scratch = scratch_in(target if merging else target.parent)
    scratch.mkdir()
    try:
        with gzip.open(packed, "rb") as plain:
            with tarfile.open(fileobj=plain, mode="r|", encoding="utf-8") as archive:
                for member in archive:
                    extract(archive, member, scratch)
            while plain.read(1 << 16):  # The checksum is at the very end.
                pass
        for new, old in list(moves(scratch, target)) if merging else [(scratch, target)]:
            new.replace(old)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TransferError(f"the archive is damaged: {error}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
