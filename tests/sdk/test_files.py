"""Files and folders, both ways."""

import io
import os
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import httpx
import pytest
import warmcell

from .proxy import reply

NAMES = ["a b.txt", "#1?.csv", "100%25 %.txt", "売上 данные 📈", "a+b&c=d;", "...", "-", "a\\b"]


def tree(folder):
    """What each file holds, or where each link leads."""
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.mark.parametrize("name", NAMES)
def test_any_name_goes_there_and_back(client, shared, name):
    Path(name).write_text(name)
    assert shared.upload(name, f"{name}.d/") == f"{name}.d/{name}"
    assert [each.path for each in shared.files(f"{name}.d")] == [f"{name}.d/{name}"]
    assert shared.download(f"/home/user/{name}.d/{name}", "out/").read_text() == name
    assert tree(shared.download(f"{name}.d")) == {name: name.encode()}
    link = shared.link(f"{name}.d/{name}", expires_in_s=60)
    assert httpx.get(link.url, verify=False).content == name.encode()
    assert client.download(link, "linked/") == Path("linked", name)
    shared.remove(f"{name}.d", recursive=True)
    with pytest.raises(warmcell.NotFoundError):
        shared.download(f"{name}.d/{name}")


@pytest.mark.parametrize("path", ["..", ".", "a/../..", ""])
def test_a_path_cannot_turn_into_another_route(shared, path):
    for action in (shared.read, shared.remove):
        with pytest.raises((warmcell.InvalidRequestError, ValueError)):
            action(path)
    assert shared.refresh().state == "idle"


def test_a_folder_keeps_its_links_modes_and_empty_parts(shared):
    for name in ["src/deep/" + "long" * 40, "src/empty", "src/.venv/x", "src/deep/x.pyc"]:
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_text("" if "empty" in name else name)
    Path("project/hollow").mkdir()
    Path("project/src/deep/up").symlink_to("../empty")
    Path("project/src/empty").chmod(0o755)
    os.mkfifo("project/pipe")
    progress = []
    shared.upload(
        "project", exclude=[".venv", "*.pyc"], on_progress=lambda *at: progress.append(at)
    )
    assert progress[0][0] == 0 and progress[-1][0] == progress[-1][1] == progress[0][1]
    shared.command("ln project/src/empty project/twin").raise_for_status()

    Path("copy/src").mkdir(parents=True)
    Path("copy/src/empty").write_text("old")
    Path("copy/mine").write_text("mine")
    shared.download("project", "copy", merge=True)
    wanted = {name: it for name, it in tree("project").items() if name[-2:] not in ("/x", "yc")}
    assert tree("copy") == wanted | {"mine": b"mine", "twin": b""}
    assert os.access("copy/src/empty", os.X_OK) and Path("copy/hollow").is_dir()
    assert tree(shared.download(".") / "project").keys() == {*wanted, "twin"}


def test_archives_go_as_they_are(shared):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("d/ü.txt", "content")
    assert shared.upload_archive("in.zip", "unzipped") == "unzipped"
    with zipfile.ZipFile(shared.download_archive("unzipped", "out.zip")) as archive:
        assert archive.read("d/ü.txt") == b"content"
    with tarfile.open(shared.download_archive("unzipped", "out.tgz"), "r:gz") as archive:
        assert "d/ü.txt" in archive.getnames()


def test_a_pipe_and_an_empty_file_can_be_uploaded(shared):
    read, write = os.pipe()
    os.write(write, b"piped")
    os.close(write)
    shared.upload(f"/dev/fd/{read}", "piped")
    os.close(read)
    Path("nothing").touch()
    assert (shared.read("piped"), shared.read(shared.upload("nothing"))) == (b"piped", b"")


def test_large_transfers_take_little_memory_and_report_progress(shared):
    size = 32 << 20
    Path("large").mkdir()
    with open("large/file", "wb") as file:
        file.truncate(size)
    up, down = [], []
    tracemalloc.start()
    try:
        shared.upload("large/file", on_progress=lambda *at: up.append(at))
        shared.download("file", on_progress=lambda *at: down.append(at))
        shared.download(shared.upload("large"), "back")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 3 and os.path.getsize("file") == os.path.getsize("back/file") == size
    for progress in (up, down):
        assert len(progress) > 10 and progress == sorted(progress) and progress[-1] == (size, size)
    shared.command("rm -r file large")


def test_an_upload_that_cannot_fit_is_refused_plainly(client):
    with open("huge", "wb") as file:
        file.truncate(1 << 30)
    with client.session(limits={"disk_mb": 4}) as small, pytest.raises(warmcell.TooLargeError):
        small.upload("huge")


