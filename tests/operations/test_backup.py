"""`warmcell backup` of a running server, and `warmcell restore`."""

import fcntl
import hashlib
import io
import json
import os
import sqlite3
import subprocess
import tarfile
from ast import literal_eval
from contextlib import closing, contextmanager

import pytest

from tests.api.containment import MIB, refusal, value_of
from tests.api.executions import json_of, submit_command
from tests.api.harness import BINARY, ISOLATION, Server, Session, children_of, finish, wait_until
from tests.api.lifecycle import EARLIER_SAVE, look, pause, paused_with
from tests.api.running_cells import has_file

from .household import check, furnish, package_index
from .support import warmcell

ODD_FILES = r"""
import os
names = [b"not \xff utf-8", "e\u0301".encode(), "\u00e9".encode(), b"a\nb = c", b"-" * 255, b"\\"]
for name in names:
    open(name, "wb").write(name)
    os.symlink(name, b"to " + name[:200])
    os.link(name, b"/home/user/also " + name[:200])
    with open(b"holes " + name[:200], "wb") as file:
        file.seek(1 << 20); file.write(name); file.truncate(2 << 20)
open("only a hole", "w").truncate(2 << 20)
os.symlink("/absent", "outside"); os.symlink("../../../warmcell.db", "up")
os.mkfifo("fifo"); os.mkdir("empty")
os.makedirs("shut/in"); open("shut/in/file", "w").write("shut")
os.chmod("shut/in/file", 0); os.chmod("shut", 0)
open("script", "w").close(); os.chmod("script", 0o751); os.utime("script", ns=(0, 123456789))
try:
    os.setxattr("script", b"user.a=\xff", b"value"); os.setxattr("script", "user.empty", b"")
except OSError:
    pass
for _ in range(20):
    os.mkdir("d" * 250); os.chdir("d" * 250)
open("past PATH_MAX", "w").write("deep")
os.link("past PATH_MAX", "twice"); os.truncate("twice", 2 << 20)
os.symlink("x" * 4000, "long link")
os.chdir("/home/user")
"""

# It leaves the modes as it found them.
SURVEY = """
import os, stat
def survey(folder):
    found = {}
    for name in os.listdir(folder):
        at = {"dir_fd": folder}
        s = os.lstat(name, **at)
        found[name] = facts = [s.st_mode, s.st_mtime_ns, s.st_nlink, s.st_blocks < 99]
        if stat.S_ISLNK(s.st_mode):
            facts.append(os.readlink(name, **at))
        elif not stat.S_ISFIFO(s.st_mode):
            os.chmod(name, 0o700, **at)
            fd = os.open(name, os.O_RDONLY, **at)
            facts.append(survey(fd) if stat.S_ISDIR(s.st_mode) else [
                s.st_size, os.pread(fd, 300, 0), os.pread(fd, 300, 1 << 20),
                {key: os.getxattr(fd, key) for key in os.listxattr(fd)}])
            os.fchmod(fd, s.st_mode)
    return found
open("/tmp/survey", "w").write(ascii(survey(os.open(".", os.O_RDONLY))))
"""

# Swaps a folder for a link to the top of the state folder, as seen from the host, and back.
SWAPPER = """
import os
os.mkdir("swapped"); os.symlink("../../..", "spare"); open("begun", "w").close()
while True:
    os.rename("swapped", "aside"); os.rename("spare", "swapped")
    open("shrinking", "w").write("x" * 300000)
    os.rename("swapped", "spare"); os.rename("aside", "swapped")
"""


def survey(session):
    session.ok(SURVEY)
    return literal_eval(value_of(session, "open('/tmp/survey').read()", max_output_chars=1000000))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """It has the admin key in its folder, and no pool."""
    with package_index() as flags:
        own = Server(tmp_path_factory.mktemp("source"), "--pool", 0, *flags, env={})
        try:
            own.start()
            own.client = own.client_for((own.state / "admin-key").read_text().strip())
            yield own
        finally:
            finish(own)


