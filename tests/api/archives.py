"""Archives for tests to upload, and a look at what they became."""

import io
import os
import stat
import tarfile
import zipfile

MODIFIED = 1_600_000_000


def member(name, data=b"", **fields):
    """An entry of a tar. `fields` are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    info.size, info.mtime = len(data), MODIFIED
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(data)


def symlink(name, target):
    return member(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, original):
    return member(name, type=tarfile.LNKTYPE, linkname=original)


def sparse(name, size, offset, data):
    """A file of `size` bytes that is all hole but for `data`."""
    layout = {"size": str(size), "numblocks": "1", "map": f"{offset},{len(data)}"}
    return member(name, data, pax_headers={f"GNU.sparse.{k}": v for k, v in layout.items()})


def tar_of(*members, gzip=False, **options):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz" if gzip else "w", **options) as archive:
        for info, data in members:
            archive.addfile(info, data)
    return out.getvalue()


class Pipe(io.BytesIO):
    """A zip that is written to this has data descriptors."""

    def seek(self, *arguments):
        raise OSError


def zip_of(files, *, system=3, modes=None, out=None, zip64=False, method=zipfile.ZIP_DEFLATED):
    """A name in bytes is stored as it is, without the flag that says UTF-8."""
    out = io.BytesIO() if out is None else out
    stand_ins = {}
    with zipfile.ZipFile(out, "w") as archive:
        for name, data in files.items():
            if isinstance(name, bytes):
                stand_in = chr(ord("A") + len(stand_ins)) * len(name)
                stand_ins[stand_in.encode()], name = name, stand_in
            info = zipfile.ZipInfo(name)
            info.create_system, info.compress_type = system, method
            info.external_attr = (modes or {}).get(name, 0) << 16
            with archive.open(info, "w", force_zip64=zip64) as entry:
                entry.write(data)
    content = out.getvalue()
    for stand_in, name in stand_ins.items():
        assert content.count(stand_in) == 2
        content = content.replace(stand_in, name)
    return content


def put(session, content, path="in"):
    return session.client.put(f"{session.path}/archive", params={"path": path}, content=content)


def unpack(session, content, path="in"):
    response = put(session, content, path)
    assert response.status_code == 201, response.text
    return response.json()


def home_of(server, session):
    return server.state / "sessions" / session.id / "home"


def tree_of(folder):
    """Each path beneath it, with a file's bytes, a link's target, or None for a folder."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        content = path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(folder))] = os.readlink(path) if stat.S_ISLNK(mode) else content
    return found
