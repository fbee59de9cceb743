"""A sandbox's files, through the SDKs."""

import asyncio
import contextlib
import io
import json
import random
from datetime import UTC, datetime

import pytest
from e2b import (
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
)

from tests.compat.e2b_cells import native
from tests.compat.e2b_files import shell

LARGE = random.Random(0).randbytes(3 * 2**20 + 17)
ODD_NAMES = ["a b+c", "100%", "é 数据 🙂", 'say "hi"', "back\\slash", "a;b=c", "?x#y&z", "-", "~"]
ODD_NAMES += ["line\r\nend", "..x", "n" * 255]


def names(entries):
    return [entry.name for entry in entries]


def pieces(data):
    return (data[at : at + 70_001] for at in range(0, len(data), 70_001))


def test_what_is_written_is_what_a_cell_reads(server, shared, folder):
    text = "\ufeffé,数\r\n--\r\n\0"
    info = shared.files.write(f"{folder}/new/parents/a.csv", text)
    assert (info.name, info.type) == ("a.csv", FileType.FILE)
    assert info.path == f"/home/user/{folder}/new/parents/a.csv"
    assert native(server, shared).ok(f"open({info.path!r}, 'rb').read()")["result"] == repr(
        text.encode()
    )
    assert shared.files.read(info.path) == text
    assert shared.files.read(info.path, format="bytes") == text.encode()


@pytest.mark.parametrize("data", [b"", LARGE], ids=["empty", "large"])
@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (bytes, {}),
        (bytes, {"use_octet_stream": True}),
        (bytes, {"gzip": True}),
        (io.BytesIO, {}),
        (io.BytesIO, {"use_octet_stream": False}),
        (pieces, {}),
        (pieces, {"gzip": True}),
    ],
)
def test_every_way_of_writing_replaces_the_file(shared, folder, data, wrap, options):
    shared.files.write(f"{folder}/f", "old")
    shared.files.write(f"{folder}/f", wrap(data), **options)
    with shared.files.read(f"{folder}/f", format="stream", gzip=True) as stream:
        assert b"".join(stream) == data


def test_many_files_are_written_in_order(shared, folder):
    files = [(f"{folder}/{n % 3}/{n}", b"x" * n) for n in range(30)]
    files += [(f"{folder}/large", LARGE), (f"{folder}/0/0", b"the last one wins")]
    infos = shared.files.write_files([{"path": path, "data": data} for path, data in files])
    assert [info.path for info in infos] == [f"/home/user/{path}" for path, _ in files]
    for path, data in dict(files).items():
        assert shared.files.read(path, format="bytes") == data


def test_odd_names_stay_as_they_are(shared, folder):
    shared.files.write_files([{"path": f"{folder}/form/{n}", "data": n} for n in ODD_NAMES])
    for name in ODD_NAMES:
        assert shared.files.write(f"{folder}/single/{name}", name).name == name
        assert shared.files.read(f"{folder}/form/{name}") == name
    for way in "form", "single":
        assert names(shared.files.list(f"{folder}/{way}")) == sorted(ODD_NAMES, key=str.encode)


def test_a_name_or_a_time_that_json_cannot_hold_spoils_no_listing(shared, folder):
    shell(shared, f"cd {folder}; touch $'bad\\xff' && touch -d 1960-01-01 old")
    assert names(shared.files.list(folder)) == ["bad\ufffd", "old"]


@pytest.mark.parametrize(
    ("written", "reported", "seen"),
    [
        ("~/spelt", "/home/user/spelt", "/home/user/spelt"),
        ("./nowhere/..//spelt", "/home/user/spelt", "/home/user/spelt"),
        ("../user/spelt", "/home/user/spelt", "/home/user/spelt"),
        ("/mnt/data/spelt", "/mnt/data/spelt", "/home/user/spelt"),
        ("/tmp/a/spelt", "/tmp/a/spelt", "/tmp/a/spelt"),
        ("../../../../tmp/spelt", "/tmp/spelt", "/tmp/spelt"),
        ("/var/tmp/spelt", "/var/tmp/spelt", "/tmp/spelt"),
        ("tmp/spelt", "/home/user/tmp/spelt", "/home/user/tmp/spelt"),
    ],
)
def test_a_path_means_what_it_does_in_the_sandbox(shared, written, reported, seen):
    assert shared.files.write(written, written).path == reported
    assert shell(shared, f"cat {seen}") == written
    assert shared.files.get_info(written).path == reported
    shared.files.remove(written)
    assert not shared.files.exists(seen)


