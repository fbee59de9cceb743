"""The server as an ordinary user under cgroup v1. tests/guest does the same for v2."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from . import test_main_job
from .harness import BINARY, ROOT, Server, read_proc, wait_until

USER = 64321  # In a range that Debian hands to nobody by default.
CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}

# The user may have no way into the checkout, so a private mount namespace shows it what it needs.
SHOW = 'mount --bind -o ro "$1" "$0/programs" && mount --bind -o ro "$2" "$0/env" && shift 2'
JOIN = 'echo $$ >"$0/cgroup.procs"'


def own_cgroups():
    """The folders of this process's v1 cgroups."""
    memberships = [line.split(":", 2) for line in read_proc("self", "cgroup").splitlines()]
    return [
        Path("/sys/fs/cgroup", names, path.lstrip("/"))
        for _, names, path in memberships
        if CONTROLLERS & set(names.split(","))
    ]


def children(cgroup):
    return [path for path in cgroup.iterdir() if path.is_dir()]


class Account:
    """A home and cgroups for USER. The cgroups are root's until they are handed over."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="warmcell-rootless-", dir="/tmp"))
        os.chown(self.home, USER, USER)
        self.cgroups = [parent / self.home.name for parent in own_cgroups()]
        for folder in (self.home / "programs", self.home / "env", *self.cgroups):
            folder.mkdir()
            folder.chmod(0o755)

        prefix = ["unshare", "--mount", "--propagation=private"]
        prefix += ["sh", "-c", f'{SHOW} && exec "$@"', self.home, BINARY.parent, ROOT / "build/env"]
        for cgroup in self.cgroups:
            prefix += ["sh", "-c", f'{JOIN} && exec "$@"', cgroup]
        prefix += ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        self.server = Server(self.home, "--python-env", self.home / "env", prefix=prefix)
        self.server.command[len(prefix)] = self.home / "programs" / BINARY.name

    def hand_over_cgroups(self):
        for cgroup in self.cgroups:
            os.chown(cgroup, USER, USER)

    def remove(self):
        if self.server.process is not None:
            self.server.stop()
        for cgroup in self.cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        shutil.rmtree(self.home)


@pytest.fixture(scope="module")
def new_account():
    if os.geteuid() != 0:
        pytest.skip(
            "only root can hand cgroups to a user; every other test is rootless in this run"
        )
    if not re.search(r"^\d+:memory:", read_proc("self", "cgroup"), re.MULTILINE):
        pytest.skip("this host has cgroup v2, which tests/guest covers")
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("root cannot make a mount namespace here, to show the user the build")
    made = []

    def make():
        made.append(Account())
        return made[-1]

    yield make
    for account in made:
        account.remove()


@pytest.fixture(scope="module")
def server(new_account):
    account = new_account()
    account.hand_over_cgroups()
    return account.server.start()


def test_the_main_job_works_and_every_process_is_the_users(server, session):
    test_main_job.test_upload_analyse_draw_and_download(session)
    for pid in (server.pid, *server.processes()):
        status = read_proc(pid, "status")  # Empty for an old twin that has gone meanwhile.
        assert not status or re.search(rf"^Uid:(\t{USER}){{4}}$", status, re.MULTILINE)


def test_the_memory_limit_ends_a_cell_and_the_session_goes_on(new_session):
    session = new_session(limits={"memory_mb": 200})
    assert session.ok("len(b'x' * (100 << 20)) >> 20")["result"] == "100"
    reply = session.run("len(b'x' * (400 << 20)) >> 20")
    assert reply["status"] == "out_of_memory" and "200 MiB" in reply["error"]["message"]
    assert session.ok("6 * 7")["result"] == "42"


def test_files_that_a_cell_has_locked_can_still_be_read_and_deleted(server):
    session = server.session()
    session.ok("!mkdir box && printf inside >box/note && chmod 000 box/note box")
    assert session.download("box/note") == b"inside"
    folder = server.state / "sessions" / session.id
    assert folder.exists()
    session.delete()
    wait_until(lambda: not folder.exists(), "the session's files have gone")


def test_stopping_removes_the_cgroups_that_the_user_made(new_account):
    account = new_account()
    account.hand_over_cgroups()
    account.server.start().session()
    assert all(map(children, account.cgroups))
    assert account.server.stop() == 0
    assert not any(map(children, account.cgroups))


def test_without_cgroups_of_its_own_the_server_refuses_and_says_what_to_do(new_account):
    account = new_account()
    server = account.server
    server.launch()
    wait_until(lambda: server.process.poll() is not None, "the server has refused to start")
    assert server.process.returncode == 1
    (line,) = server.log().splitlines()
    assert any(f"{cgroup.resolve()}: Permission denied" in line for cgroup in account.cgroups)
    assert "start warmcell as root" in line and "cgroups that your user owns" in line
