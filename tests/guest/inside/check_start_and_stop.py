"""What a server does to the v2 cgroup that it starts in. Run as root, to set each scene."""

import signal
import subprocess

import pytest

from tests.api.harness import read_proc, wait_until

from .scope import CGROUPS, USER, is_as_new

REMEDY = "systemd-run --user --scope -p Delegate=yes"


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
    ("uid", "ending"),
    [(USER, signal.SIGKILL), (0, signal.SIGTERM)],
    ids=["user-SIGKILL", "root-SIGTERM"],
)
def test_a_server_that_ends_while_it_warms_up_leaves_its_cgroup_as_it_was(new_scope, uid, ending):
    scope = new_scope()
    if uid == USER:
        scope.delegate()
    server = scope.server(uid)
    server.launch()
    wait_until(lambda: server.processes("warmcell-templ"), "the template has started")
    assert not scope.is_as_new()
    assert server.stop(ending) == (0 if ending == signal.SIGTERM else -signal.SIGKILL)
    wait_until(lambda: not scope.read("cgroup.procs"), "the cgroup is empty")
    assert scope.is_as_new()


def test_the_server_of_the_rootless_suite_left_its_cgroup_as_it_was():
    scopes = list(CGROUPS.glob("user/scope-*"))
    assert scopes and all(map(is_as_new, scopes))


def test_roots_server_runs_unprivileged_and_even_if_killed_leaves_nothing(roots_scope, server):
    layers = server.client.get("/v1/info").json()["sandbox"]["layers"]
    assert {"cgroup_v2", "landlock"} <= set(layers)

    asked = {"memory_mb": 300, "cpus": 1.5, "processes": 40}
    session = server.session(limits=asked, recover_variables=False)  # A twin would add to them.
    session.ok("import subprocess\nchild = subprocess.Popen(['sleep', '3600'])")
    (sleeper,) = server.processes("sleep")
    cgroup = CGROUPS / read_proc(sleeper, "cgroup").strip().removeprefix("0::/")
    assert roots_scope.path in cgroup.parents
    limits = [(cgroup / name).read_text() for name in ("memory.max", "cpu.max", "pids.max")]
    assert limits == [f"{300 << 20}\n", "150000 100000\n", "40\n"]

    # Only the janitor stays root, to remove the cgroups.
    (janitor,) = server.processes("warmcell-janito")
    for pid in {server.pid, *server.processes()} - {janitor}:
        assert 0 not in host_ids(pid), read_proc(pid, "status")

    assert not roots_scope.is_as_new()
    assert server.stop(signal.SIGKILL) == -signal.SIGKILL
    assert roots_scope.is_as_new() and roots_scope.read("cgroup.procs") == []