@contextmanager
def held_backup(server, path):
    """A backup that stops at the first file that is larger than a pipe, until the block ends."""
    command = [BINARY, "backup", "-", "--state-dir", server.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        written = bytearray()
        while b"/home/large" not in written:
            written += (piece := process.stdout.read1())
            assert piece, process.stderr.read()
        yield
        path.write_bytes(written + process.stdout.read())
        assert process.wait() == 0, process.stderr.read()


@pytest.fixture
def client(source):
    yield source.client
    for left in json_of(source.client.get("/v1/sessions"))["sessions"]:
        Session(source.client, left).delete()
    folders = source.state / "sessions"
    wait_until(lambda: len(os.listdir(folders)) <= 2, "only the other tenant's files are left")


def test_all_comes_back_although_the_server_went_on(source, client, new_server, tmp_path):
    facts = furnish(source)
    odd = client.session(recover_variables=False)
    odd.ok(ODD_FILES)
    files = survey(odd)
    link = json_of(client.post(f"{odd.path}/links", json={"path": "\\"}), 201)["url"]
    live = paused_with(client, "x = 'saved'")
    live.ok("x = 'later'; open('later', 'w').write('later')")
    swapping = client.session()
    swapper = submit_command(swapping, ["python", "-c", SWAPPER])
    wait_until(lambda: has_file(swapping, "begun"), "it swaps")

    # The backup is held inside one of these, and has yet to come to the other.
    held = [paused_with(client, "x = 1") for _ in range(2)]
    doomed = client.session()
    for session in held:
        session.upload("large", os.urandom(4 * MIB))
    with held_backup(source, tmp_path / "backup"):
        for session in held:
            session.ok("x = 2")
            pause(session)
        doomed.delete()
        late = client.session()
    client.post(f"{swapping.path}/executions/{swapper}/cancel")

    with tarfile.open(tmp_path / "backup") as archive:
        names = archive.getnames()
    assert not [name for name in names if "/swapped/" in name]
    copy = new_server("--pool", 0, env={})
    with (tmp_path / "backup").open() as piped:
        said = warmcell("restore", "-", "--state-dir", copy.state, stdin=piped).stderr
    assert "Sessions: 7" in said
    admin = copy.start().client_for(client.headers["Authorization"].split()[1])
    check(copy, facts)

    def audited(reader):
        records = json_of(reader.get("/v1/audit", params={"action": "backup"}))["records"]
        return [(record["actor"], record["action"]) for record in records]

    assert audited(client)[-1] == ("operator", "backup.create")
    assert audited(admin) == [*audited(client), ("operator", "backup.restore")]

    def copy_of(session):
        return Session(admin, session.description)

    assert admin.get(link.replace(source.url, "")).text == "\\"
    if ISOLATION == "gvisor":  # There a named pipe is no file on the host.
        del files["fifo"]
    assert survey(copy_of(odd)) == files
    reply = copy_of(live).ok("x, open('later').read()")
    assert reply["result"] == "('saved', 'later')" and EARLIER_SAVE in reply["stderr"]
    assert sorted(look(copy_of(one), "x") for one in held) == [(1, "restored"), (2, "restored")]
    refusal(admin.get(doomed.path), 410, "session_ended")
    refusal(admin.get(late.path), 404, "session_not_found")

    saves = (copy.state / "sessions" / facts["sessions"]["child"] / "saves").iterdir()
    assert [save.stat().st_nlink for save in saves] == [2]
    left_out = set(os.listdir(source.state)) - {name.split("/")[0] for name in names}
    assert {name for name in left_out if ".db-" not in name} == {"caches", "incoming", "url"}


@pytest.fixture(scope="module")
def small(source, tmp_path_factory):
    """The path of a good backup."""
    path = tmp_path_factory.mktemp("small") / "backup"
    source.session().upload("file", b"a file's own text")
    said = warmcell("backup", path, "--state-dir", source.state).stderr
    assert "Live sessions: " in said and "left out" not in said
    return path


def refused(backup, tmp_path):
    """Restoring those bytes fails, and leaves a folder that a good backup could still go into."""
    (tmp_path / "backup").write_bytes(backup)
    state = tmp_path / "state"
    said = warmcell("restore", tmp_path / "backup", "--state-dir", state, status=1).stderr
    assert {path.name for path in state.rglob("*")} == {"warmcell.db", "sessions", "incoming"}
    assert (state / "warmcell.db").stat().st_size == 0
    return said


def test_a_backup_is_private_and_replaces_no_file(source, small):
    assert small.stat().st_mode & 0o077 == 0
    before = small.read_bytes()
    assert "File exists" in warmcell("backup", small, "--state-dir", source.state, status=1).stderr
    assert small.read_bytes() == before


def test_a_backup_that_fails_says_why_and_leaves_nothing(source, tmp_path):
    flags = ("--state-dir", source.state, "--min-free-disk-mb", 10**9)
    assert "no room" in warmcell("backup", tmp_path / "backup", *flags, status=1).stderr
    with open("/dev/full", "w") as full:
        said = warmcell("backup", "-", *flags[:2], stdout=full, status=1).stderr
    assert "No space left" in said
    assert os.listdir(tmp_path) == os.listdir(source.state / "incoming") == []


def test_a_backup_that_is_interrupted_leaves_nothing(source, tmp_path):
    session = source.session()
    folder = os.open(source.state / "sessions" / session.id, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)  # As an install does, so that the backup cannot finish.
    command = [BINARY, "backup", tmp_path / "backup", "--state-dir", source.state]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: children_of(process.pid), "it has begun")
            assert os.listdir(tmp_path) == ["backup"]
            process.terminate()
            process.wait()
        finally:
            os.close(folder)
        assert process.returncode == 1 and "no backup was made" in process.stderr.read()
    session.delete()
    assert os.listdir(tmp_path) == []


