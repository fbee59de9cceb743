"""What a server does to the v2 cgroup that it starts in. Run as root, to set each scene."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.api.harness import Server, read_proc, wait_until

CGROUPS = Path("/sys/fs/cgroup")
USER = 4321
REMEDY = "systemd-run --user --scope -p Delegate=yes"


class Scope:
    """A new cgroup, and servers that start in it."""

    def __init__(self, parent):
        self.path = Path(tempfile.mkdtemp(prefix="scope-", dir=parent))
        self.path.chmod(0o755)
        self.servers = []

    def delegate(self):
        for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
            os.chown(self.path / name, USER, USER)

    def prefix(self, uid):
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.path]
        return [*join, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]

    def server(self, uid):
        folder = tempfile.mkdtemp()
        os.chown(folder, uid, uid)
        self.servers.append(Server(folder, "--pool", 0, prefix=self.prefix(uid)))
        return self.servers[-1]

    def read(self, name):
        return (self.path / name).read_text().split()

    def is_as_new(self):
        children = [path for path in self.path.iterdir() if path.is_dir()]
        return not children and not self.read("cgroup.subtree_control")


@pytest.fixture
def new_scope():
    made = []

    def make(parent=CGROUPS):
        made.append(Scope(parent))
        return made[-1]

    yield make
    for scope in made:
        (scope.path / "cgroup.kill").write_text("1")
        for server in scope.servers:
            print(server.log())


def refusal(server):
    server.launch()
    wait_until(lambda: server.process.poll() is not None, "the server has refused to start")
    assert server.process.returncode == 1
    (line,) = server.log().splitlines()
    return line


def host_ids(pid):
    lines = read_proc(pid, "status").splitlines()
    return {
        int(number)
        for line in lines
        if line.startswith(("Uid:", "Gid:", "Groups:"))
        for number in line.split()[1:]
    }


def test_a_cgroup_that_is_not_the_users_is_refused_with_the_remedy(new_scope):
    scope = new_scope()
    line = refusal(scope.server(USER))
    assert str(scope.path) in line and "Permission denied" in line and REMEDY in line
    assert scope.is_as_new()


def test_a_shared_cgroup_is_refused_with_the_remedy_and_left_alone(new_scope):
    scope = new_scope()
    scope.delegate()
    other = subprocess.Popen([*scope.prefix(USER), "sleep", "3600"])
    wait_until(lambda: scope.read("cgroup.procs"), "the other process has joined")
    line = refusal(scope.server(USER))
    assert "other processes are in it" in line and REMEDY in line
    assert scope.is_as_new() and scope.read("cgroup.procs") == [str(other.pid)]


def test_a_cgroup_that_lacks_a_controller_is_refused_by_its_name(new_scope):
    parent = new_scope()
    (parent.path / "cgroup.subtree_control").write_text("+memory +pids")
    scope = new_scope(parent.path)
    scope.delegate()
    line = refusal(scope.server(USER))
    assert "lacks the cpu controller" in line and REMEDY in line
    assert scope.is_as_new()


@pytest.mark.parametrize(
    ("uid", "signal_number"),
    [(USER, signal.SIGTERM), (USER, signal.SIGKILL), (0, signal.SIGTERM), (0, signal.SIGKILL)],
    ids=["user-SIGTERM", "user-SIGKILL", "root-SIGTERM", "root-SIGKILL"],
)
def test_a_server_runs_unprivileged_and_leaves_its_cgroup_as_it_was(new_scope, uid, signal_number):
    scope = new_scope()
    if uid == USER:
        scope.delegate()
    server = scope.server(uid).start()
    layers = server.client.get("/v1/info").json()["sandbox"]["layers"]
    assert {"cgroup_v2", "landlock"} <= set(layers)

    session = server.session(limits={"memory_mb": 300, "cpus": 1.5, "processes": 40})
    session.ok("import subprocess\nchild = subprocess.Popen(['sleep', '3600'])")
    (sleeper,) = server.processes("sleep")
    cgroup = CGROUPS / read_proc(sleeper, "cgroup").strip().removeprefix("0::/")
    assert scope.path in cgroup.parents
    limits = [(cgroup / name).read_text() for name in ("memory.max", "cpu.max", "pids.max")]
    assert limits == [f"{300 << 20}\n", "150000 100000\n", "40\n"]

    # Only the janitor stays root, to remove the cgroups.
    (janitor,) = server.processes("warmcell-janito")
    for pid in {server.pid, *server.processes()} - {janitor}:
        assert 0 not in host_ids(pid), read_proc(pid, "status")

    assert not scope.is_as_new()
    assert server.stop(signal_number) == (0 if signal_number == signal.SIGTERM else -signal.SIGKILL)
    assert scope.is_as_new() and scope.read("cgroup.procs") == []