@pytest.mark.parametrize(
    "path", ["/", "..", "/etc/hosts", "/home/username", "/tmpx", "/tmp/../saves"]
)
def test_other_paths_are_refused_with_what_can_be_reached(shared, folder, path):
    files = shared.files
    for call in (
        *(files.read, files.exists, files.get_info, files.list, files.make_dir, files.remove),
        files.watch_dir,
        lambda path: files.write(path, "x"),
        lambda path: files.rename(folder, path),
        lambda path: files.rename(path, folder),
    ):
        with pytest.raises(InvalidArgumentException, match="only /home/user and /tmp can be"):
            call(path)


def test_the_two_trees_can_be_listed_but_not_replaced(shared, folder):
    shared.files.write("/tmp/kept", "x")
    assert folder in names(shared.files.list("."))
    assert "kept" in names(shared.files.list("/tmp"))
    for tree in "/home/user", "/tmp":
        assert shared.files.get_info(tree).type == FileType.DIR
        assert not shared.files.make_dir(tree)
        with pytest.raises(InvalidArgumentException, match="cannot be removed"):
            shared.files.remove(tree)
        with pytest.raises(InvalidArgumentException, match="cannot be moved"):
            shared.files.rename(folder, tree)
        with pytest.raises(InvalidArgumentException, match="is a folder"):
            shared.files.write(tree, "x")
    assert shared.files.exists("/tmp/kept")


def test_links_are_followed_within_the_two_trees(shared, folder):
    shared.files.write(f"/tmp/{folder}/real/f", "old")
    shell(
        shared,
        f"cd {folder}; ln -s /tmp/{folder}/real dir; ln -s dir/../real/f file;"
        f"ln -s /workspace/{folder}/new dangling",
    )
    shared.files.write(f"{folder}/file", "through")
    shared.files.write(f"{folder}/dangling", "made")
    assert shell(shared, f"cat /tmp/{folder}/real/f {folder}/new") == "throughmade"
    assert shared.files.read(f"{folder}/dir/f") == "through"
    assert [e.path for e in shared.files.list(f"{folder}/dir")] == [f"/home/user/{folder}/dir/f"]

    listed = shared.files.list(folder, depth=9)
    assert [(e.name, e.type, e.symlink_target, e.symlink_target_type) for e in listed] == [
        ("dangling", FileType.SYMLINK, f"/home/user/{folder}/new", FileType.FILE),
        ("dir", FileType.SYMLINK, f"/tmp/{folder}/real", FileType.DIR),
        ("file", FileType.SYMLINK, f"/tmp/{folder}/real/f", FileType.FILE),
        ("new", FileType.FILE, None, None),
    ]

    assert shared.files.rename(f"{folder}/dir", f"{folder}/moved").type == FileType.SYMLINK
    shared.files.remove(f"{folder}/moved")
    assert shared.files.exists(f"/tmp/{folder}/real/f")


def test_no_link_leads_to_the_host_or_to_another_sandbox(server, shared, sandbox, folder, tmp_path):
    (tmp_path / "canary").write_text("the host's")
    sandbox.files.write("canary", "another's")
    other = server.state / "sessions" / sandbox.sandbox_id / "home"
    assert (other / "canary").exists()

    places = [tmp_path, other, f"../../../{sandbox.sandbox_id}/home", "../../saves"]
    for number, place in enumerate(places):
        link = f"{folder}/{number}"
        shell(shared, f"ln -s {place} {link}")
        info = shared.files.get_info(link)
        assert (info.symlink_target, info.symlink_target_type) == (str(place), None)

        # The test's own folders may lie under /tmp, which in a sandbox is the sandbox's.
        for call, path in (shared.files.read, f"{link}/canary"), (shared.files.list, link):
            with pytest.raises((InvalidArgumentException, FileNotFoundException)):
                call(path)
        with contextlib.suppress(InvalidArgumentException):
            shared.files.write(f"{link}/canary", "changed")
            shared.files.remove(f"{link}/canary")
    assert (tmp_path / "canary").read_text() == "the host's"
    assert sandbox.files.read("canary") == "another's"


