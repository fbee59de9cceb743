"""Archives that are damaged, hostile or too large: a clear refusal, and nothing changed."""

import gzip
import random
import shutil
import stat
import tarfile
import zipfile

import pytest

from .archives import (
    hard_link,
    home_of,
    member,
    put,
    sparse,
    symlink,
    tar_of,
    tree_of,
    unpack,
    zip_of,
)
from .containment import covers
from .harness import error_of, wait_until

MIB = 1 << 20
NOISE = random.Random(1).randbytes(300_000)


def refusal(server, session, content, status, path="in"):
    before = tree_of(home_of(server, session))
    error = error_of(put(session, content, path), status)
    assert tree_of(home_of(server, session)) == before
    wait_until(lambda: not any((server.state / "incoming").iterdir()), "nothing is left behind")
    return error["message"]


def tar_with(*members, **options):
    return tar_of(member("old", b"new"), *members, **options)


def zip_with(name, data, **options):
    return zip_of({"old": b"new", name: data}, **options)


def flip(content, offset):
    changed = bytearray(content)
    changed[offset] ^= 0xFF
    return bytes(changed)


def patch_last_entry(content, offset, value):
    """Changes a field of a zip's local header, and the same one in its directory."""
    changed = bytearray(content)
    for start in (content.rindex(b"PK\3\4") + offset, content.rindex(b"PK\1\2") + offset + 2):
        changed[start : start + len(value)] = value
    return bytes(changed)


LINK = {"bad": stat.S_IFLNK | 0o777}
REFUSED = {
    "parent": (tar_with(member("../bad")), '"../bad"'),
    "parent with backslashes": (zip_with("a\\..\\..\\bad", b""), '"a/../../bad"'),
    "absolute": (tar_with(member("/home/user/bad")), '"/home/user/bad"'),
    "absolute link": (tar_with(symlink("bad", "/home/user")), '"bad": it is a link'),
    "link up": (tar_with(symlink("a/bad", "../..")), '"a/bad": it is a link'),
    "link up in a zip": (zip_with("bad", b"..", modes=LINK), '"bad": it is a link'),
    "link up by a link": (tar_with(symlink("a", "."), symlink("bad", "a/..")), '"bad"'),
    "through a link": (tar_with(symlink("a", "."), member("a/bad")), '"a/bad": an earlier'),
    "through a file": (tar_with(member("old/bad")), '"old/bad": an earlier'),
    "hard link up": (tar_with(hard_link("bad", "../outside")), '"bad"'),
    "hard link to a link": (tar_with(symlink("a/b", ".."), hard_link("bad", "a/b")), '"bad"'),
    "no name": (tar_with(member(".", b"x")), "no name"),
    "fifo": (tar_with(member("bad", type=tarfile.FIFOTYPE)), '"bad": it is not a file'),
    "device": (tar_with(member("bad", type=tarfile.CHRTYPE)), '"bad": it is not a file'),
    "too deep": (tar_with(member("a/" * 127 + "bad")), "max_path_depth"),
    "encrypted": (patch_last_entry(zip_with("bad", NOISE), 6, b"\1"), '"bad": it is encrypted'),
    "understated size": (
        patch_last_entry(zip_with("bad", bytes(MIB)), 22, b"\1\0\0\0"),
        '"bad": it holds more',
    ),
    "lzma": (zip_with("bad", b"x", method=zipfile.ZIP_LZMA), '"old": its compression'),
    "changed zip": (flip(zip_with("bad", NOISE), 9000), '"bad": the archive is damaged'),
    "changed tar.gz": (flip(tar_with(member("bad", NOISE), gzip=True), 9000), "damaged"),
    "changed tar header": (flip(tar_with(member("bad"), format=1), 1030), 'after entry "old"'),
    "cut zip": (zip_with("bad", NOISE)[:-30], "cut short"),
    "zip cut after a zip in it": (
        zip_with("inner", zip_of({"a": b"a"}), method=zipfile.ZIP_STORED)[:-30],
        "cut short",
    ),
    "cut tar": (tar_with(member("bad", NOISE))[:9000], '"bad": the archive is damaged'),
    "tar cut between entries": (tar_with(member("bad"))[:1024], "cut short"),
    "cut tar.gz": (tar_with(member("bad", NOISE), gzip=True)[:200_000], '"bad": the archive is'),
    "tar.gz without its checksum": (tar_with(gzip=True)[:-4], "cut short"),
}


