"""Archives that unpack, and folders that come back as archives."""

import io
import random
import stat
import tarfile
import zipfile
from contextlib import ExitStack

import httpx
import pytest

from .archives import (
    MODIFIED,
    Pipe,
    hard_link,
    home_of,
    member,
    sparse,
    symlink,
    tar_of,
    tree_of,
    unpack,
    zip_of,
)
from .harness import error_of, wait_until

NOISE = random.Random(1).randbytes(5 << 20)
FORMATS = ["zip", "tar.gz"]


@pytest.fixture
def home(server, session):
    return home_of(server, session)


def get(session, **params):
    return session.client.get(f"{session.path}/archive", params=params)


def names_in(response, kind):
    assert response.status_code == 200, response.text
    if kind == "zip":
        with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
            assert archive.testzip() is None
            return [name.rstrip("/") for name in archive.namelist()]
    with tarfile.open(fileobj=io.BytesIO(response.content), mode="r:gz") as archive:
        return archive.getnames()


@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_keeps_files_modes_times_and_links(session, home, gzip, dialect):
    long_name = "Việt " * 30
    content = tar_of(
        member(".", type=tarfile.DIRTYPE),
        member("./bin/run", b"#!/bin/sh\necho ran\n", mode=0o6777),
        member("empty", type=tarfile.DIRTYPE, mode=0),
        member(long_name, NOISE, mode=0),
        member("caf\udce9", b"latin"),
        symlink("bin/up", "../empty"),
        hard_link("again", "bin/run"),
        gzip=gzip,
        format=dialect,
    )
    assert unpack(session, content, "/mnt/data/a/b") == {
        "path": "a/b",
        "entries": 7,
        "size": len(NOISE) + 24,
    }
    script = b"#!/bin/sh\necho ran\n"
    assert tree_of(home / "a/b") == {
        "bin": None,
        "bin/run": script,
        "bin/up": "../empty",
        "empty": None,
        "again": script,
        "caf\udce9": b"latin",
        long_name: NOISE,
    }
    run, data = ((home / "a/b" / name).stat() for name in ("bin/run", long_name))
    assert (stat.S_IMODE(run.st_mode), stat.S_IMODE(data.st_mode)) == (0o755, 0o644)
    assert run.st_mtime == MODIFIED
    assert session.ok("!a/b/bin/run")["stdout"].strip() == "ran"


def test_an_archive_is_laid_over_what_is_there(session, home):
    session.upload("src/kept", b"kept")
    session.upload("src/main", b"old")
    unpack(session, tar_of(member("src/main", b"first"), member("src/main", b"new")), "")
    assert tree_of(home / "src") == {"kept": b"kept", "main": b"new"}


def test_a_link_in_the_folder_is_replaced_and_not_written_through(session, home):
    session.upload("secret", b"kept")
    session.ok("import os; os.mkdir('in'); os.symlink('../secret', 'in/a')")
    unpack(session, tar_of(member("a", b"new")))
    assert tree_of(home / "in") == {"a": b"new"}
    assert session.download("secret") == b"kept"


@pytest.mark.parametrize("content", [zip_of({}), tar_of(), tar_of(gzip=True)], ids=range(3))
def test_an_empty_archive_makes_its_folder(session, home, content):
    assert unpack(session, content)["entries"] == 0
    assert list((home / "in").iterdir()) == []


def test_a_sparse_entry_keeps_its_holes(session):
    unpack(session, tar_of(sparse("holes", 30_000, 10_000, b"data")))
    assert session.download("in/holes") == bytes(10_000) + b"data" + bytes(19_996)


def test_a_zip_from_windows(session, home):
    files = {
        "data\\2024\\sales.csv": b"1",
        "data\\empty\\": b"",
        "data\\Müller ½.txt".encode("cp437"): b"2",
        "data\\東京.txt".encode(): b"3",
        "Việt.txt": b"4",
    }
    unpack(session, zip_of(files, system=0))
    assert tree_of(home / "in") == {
        "data": None,
        "data/2024": None,
        "data/2024/sales.csv": b"1",
        "data/empty": None,
        "data/Müller ½.txt": b"2",
        "data/東京.txt": b"3",
        "Việt.txt": b"4",
    }


def test_every_cp437_character_is_decoded(session, home):
    names = [bytes(range(first, first + 64)) for first in (128, 192)]
    unpack(session, zip_of(dict.fromkeys(names, b""), system=0))
    assert set(tree_of(home / "in")) == {name.decode("cp437") for name in names}


