"""The files that a cell created, modified or deleted."""

import random
from pathlib import Path

import pytest

from .running_cells import run_out_of_time, wait_for_file

PRELUDE = """
import os, shutil, subprocess, time
from pathlib import Path

def write(path, text="x"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
"""


@pytest.fixture(params=[0, 100], ids=["scanned", "watched"])
def session(session, request):
    """A small workspace is scanned around each cell, and a large one is watched with inotify."""
    session.ok(PRELUDE + f"for n in range({request.param}): write(f'filler/{{n}}')")
    return session


def changes(reply):
    found = {artifact["path"]: artifact["change"] for artifact in reply["artifacts"]}
    assert len(found) == len(reply["artifacts"]), "a path is listed twice"
    assert not reply["artifacts_truncated"]
    return found


def test_each_change_is_described_once_and_links_to_the_file(server, session):
    session.upload("old.bin", b"old")
    session.upload("gone.PNG", b"old")
    session.upload("read.txt", b"old")
    reply = session.ok(
        "write('out/báo cáo #1+%.csv', 'a,b'); write('old.bin', 'newer')\n"
        "os.remove('gone.PNG'); open('read.txt').read()"
    )
    anyone = server.client_for(None)
    described = sorted(
        (a["path"], a["change"], a["size"], a["mime_type"], a["url"] and anyone.get(a["url"]).text)
        for a in reply["artifacts"]
    )
    assert described == [
        ("gone.PNG", "deleted", 0, "image/png", None),
        ("old.bin", "modified", 5, "application/octet-stream", "newer"),
        ("out/báo cáo #1+%.csv", "created", 3, "text/csv", "a,b"),
    ]
    assert changes(session.ok("1")) == {}


@pytest.mark.parametrize(
    ("ending", "status"),
    [("1 / 0", "error"), ("time.sleep(600)", "timeout"), ("os._exit(1)", "crashed")],
)
def test_a_failed_cell_lists_its_files_too(session, ending, status):
    code = f"write('partial')\n{ending}"
    reply = (
        run_out_of_time(session, code, "artifacts") if status == "timeout" else session.run(code)
    )
    assert (reply["status"], changes(reply)) == (status, {"partial": "created"})


def test_what_is_not_a_visible_file_of_the_workspace_is_left_out(session):
    reply = session.ok(
        "for path in '.git/a', 'a/.cache/b', 'a/__pycache__/c', '/tmp/d', 'fleeting', '.env':\n"
        "    write(path)\n"
        "os.remove('fleeting'); os.mkdir('empty'); os.mkfifo('pipe'); os.symlink('/usr', 'link')"
    )
    assert changes(reply) == {".env": "created"}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("os.rename('d/a', 'b')", {"d/a": "deleted", "b": "created"}),
        ("os.rename('d', 'e')", {"d/a": "deleted", "e/a": "created"}),
        ("os.rename('d', '.e')", {"d/a": "deleted"}),
        ("os.rename('d', 'e'); os.rename('e', 'd')", {}),
        ("write('t', 'y'); os.replace('t', 'd/a')", {"d/a": "modified"}),
        ("shutil.rmtree('d'); write('d/a')", {"d/a": "modified"}),
        ("shutil.rmtree('d'); write('d')", {"d/a": "deleted", "d": "created"}),
        ("os.remove('d/a'); write('d/a/b')", {"d/a": "deleted", "d/a/b": "created"}),
        ("os.remove('d/a'); os.symlink('.', 'd/a')", {"d/a": "deleted"}),
        ("os.chmod('d/a', 0o700); open('d/a', 'a').close()", {}),
        ("os.chdir('d'); write('/mnt/data/b')", {"b": "created"}),
        ("os.system('echo y >> d/a')", {"d/a": "modified"}),
    ],
)
def test_the_net_effect_of_a_cell_is_listed(session, code, expected):
    session.ok("write('d/a')")
    assert changes(session.ok(code)) == expected


def test_a_rewrite_of_the_same_size_straight_after_the_last_is_seen(session):
    session.ok("write('a', '00')")
    for number in range(10, 50):
        assert changes(session.ok(f"write('a', '{number}')")) == {"a": "modified"}


def test_a_file_that_stays_open_is_seen_whenever_it_is_written(session):
    assert changes(session.ok("log = open('log', 'w')")) == {"log": "created"}
    assert changes(session.ok("log.write('a'); log.flush()")) == {"log": "modified"}


def test_a_write_through_a_memory_map_is_seen(session):
    session.ok("import numpy as np\nwrite('a', 'abcd')")
    code = "array = np.memmap('a', mode='r+'); array[0] = 0; array.flush(); del array"
    assert changes(session.ok(code)) == {"a": "modified"}