@pytest.fixture(scope="module")
def shared(new_module_session):
    session = new_module_session()
    session.upload("outside", b"outside")
    unpack(session, tar_of(member("old", b"old")))
    return session


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_says_where_and_changes_nothing(server, shared, case):
    content, expected = REFUSED[case]
    assert expected in refusal(server, shared, content, 400)


def test_a_refused_archive_does_not_make_its_folder(server, shared):
    assert "bad" in refusal(server, shared, REFUSED["fifo"][0], 400, "new/folder")


@pytest.mark.parametrize("wrap", ["nothing", "text", "gzip", "gzip twice", "xz"])
def test_other_formats_are_refused(server, shared, wrap):
    content = {
        "nothing": b"",
        "text": b"a,b\n" * 500,
        "gzip": gzip.compress(b"a,b\n" * 500),
        "gzip twice": gzip.compress(tar_with(gzip=True)),
        "xz": b"\xfd7zXZ\0" + NOISE,
    }[wrap]
    assert "not a tar, tar.gz or zip" in refusal(server, shared, content, 415)


def test_endless_padding_is_not_read_to_its_end(server, shared):
    content = gzip.compress(tar_with() + bytes(8 * MIB))
    assert "padding" in refusal(server, shared, content, 413)


def test_what_is_in_the_way_stops_all_of_the_archive(server, session):
    session.upload("in/file", b"x")
    session.upload("in/folder/file", b"x")
    session.ok("import os; os.mkdir('other'); os.symlink('../other', 'in/link')")
    others = [member(f"new{n}") for n in range(20)]
    for name, status in ("file/a", 409), ("folder", 409), ("link/a", 400):
        message = refusal(server, session, tar_of(*others, member(name)), status)
        assert f'"in/{name.split("/")[0]}"' in message
    assert "symbolic link" in refusal(server, session, tar_of(*others), 400, "in/link")
    unpack(session, tar_of(*others, member("folder/a")))


@pytest.mark.parametrize(
    "make",
    [
        lambda size: zip_of({"big": bytes(size)}),
        lambda size: tar_of(member("big", bytes(size)), gzip=True),
        lambda size: tar_of(sparse("big", size, 0, b"x")),
        lambda size: tar_of(member("._big", bytes(size)), gzip=True),
    ],
    ids=["zip", "tar.gz", "sparse", "left out"],
)
def test_a_bomb_stops_at_the_quota(server, new_session, make):
    session = new_session(limits={"disk_mb": 8})
    message = refusal(server, session, make(8 * MIB + 1), 413)
    assert 'big"' in message and "limits.disk_mb" in message
    unpack(session, make(8 * MIB - 200_000))


def test_what_was_unpacked_counts_against_the_next_upload(server, new_session):
    session = new_session(limits={"disk_mb": 8})
    content = zip_of({str(n): bytes(MIB) for n in range(5)})
    unpack(session, content)
    assert "limits.disk_mb" in refusal(server, session, content, 413, "again")
    assert session.client.put(session.file_url("a"), content=bytes(4 * MIB)).status_code == 413
    session.upload("a", bytes(2 * MIB))


@covers("max_archive_entries")
def test_the_limits_on_entries_and_files(new_server):
    server = new_server("--max-archive-entries", 300, "--max-files", 500, "--pool", 0).start()
    session = server.session()

    def flat(count):
        return zip_of({str(n): b"" for n in range(count)})

    def repeats(count):
        return tar_of(*(member("0") for _ in range(count)))

    implied_folders = zip_of({f"{n}/a/b": b"" for n in range(101)})
    for content in (flat(301), implied_folders, repeats(301)):
        assert "max_archive_entries" in refusal(server, session, content, 413)
    unpack(session, repeats(300))
    assert unpack(session, flat(300))["entries"] == 300

    room = 500 - session.get()["usage"]["files"] - 1
    assert "max_files" in refusal(server, session, flat(room + 1), 413, "more")
    unpack(session, flat(room), "more")


def test_a_bomb_is_refused_before_it_takes_the_host_below_its_floor(new_server, tmp_path):
    free = shutil.disk_usage(tmp_path).free
    if free > 1 << 48 or free < 2048 * MIB:
        pytest.skip("needs 2 GiB free, on a disk that tells its size")
    flags = ("--min-free-disk-mb", free // 2 // MIB, "--max-disk-mb", 10**9, "--pool", 0)
    server = new_server(*flags).start()
    session = server.session(limits={"disk_mb": 10**9})
    message = refusal(server, session, tar_of(sparse("big", free * 3 // 4, 0, b"x")), 503)
    assert '"big"' in message and "min_free_disk_mb" in message
    unpack(session, tar_of(sparse("big", free // 8, 0, b"x")))
