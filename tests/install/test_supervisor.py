"""What the server tells a service manager."""

import socket
import uuid

import pytest

from tests.api.harness import ADMIN_KEY, PATIENCE, Server, finish


@pytest.fixture
def supervised(tmp_path):
    """Launches a server, and returns it with the socket that gets its notices."""
    servers = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.settimeout(60 * PATIENCE)

        def launch(name, *flags):
            notices.bind(name.replace("@", "\0"))
            env = {"WARMCELL_TOKEN": ADMIN_KEY, "NOTIFY_SOCKET": name}
            servers.append(Server(tmp_path, "--pool", 0, *flags, env=env))
            servers[0].launch()
            return servers[0], notices

        yield launch
        finish(servers[0])


def test_it_says_when_it_is_ready_and_asks_for_time_to_pause(supervised):
    server, notices = supervised(f"@{uuid.uuid4()}", "--save-timeout-s", 1000, "--drain-s", 500)
    assert notices.recv(100) == b"READY=1"
    assert (server.state / "url").exists()

    assert server.stop() == 0
    said = dict(line.split("=") for line in notices.recv(100).decode().splitlines())
    assert said["STOPPING"] == "1"
    assert 1500 < int(said["EXTEND_TIMEOUT_USEC"]) / 1e6 < 1600


def test_a_server_that_cannot_start_is_never_ready(supervised, tmp_path_factory):
    path = tmp_path_factory.mktemp("n") / "socket"
    server, notices = supervised(str(path), "--python-env", path.parent)
    assert server.process.wait(60 * PATIENCE) == 1
    assert notices.recv(100).startswith(b"STOPPING=1\n")