def test_a_link_that_leads_nowhere_says_why(shared, folder):
    shell(shared, f"cd {folder}; ln -s /etc/hosts out; ln -s loop loop")
    with pytest.raises(InvalidArgumentException, match='link: "/etc/hosts" is out of reach'):
        shared.files.read(f"{folder}/out")
    with pytest.raises(InvalidArgumentException, match="loop"):
        shared.files.write(f"{folder}/loop", "x")
    assert names(shared.files.list(folder)) == ["loop", "out"]


def test_only_a_regular_file_can_be_read(shared, folder):
    shell(shared, f"mkfifo {folder}/fifo")
    assert shared.files.get_info(f"{folder}/fifo").permissions == "prw-r--r--"
    with pytest.raises(InvalidArgumentException, match="not a regular file"):
        shared.files.read(f"{folder}/fifo")
    with pytest.raises(InvalidArgumentException, match="is a folder"):
        shared.files.read(folder)
    with pytest.raises(FileNotFoundException, match="missing"):
        shared.files.read(f"{folder}/missing")


def test_an_entry_has_its_facts_and_keeps_its_mode(shared, folder):
    path = f"{folder}/run"
    shell(shared, f"printf abc > {path}; chmod 550 {path}; touch -d @1700000000 {path}")
    info = shared.files.get_info(path)
    assert (info.size, info.mode, info.permissions) == (3, 0o550, "-r-xr-x---")
    assert (info.owner, info.group, info.metadata) == ("user", "user", None)
    assert info.modified_time == datetime.fromtimestamp(1700000000, UTC)
    assert shared.files.list(folder) == [info]

    shared.files.write(path, "#!/bin/sh\necho new")
    assert shared.files.get_info(path).mode == 0o550
    assert shell(shared, path) == "new\n"
    assert not shared.files.exists(f"{path}/beneath")
    with pytest.raises(FileNotFoundException):
        shared.files.get_info(f"{folder}/missing")


def test_a_listing_is_depth_first_and_as_deep_as_asked(shared, folder):
    shell(shared, f"cd {folder}; mkdir -p a/b/c; touch a.txt a/z .hidden")
    assert names(shared.files.list(folder)) == [".hidden", "a", "a.txt"]
    assert names(shared.files.list(folder, depth=2)) == [".hidden", "a", "b", "z", "a.txt"]
    assert len(shared.files.list(folder, depth=2**32 - 1)) == 6
    assert shared.files.list(f"{folder}/a/b/c") == []
    with pytest.raises(InvalidArgumentException, match="has a file where a folder"):
        shared.files.list(f"{folder}/a.txt")
    with pytest.raises(FileNotFoundException):
        shared.files.list(f"{folder}/missing")


def test_a_long_listing_is_whole(shared, folder):
    shell(shared, f"cd {folder}; mkdir a; touch a/{{1000..5199}} b")
    assert names(shared.files.list(folder, depth=2)) == ["a", *map(str, range(1000, 5200)), "b"]


def test_folders_are_made_moved_and_removed(shared, folder):
    files = shared.files
    assert files.make_dir(f"{folder}/a/b")
    assert not files.make_dir(f"{folder}/a/b")
    files.write(f"{folder}/a/b/f", "x")
    with pytest.raises(InvalidArgumentException, match="has a file where a folder"):
        files.make_dir(f"{folder}/a/b/f")

    moved = files.rename(f"{folder}/a", f"/tmp/{folder}/new/a")
    assert (moved.path, moved.type) == (f"/tmp/{folder}/new/a", FileType.DIR)
    assert shell(shared, f"ls {folder}; cat {moved.path}/b/f") == "x"
    files.remove(f"/tmp/{folder}")
    files.remove(f"/tmp/{folder}/new")
    assert not files.exists(f"/tmp/{folder}")


@pytest.mark.parametrize(
    ("source", "destination", "kind", "cause"),
    [
        ("missing", "new/x", FileNotFoundException, "missing"),
        ("a", "a/new/x", InvalidArgumentException, "into itself"),
        ("a", "b", InvalidArgumentException, "not empty"),
        ("a", "b/f", InvalidArgumentException, "has a file where a folder"),
        ("b/f", "a", InvalidArgumentException, "is a folder"),
    ],
)
def test_a_move_that_cannot_work_changes_nothing(shared, folder, source, destination, kind, cause):
    shell(shared, f"cd {folder}; mkdir a b; touch b/f")
    with pytest.raises(kind, match=cause):
        shared.files.rename(f"{folder}/{source}", f"{folder}/{destination}")
    assert names(shared.files.list(folder, depth=9)) == ["a", "b", "f"]