def test_a_zip_from_macos(session, home):
    files = {
        "cafe\u0301/re\u0301sume\u0301".encode(): b"1",
        "Vie\u0323\u0302t": b"2",
        "run": b"3",
        "link": "cafe\u0301".encode(),
        "._run": b"attributes",
        "__MACOSX/": b"",
        "__MACOSX/sub/._run": b"attributes",
    }
    modes = {"run": stat.S_IFREG | 0o755, "link": stat.S_IFLNK | 0o755}
    unpack(session, zip_of(files, modes=modes, out=Pipe()))
    assert tree_of(home / "in") == {
        "caf\xe9": None,
        "caf\xe9/r\xe9sum\xe9": b"1",
        "Vi\u1ec7t": b"2",
        "run": b"3",
        "link": "caf\xe9",
    }
    assert (home / "in/run").stat().st_mode & 0o111


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("out", [io.BytesIO, Pipe])
def test_a_zip64_sent_in_chunks(session, home, method, out):
    files = {"noise": NOISE[:300_000], "empty": b"", "inner.zip": zip_of({"a": b"a"})}
    content = zip_of(files, zip64=True, method=method, out=out())
    unpack(session, iter([content[:1000], content[1000:]]))
    assert tree_of(home / "in") == files


@pytest.mark.parametrize("kind", FORMATS)
def test_a_folder_comes_back_as_it_was(session, home, kind):
    members = [
        member("bin/run", b"x", mode=0o755),
        member("empty", type=tarfile.DIRTYPE),
        member("nothing"),
        member("東京 " * 30, NOISE),
        symlink("bin/up", "../empty"),
    ]
    unpack(session, tar_of(*members))
    response = get(session, path="in", format=kind)
    assert set(names_in(response, kind)) == set(tree_of(home / "in"))
    unpack(session, response.content, "out")
    assert tree_of(home / "out") == tree_of(home / "in")
    assert (home / "out/bin/run").stat().st_mode & 0o111
    assert not (home / "out/nothing").stat().st_mode & 0o111


@pytest.mark.parametrize("kind", FORMATS)
def test_a_download_leaves_out_special_files_and_links_that_lead_outside(session, kind):
    session.upload("d/..\\file", b"x")
    session.ok(
        "import os; os.mkfifo('d/fifo'); open(b'd/\\xff', 'w').close()\n"
        "os.symlink('/tmp', 'd/absolute'); os.symlink('..', 'd/up'); os.symlink('.', 'd/here')"
    )
    expected = [".._file", "here", "\ufffd"] if kind == "zip" else ["..\\file", "here", "\udcff"]
    assert names_in(get(session, path="d", format=kind), kind) == expected


def test_a_folder_of_thousands_of_files_comes_back_whole(session):
    files = {f"{n % 3}/{n}": b"" for n in range(4200)}
    unpack(session, zip_of(files))
    assert sorted(names_in(get(session, path="in"), "zip")) == sorted([*files, "0", "1", "2"])


@pytest.mark.parametrize(("kind", "mime_type"), [("zip", "zip"), ("tar.gz", "gzip")])
def test_an_archive_is_sent_as_a_download(session, kind, mime_type):
    session.upload("a b/file", b"x")
    of_file = session.client.get(session.file_url("a b/file")).headers
    for method in ("HEAD", "GET"):
        url = f"{session.path}/archive?path=a%20b&format={kind}"
        headers = session.client.request(method, url).headers
        assert headers["Content-Type"] == f"application/{mime_type}"
        assert headers["Content-Disposition"] == f"attachment; filename*=UTF-8''a%20b.{kind}"
        for name in ("X-Content-Type-Options", "Content-Security-Policy", "Cache-Control"):
            assert headers[name] == of_file[name]


def test_only_a_real_folder_can_be_downloaded(session):
    session.upload("d/file", b"x")
    session.ok("import os; os.symlink('d', 'link')")
    assert "d/file" in names_in(get(session), "zip")
    assert error_of(get(session, path="none"), 404)["code"] == "file_not_found"
    assert error_of(get(session, path="d/file"), 409)["code"] == "conflict"
    assert error_of(get(session, path=".."), 400)["code"] == "invalid_path"
    assert get(session, path="link").status_code in (400, 409)
    assert "`format`" in error_of(get(session, format="rar"), 400)["message"]


def test_stalled_readers_hold_no_worker_and_leave_nothing_open(server, session):
    session.upload("d/a", NOISE)
    session.ok("import os; [os.link('d/a', f'd/a{n}') for n in range(20)]")
    with ExitStack() as stalled:
        for kind in FORMATS * 5:
            url = f"{session.path}/archive?path=d&format={kind}"
            assert stalled.enter_context(session.client.stream("GET", url)).status_code == 200
        assert session.upload("other", b"x")["size"] == 1

    # The folder goes only once every download has let go of the session.
    session.delete()
    wait_until(lambda: not home_of(server, session).exists(), "the session's files have gone")


def test_a_file_that_shrinks_while_it_is_packed_breaks_the_download(session):
    session.ok("import os\nopen('large', 'wb').write(os.urandom(48 << 20))")
    with session.client.stream("GET", f"{session.path}/archive") as response:
        pieces = response.iter_raw()
        next(pieces)
        session.ok("os.truncate('large', 10)")
        with pytest.raises(httpx.RemoteProtocolError):
            list(pieces)
    assert names_in(get(session), "zip") == ["large"]
