"""Starting and stopping the server, and what it says when it cannot start."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import venv
from contextlib import closing
from pathlib import Path

import pytest

from .containment import FIRST_PROCESS
from .harness import (
    BINARY,
    ISOLATION,
    LAUNCH_PREFIX,
    PATIENCE,
    kill_and_wait,
    read_proc,
    wait_until,
    wait_until_gone,
)
from .running_cells import start_cell


def refusal(server, status=1):
    """What a server that must not start has to say."""
    server.launch()
    assert server.process.wait(60 * PATIENCE) == status, server.log()
    assert "ready at" not in server.log()
    return server.log()


def in_own_namespaces(script):
    """A launch prefix: runs `script` in new user and mount namespaces, then becomes a user."""
    as_user = 'exec unshare --map-user=1000 --map-group=1000 --keep-caps "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", f"{script} && {as_user}", "sh"]
    trial = subprocess.run([*prefix, "true"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        pytest.skip(f"this host does not let a test set up namespaces: {trial.stderr}")
    return [*LAUNCH_PREFIX, *prefix]


def top_cgroups(server):
    """The folders that the server made for itself, one in each hierarchy."""
    found = set()
    for line in read_proc(server.processes(FIRST_PROCESS)[0], "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        top, inside, _ = path.rpartition("/sandboxes/")
        if inside:
            found.add(Path("/sys/fs/cgroup", controllers, top.lstrip("/")))
    return found


def test_a_port_that_is_taken_is_named(new_server):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        message = refusal(new_server("--listen", address))
    assert address in message
    assert "--listen" in message


def test_without_user_namespaces_it_says_how_to_allow_them(new_server):
    # The one that is allowed is used up by becoming a user.
    prefix = in_own_namespaces("echo 1 > /proc/sys/user/max_user_namespaces")
    message = refusal(new_server(prefix=prefix))
    assert "need user namespaces" in message
    assert "sysctl" in message or "AppArmor" in message


def test_without_a_cgroup_it_says_how_to_get_one(new_server):
    prefix = in_own_namespaces("mount -t tmpfs none /sys/fs/cgroup")
    message = refusal(new_server(prefix=prefix))
    assert "cgroup" in message
    assert any(remedy in message for remedy in ("Delegate=yes", "as root", "Mount cgroup2"))


def test_a_second_server_on_a_state_folder_leaves_the_first_alone(server, session, new_server):
    session.ok("x = 1")
    assert "another warmcell server" in refusal(new_server("--state-dir", server.state))
    assert session.ok("x")["result"] == "1"


def test_somebody_elses_folder_is_left_untouched(new_server):
    server = new_server()
    server.state.mkdir()
    (server.state / "thesis.txt").write_text("years of work")
    before = server.state.stat()
    assert "--state-dir" in refusal(server)
    after = server.state.stat()
    assert (after.st_uid, after.st_mode) == (before.st_uid, before.st_mode)
    assert os.listdir(server.state) == ["thesis.txt"]


def test_a_state_folder_of_a_newer_version_is_refused_and_keeps_its_files(new_server):
    server = new_server("--pool", 0).start()
    server.session().upload("a", b"text")
    assert server.stop() == 0
    with closing(sqlite3.connect(server.state / "warmcell.db")) as database:
        database.execute("PRAGMA user_version = 999")
    assert "newer version" in refusal(server)
    assert [path.read_text() for path in server.state.glob("sessions/*/home/a")] == ["text"]


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        (["--colour", "red"], 2, "colour"),
        (["--pool"], 2, "pool"),
        (["--pool", "many"], 2, "many"),
        (["--pool", "-1"], 2, "pool"),
        (["--memory-mb", "900", "--max-memory-mb", "800"], 2, "max_memory_mb"),
        (["--config", "/nonexistent/config"], 2, "/nonexistent/config"),
        (["stray"], 2, 'serve does not take "stray"'),
        (["--listen", "8420"], 1, "--listen"),
        (["--listen", "127.0.0.1:65536"], 1, "--listen"),
        (["--public-url", "cells.invalid"], 1, "--public-url"),
        (["--user", "no-such-user"], 1, "no-such-user"),
        (["--state-dir", "/dev/null/state"], 1, "--state-dir"),
        (["--python-env", "/nonexistent/env"], 1, "/nonexistent/env"),
    ],
    ids=str,
)
def test_a_bad_flag_is_named(new_server, flags, status, named):
    assert named in refusal(new_server(*flags), status)


def test_a_python_environment_without_the_libraries_is_explained(new_server, tmp_path):
    empty = tmp_path / "env"
    venv.create(empty, symlinks=True)
    message = refusal(new_server("--python-env", empty))
    assert "Python environment" in message
    assert "./run build" in message


def test_a_shim_that_cannot_be_preloaded_is_explained(new_server, tmp_path):
    for name in ("warmcell", "warmcell-sandbox", "warmcell-kernel.zip"):
        shutil.copy(BINARY.with_name(name), tmp_path)
    (tmp_path / "warmcell-kernel.so").touch()
    tmp_path.chmod(0o755)
    server = new_server()
    server.command[server.command.index(BINARY)] = tmp_path / "warmcell"
    assert "Python started without warmcell-kernel.so" in refusal(server)


def test_help_lists_every_limit_that_info_reports(server):
    text = subprocess.run([BINARY, "--help"], capture_output=True, text=True, check=True).stdout
    for name in server.client.get("/v1/info").json()["limits"]:
        assert f"--{name.replace('_', '-')} " in text


def test_without_a_token_the_first_start_makes_a_private_key_and_keeps_it(new_server):
    server = new_server("--pool", 0, env={}).start()
    file = server.state / "admin-key"
    key = file.read_text().strip()
    assert len(key) >= 32
    assert file.stat().st_mode & 0o077 == 0
    assert str(file) in server.log()
    assert key not in server.log()
    assert server.stop() == 0
    server.start()
    assert server.client_for(key).get("/v1/info").status_code == 200
    assert server.client_for(None).get("/v1/info").status_code == 401


@pytest.mark.parametrize(
    "ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name
)
def test_however_the_server_ends_it_leaves_no_process_or_cgroup(new_server, ending):
    server = new_server("--pool", 1, "--drain-s", 0).start()
    session = server.session()
    session.ok("import os\nos.system('setsid sleep 600 &')")
    running = start_cell(session, "print('so far')\nready()\nsum(iter(int, 1))")
    wait_until(lambda: ISOLATION == "gvisor" or server.processes("sleep"), "the job runs")
    processes, cgroups = server.processes(), top_cgroups(server)
    assert cgroups
    assert all(cgroup.exists() for cgroup in cgroups)

    server.process.send_signal(ending)
    status = server.process.wait(60 * PATIENCE)
    wait_until_gone(processes)
    assert [cgroup for cgroup in cgroups if cgroup.exists()] == []
    if ending != signal.SIGKILL:
        reply = running.result()
        assert (status, reply["status"], reply["kernel_state"]) == (0, "interrupted", "rolled_back")
        assert "server is stopping" in reply["error"]["message"]


def test_a_killed_template_is_replaced_while_live_sessions_go_on(new_server):
    server = new_server("--pool", 0).start()
    live = server.session()
    live.ok("x = 1")
    (template,) = server.processes("warmcell-templ")
    kill_and_wait(template)

    assert live.ok("x")["result"] == "1"
    assert server.session().ok("import pandas\npandas.Series([1, 2]).size")["result"] == "2"
    assert len(server.processes("warmcell-templ")) == 1
    assert "status 3" in live.run("import os\nos._exit(3)")["error"]["message"]
    assert live.ok("x")["result"] == "1"
    assert live.client.post(f"{live.path}/restart").status_code == 200
    assert live.ok("'x' in dir()")["result"] == "False"


def test_a_tenants_key_does_not_become_the_admin_key(new_server):
    server = new_server("--pool", 0).start()
    key = server.client.post("/v1/keys", json={"tenant": "acme"}).json()["key"]
    assert server.stop() == 0
    server.env = {"WARMCELL_TOKEN": key}
    server.launch()
    assert server.process.wait(60) != 0
    assert 'a key of the tenant "acme"' in server.log()