def test_metadata_stays_with_a_file_until_it_is_written_again(server, shared, folder):
    given, kept = {"Author": 'a "b"', "empty": ""}, {"author": 'a "b"', "empty": ""}
    files = [{"path": f"{folder}/{name}", "data": name} for name in "ab"]
    assert [info.metadata for info in shared.files.write_files(files, metadata=given)] == [kept] * 2
    assert shared.files.rename(f"{folder}/a", f"{folder}/c").metadata == kept
    assert shared.files.write(f"{folder}/b", "again").metadata is None
    for name in "user.e2b.cell", "user.other":
        native(server, shared).ok(f"import os; os.setxattr('{folder}/b', '{name}', b'1')")
    assert [entry.metadata for entry in shared.files.list(folder)] == [{"cell": "1"}, kept]

    with pytest.raises(InvalidArgumentException, match="metadata is over 4096"):
        shared.files.write(f"{folder}/c", "lost", metadata={"a": "x" * 5000})
    assert shared.files.read(f"{folder}/c") == "a"


def test_a_fork_has_the_metadata(sandbox):
    sandbox.files.write("f", "x", metadata={"a": "b"})
    [child] = sandbox.fork()
    with child:
        assert child.files.get_info("f").metadata == {"a": "b"}


def test_changes_are_native_events(server, shared, folder):
    with server.client.stream("GET", f"{native(server, shared).path}/events") as stream:
        shared.files.write(f"/tmp/{folder}", "outside the workspace")
        shared.files.write(f"{folder}/a", "x")
        shared.files.make_dir(f"{folder}/b")
        shared.files.rename(f"{folder}/a", f"{folder}/c")
        shared.files.remove(f"{folder}/b")
        events = (json.loads(line[5:]) for line in stream.iter_lines() if '"path"' in line)
        assert [next(events)["path"] for _ in range(5)] == [f"{folder}/{n}" for n in "abacb"]


def test_a_full_quota_refuses_and_keeps_what_is_there(server, sandbox):
    session = native(server, sandbox)
    assert server.client.patch(session.path, json={"limits": {"disk_mb": 2}}).is_success
    sandbox.files.write("kept", "old")
    for data, options in [
        (LARGE, {}),
        (bytes(80 * 2**20), {"use_octet_stream": True}),
        (pieces(bytes(80 * 2**20)), {}),
        (bytes(20 * 2**20), {"gzip": True}),
    ]:
        with pytest.raises(NotEnoughSpaceException, match="disk_mb"):
            sandbox.files.write("kept", data, **options)
    with pytest.raises(NotEnoughSpaceException, match="after writing 1 of the files"):
        sandbox.files.write_files([{"path": f"/tmp/{n}", "data": bytes(1_500_000)} for n in "ab"])
    assert [sandbox.files.exists(f"/tmp/{n}") for n in "ab"] == [True, False]
    assert sandbox.files.read("kept") == "old"
    sandbox.files.remove("/tmp/a")
    sandbox.files.write("kept", bytes(1_500_000))


@pytest.mark.anyio
async def test_the_async_sdk_does_the_same(async_shared, folder):
    async def chunks():
        for piece in pieces(LARGE):
            yield piece

    files = async_shared.files
    assert await files.make_dir(f"{folder}/d")
    await asyncio.gather(
        files.write(f"{folder}/d/plain", chunks()),
        files.write(f"{folder}/d/gzip", chunks(), gzip=True),
        *(files.write(f"{folder}/{n}", str(n)) for n in range(10)),
    )
    await files.write_files([{"path": f"{folder}/d/{n}", "data": n} for n in "ab"])
    assert len(await files.list(folder, depth=2)) == 15
    assert await files.read(f"{folder}/7") == "7"
    assert await files.read(f"{folder}/d/gzip", format="bytes") == LARGE
    async with await files.read(f"{folder}/d/plain", format="stream") as stream:
        assert b"".join([chunk async for chunk in stream]) == LARGE
    await files.rename(f"{folder}/d", f"{folder}/e")
    assert (await files.get_info(f"{folder}/e/plain")).size == len(LARGE)
    await files.remove(f"{folder}/e")
    assert not await files.exists(f"{folder}/e")
    with pytest.raises(FileNotFoundException):
        await files.read(f"{folder}/e/a")
