"""Hosts on which isolation needs care, and what sessions share because they share a user."""

import os
import subprocess

import pytest

from .containment import message_of, value_of

UNUSED_ID = 65519


def start_failure(server):
    server.launch()
    assert server.process.wait(60) == 1
    return server.log()


def after_mounting(arguments):
    """A command prefix that first changes a mount, in a mount namespace of its own."""
    prefix = ["unshare", "--mount", "sh", "-c", f'mount {arguments} && exec "$@"', "sh"]
    if os.geteuid() != 0 or subprocess.run([*prefix, "true"], check=False).returncode != 0:
        pytest.skip("only root can make this mount")
    return prefix


def test_a_state_folder_within_the_python_environment_is_refused(new_server):
    server = new_server()
    (server.state.parent / "pyvenv.cfg").touch()
    server.command += ["--python-env", server.state.parent]
    assert "state folder" in start_failure(server)


def test_a_state_folder_within_usr_is_refused(new_server):
    prefix = after_mounting("-t tmpfs scratch /usr/src")
    server = new_server("--state-dir", "/usr/src/state", prefix=prefix)
    assert "state folder" in start_failure(server)


def test_sessions_start_where_proc_is_mounted_noatime(new_server):
    server = new_server("--pool", 0, prefix=after_mounting("-o remount,bind,noatime /proc"))
    assert value_of(server.start().session(), "open('/proc/1/comm').read()") == "warmcell-init\n"


def test_a_cell_that_hoards_descriptors_in_flight_stops_no_sandbox_from_starting(new_server):
    if os.geteuid() != 0:
        pytest.skip("the hoard would count against this user's other programs")
    server = new_server("--pool", 0)
    server.state.mkdir(0o700)
    os.chown(server.state, UNUSED_ID, UNUSED_ID)
    hoarder, neighbour = server.start().session(), server.session()
    reply = hoarder.run("""
import socket
near, far = socket.socketpair()
for _ in range(40): socket.send_fds(near, [b'x'], [0] * 250)""")
    assert "Too many references" in message_of(reply, "error")

    server.session().ok("pass")
    message_of(neighbour.run("import os; os._exit(1)"), "crashed")
    neighbour.ok("pass")