def test_changes_between_cells_belong_to_neither(session):
    session.upload("removed", b"")
    session.ok("subprocess.Popen('until [ -e go ]; do sleep 0.01; done; mv go went', shell=True)")
    assert session.client.delete(session.file_url("removed")).status_code == 204
    session.upload("go", b"")
    wait_for_file(session, "went")
    assert changes(session.ok("1")) == {}


def test_a_name_that_is_not_utf8_is_repaired_and_its_link_works(session):
    (artifact,) = session.ok("with open(b'caf\\xe9', 'w') as file: file.write('x')")["artifacts"]
    assert artifact["path"] == "caf\ufffd"
    assert session.client.get(artifact["url"]).text == "x"


def test_nothing_is_missed_after_more_events_than_inotify_queues(session):
    queue_length = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue_length > 200_000:
        pytest.skip("this host's inotify queue is too long to fill")
    session.ok("write('a'); write('b'); write('d/gone')")
    reply = session.ok(
        "files = [os.open(name, os.O_WRONLY) for name in 'ab']\n"
        f"for n in range({queue_length + 100}): os.pwrite(files[n % 2], b'y', 0)\n"
        "write('late/c'); os.remove('d/gone')"
    )
    expected = {"a": "modified", "b": "modified", "late/c": "created", "d/gone": "deleted"}
    assert changes(reply) == expected
    assert changes(session.ok("write('late/c')")) == {"late/c": "modified"}


def test_past_1000_the_list_says_that_it_is_incomplete(session):
    assert len(changes(session.ok("for n in range(1000): write(f'many/{n}')"))) == 1000
    reply = session.ok("for n in range(1001): write(f'many/{n}')")
    assert (len(reply["artifacts"]), reply["artifacts_truncated"]) == (1000, True)
    assert changes(session.ok("write('many/7')")) == {"many/7": "modified"}


@pytest.mark.parametrize(
    ("hide", "undo"),
    [
        ("write('d/a'); os.chmod('d', 0)", "os.chmod('d', 0o700)"),
        ("write('d/' * 200 + 'a')", "shutil.rmtree('d')"),
    ],
    ids=["unreadable", "too-deep"],
)
def test_the_list_is_incomplete_only_while_a_folder_cannot_be_surveyed(session, hide, undo):
    reply = session.ok(f"write('seen'); {hide}")
    assert "seen" in [artifact["path"] for artifact in reply["artifacts"]]
    assert reply["artifacts_truncated"]
    session.ok(undo)
    assert changes(session.ok("write('seen')")) == {"seen": "modified"}


class Model:
    """A workspace as a map from each file's path to the number of the write that filled it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.files = {}
        self.writes = 0

    def beneath(self, path):
        return [name for name in self.files if f"{name}/".startswith(f"{path}/")]

    def pick_folder(self):
        return "/".join(self.random.choices("abc", k=self.random.randint(1, 3)))

    def step(self, moved):
        """Changes the model, and returns code that does the same."""
        action = self.random.choice(["write", "write", "write", "remove", "move"])
        path = self.pick_folder()
        if action == "write":
            path += "/" + self.random.choice("xy")
            self.writes += 1
            self.files[path] = self.writes
            return f"write({path!r}, 'x' * {self.writes})"

        taken = {name: self.files.pop(name) for name in self.beneath(path)}
        if action == "remove" or not taken:
            return f"shutil.rmtree({path!r}, ignore_errors=True)"
        target = self.pick_folder()
        if f"{target}/".startswith(f"{path}/") or f"{path}/".startswith(f"{target}/"):
            return f"shutil.rmtree({path!r})"
        for name in self.beneath(target):
            del self.files[name]
        arrived = {target + name.removeprefix(path): size for name, size in taken.items()}
        self.files |= arrived
        moved |= arrived.keys()
        return f"shutil.rmtree({target!r}, ignore_errors=True); os.renames({path!r}, {target!r})"


@pytest.mark.parametrize("seed", range(3))
def test_random_writes_moves_and_removals_match_a_model(session, seed):
    model = Model(seed)
    for _ in range(80):
        before, moved = dict(model.files), set()
        code = "\n".join(model.step(moved) for _ in range(model.random.randint(1, 8)))
        after = model.files
        expected = dict.fromkeys(before.keys() - after.keys(), "deleted") | {
            path: "modified" if path in before else "created"
            for path in after
            if after[path] != before.get(path)
        }
        reply = session.ok(code)
        # A file that left and came back may be listed or not.
        returned = {path for path in moved & after.keys() if after[path] == before.get(path)}
        found = {path: change for path, change in changes(reply).items() if path not in returned}
        assert found == expected, code
        for artifact in reply["artifacts"]:
            assert artifact["size"] == after.get(artifact["path"], 0), code