OBSTACLES = {
    "many files": "for n in range(300): open(str(n), 'w').close()",
    "long paths": "os.makedirs(deep := '/'.join(['d' * 250] * 12)); os.chdir(deep)\n"
    "for n in range(40): open(str(n), 'w').close()",
    "large holes": "open('file', 'w').truncate(5 << 30)",
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_session_that_would_hold_it_up_is_named_and_the_rest_is_whole(source, tmp_path, obstacle):
    session = source.session(recover_variables=False)
    session.ok(f"import os\n{OBSTACLES[obstacle]}")
    flags = ("--state-dir", source.state, "--max-files", 100, "--max-disk-mb", 1)
    said = warmcell("backup", tmp_path / "backup", *flags, status=3).stderr
    warmcell("backup", "-", *flags, stdout=subprocess.DEVNULL, status=3)
    session.delete()
    assert f"session {session.id}: some of its files are left out" in said
    warmcell("restore", tmp_path / "backup", "--state-dir", tmp_path / "state")


def test_restore_replaces_nothing(source, small, tmp_path):
    said = warmcell("restore", small, "--state-dir", source.state, status=1).stderr
    assert "another warmcell server is using" in said
    (tmp_path / "other").write_text("mine")
    said = warmcell("restore", small, "--state-dir", tmp_path, status=1).stderr
    assert "holds other files" in said

    refused(b"", tmp_path)
    warmcell("restore", small, "--state-dir", tmp_path / "state")
    said = warmcell("restore", small, "--state-dir", tmp_path / "state", status=1).stderr
    assert "has been used" in said


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda whole: whole.replace(b"own text", b"own test"), "checksum is wrong"),
        (lambda whole: whole[: len(whole) // 2], "cut short"),
        (lambda whole: whole[:-512], "cut short"),
        (lambda whole: whole + bytes(512), "checksum is wrong"),
        (lambda whole: b"\x1f\x8b" + whole, "compressed"),
    ],
)
def test_a_damaged_backup_is_refused(small, tmp_path, damage, complaint):
    assert complaint in refused(damage(small.read_bytes()), tmp_path)