def test_an_interrupted_download_leaves_the_old_file(shared):
    def give_up(done, total):
        if done:
            raise KeyboardInterrupt

    shared.write("new", b"n" * 10**6)
    Path("old").write_text("old")
    Path("old").chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        shared.download("new", "old", on_progress=give_up)
    assert tree(".") == {"old": b"old"}
    found = shared.download("new", "old").stat()
    assert (found.st_size, found.st_mode & 0o777) == (10**6, 0o600)


def test_a_download_replaces_only_a_regular_file(shared):
    shared.write("plain", "x")
    Path("link").symlink_to("elsewhere")
    with pytest.raises(warmcell.TransferError, match="in the way"):
        shared.download("plain", "link")
    assert tree(".") == {"link": "elsewhere"}


@pytest.mark.parametrize("local", ["report", "report/", None])
def test_a_folder_replaces_local_files_only_if_asked_to_merge(shared, local):
    shared.write("report/mine", "theirs")
    Path("report").mkdir()
    assert tree(shared.download("report", local)) == {"mine": b"theirs"}
    Path("report/mine").write_text("mine")
    with pytest.raises(warmcell.TransferError, match="merge=True"):
        shared.download("report", local)
    assert tree(".") == {"report/mine": b"mine"}
    assert tree(shared.download("report", local, merge=True)) == {"mine": b"theirs"}


@pytest.mark.parametrize("local", [None, ".", "out/"])
def test_an_artifact_replaces_only_a_file_that_the_user_names(client, shared, local):
    (artifact,) = shared.command("echo theirs > Makefile").artifacts
    path = client.download(artifact, local)
    path.write_text("mine")
    with pytest.raises(warmcell.TransferError, match="exists"):
        client.download(artifact, local)
    assert tree(".") == {str(path): b"mine"}
    assert client.download(artifact, path).read_text() == "theirs\n"
    shared.remove("Makefile")


def packed(*members):
    """Each is a name, or a name with a type and where it links to."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for each in ("harmless", *members):
            name, kind, target = (each, tarfile.REGTYPE, "") if isinstance(each, str) else each
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, target, 0o6777
            archive.addfile(member, io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def download(proxy, proxied, shared):
    """Downloads a folder into `target`, from a server that sends the given bytes for it."""
    Path("outside").mkdir()
    Path("outside/secret").write_text("secret")
    Path("target").mkdir()
    Path("target/door").symlink_to("../outside")
    Path("target/window").symlink_to("../outside/secret")

    def run(archive):
        proxy.plan(b"/archive", answer=reply(200, archive))
        proxied.attach(shared.id).download(".", "target", merge=True)

    return run


SOFT, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE
UNSAFE = {
    "parent": lambda: packed("../../outside/new"),
    "absolute": lambda: packed(os.path.abspath("outside/new")),
    "absolute link": lambda: packed(("link", SOFT, os.path.abspath("outside"))),
    "climbing link": lambda: packed(("a/link", SOFT, "../../outside")),
    "link by way of a link": lambda: packed(("a/up", SOFT, ".."), ("out", SOFT, "a/up/..")),
    "through its own link": lambda: packed(("a/up", SOFT, ".."), ("a/up/out", SOFT, "../..")),
    "over its own link": lambda: packed(("link", SOFT, "harmless"), "link"),
    "through the user's link": lambda: packed("door/new"),
    "hard link": lambda: packed(("hard", HARD, "../../outside/secret")),
    "hard link to a link": lambda: packed(("a/up", SOFT, ".."), ("up", HARD, "a/up")),
    "special file": lambda: packed(("pipe", tarfile.FIFOTYPE, "")),
    "cut short": lambda: packed()[:-6],
    "no archive": lambda: b"<html>",
}


@pytest.mark.parametrize("case", UNSAFE)
def test_an_unsafe_archive_changes_nothing(download, case):
    before = tree(".")
    with pytest.raises(warmcell.TransferError):
        download(UNSAFE[case]())
    assert tree(".") == before and sorted(os.listdir("target")) == ["door", "window"]


def test_a_safe_archive_replaces_a_link_rather_than_what_it_leads_to(download):
    download(packed("window", ("a/link", SOFT, "../harmless"), ("hard", HARD, "harmless")))
    assert tree("outside") == {"secret": b"secret"}
    files = dict.fromkeys(["harmless", "window", "hard"], b"")
    assert tree("target") == files | {"a/link": "../harmless", "door": "../outside"}
    assert os.stat("target/harmless").st_mode & 0o7000 == 0