def forged(good, *more, edit=lambda name, content: content):
    """With a right checksum. `more` has the name, type and target of each further entry."""
    packed = io.BytesIO()
    with tarfile.open(good) as original, tarfile.open(fileobj=packed, mode="w") as archive:
        for entry in original:
            content = edit(entry.name, original.extractfile(entry).read() if entry.isreg() else b"")
            if content is not None:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        for name, kind, target in more:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            archive.addfile(entry)
    whole = packed.getvalue()
    return whole + hashlib.sha256(whole).hexdigest().encode().ljust(512, b"\0")


FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
A, B = (f"sessions/{digit * 32}" for digit in "ab")
HARMLESS = [
    *((folder, FOLDER, "") for folder in (A, f"{A}/home", f"{A}/saves", B, f"{B}/home")),
    (f"{A}/home/file", FILE, ""),
    (f"{A}/home/same", HARD, f"{A}/home/file"),
    (f"{A}/home/out", LINK, "../../../../../.."),
]


def test_a_backup_made_by_another_tool_is_accepted(small, tmp_path):
    (tmp_path / "backup").write_bytes(forged(small, *HARMLESS))
    warmcell("restore", tmp_path / "backup", "--state-dir", tmp_path / "state")
    assert (tmp_path / "state" / A / "home/same").stat().st_nlink == 2


@pytest.mark.parametrize(
    "entry",
    [
        ("../../../escaped", FILE, ""),
        ("{tmp}/escaped", FILE, ""),
        (f"{A}/home/../../../../../../escaped", FILE, ""),
        (f"{A}/home/out/escaped", FILE, ""),
        (f"{A}/home/out", FILE, ""),
        (f"{A}/tmp", LINK, "{tmp}"),
        (f"{A}/saves/1", LINK, "{tmp}/backup"),
        (f"{A}/saves/1", HARD, f"{A}/home/out"),
        (f"{A}/home/stolen", HARD, "warmcell.db"),
        (f"{A}/home/stolen", HARD, f"{A}/home/out/backup"),
        (f"{B}/home/stolen", HARD, f"{A}/home/file"),
        (f"{A}/home/device", tarfile.CHRTYPE, ""),
        ("sessions/other", FOLDER, ""),
        ("warmcell.db-wal", FILE, ""),
    ],
    ids=str,
)
def test_an_entry_that_could_reach_elsewhere_is_refused(small, tmp_path, entry):
    name, kind, target = entry
    name, target = (text.format(tmp=tmp_path) for text in (name, target))
    said = refused(forged(small, *HARMLESS, (name, kind, target)), tmp_path)
    assert name in said and "Permission denied" not in said
    assert sorted(os.listdir(tmp_path)) == ["backup", "state"]


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("warmcell-backup.json", json.dumps({"format": 2}).encode(), "Run the newer version"),
        ("warmcell.db", "PRAGMA user_version = 999", "Run the newer version"),
        ("history.db", "PRAGMA user_version = 999", "Run the newer version"),
        ("warmcell.db", "UPDATE sessions SET id = '../../' || substr(id, 20)", "record is damaged"),
        ("warmcell.db", b"no database" * 100, "not a database"),
        ("audit.db", None, "has no audit.db"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_newer_or_unusable_store_is_refused(small, tmp_path, name, change, complaint):
    def edit(entry, content):
        if entry != name or not isinstance(change, str):
            return change if entry == name else content
        (tmp_path / name).write_bytes(content)
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.executescript(change)
        return (tmp_path / name).read_bytes()

    assert complaint in refused(forged(small, edit=edit), tmp_path)
