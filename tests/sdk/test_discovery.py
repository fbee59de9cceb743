"""Finding the server and the key, and keeping a found key to its own server."""

import fcntl
import os
import socket

import pytest
from warmcell import Client, ConfigurationError, ConnectionFailedError, _endpoint


@pytest.fixture
def state(server, proxy, tmp_path, monkeypatch):
    """Makes a state folder whose server is `proxy`."""
    monkeypatch.setattr(_endpoint, "SYSTEM_STATE", tmp_path / "system")

    def make(name="no-state"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "url").write_text(f"{proxy.url}\n")
        (tmp_path / name / "admin-key").write_text(f"{server.key}\n")
        make.lock = os.open(tmp_path / name, os.O_RDONLY)
        fcntl.flock(make.lock, fcntl.LOCK_EX)
        return tmp_path / name

    yield make
    os.close(make.lock)


def test_the_environment_names_the_server(server, monkeypatch):
    monkeypatch.setenv("WARMCELL_URL", f"{server.url}/")
    monkeypatch.setenv("WARMCELL_TOKEN", f"{server.key}\r\n")
    assert Client().server_info().version and server.key not in repr(Client())


@pytest.mark.parametrize("folder", ["xdg/warmcell", "home/.local/state/warmcell", "system"])
def test_a_running_server_is_found_in_each_usual_folder(state, folder, tmp_path, monkeypatch):
    monkeypatch.delenv("WARMCELL_STATE_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with pytest.raises(ConfigurationError, match=rf"no running server in .*{folder}.*\./run"):
        Client()
    state(folder)
    assert Client().server_info().version


def test_a_found_key_goes_to_no_other_url(state, server, proxy, monkeypatch):
    state()
    assert Client(proxy.url).server_info().version
    with pytest.raises(ConfigurationError, match="no key for"):
        Client(server.url)
    monkeypatch.setenv("WARMCELL_URL", server.url)
    with pytest.raises(ConfigurationError, match="no key for"):
        Client()


@pytest.mark.parametrize("killed", [False, True])
def test_a_found_key_is_not_sent_once_its_server_has_stopped(state, proxy, killed):
    folder = state()
    client = Client(retry_for_s=0)
    client.server_info()
    if killed:
        fcntl.flock(state.lock, fcntl.LOCK_UN)
    else:
        (folder / "url").unlink()
    with pytest.raises(ConfigurationError, match="no running server"):
        Client()
    with pytest.raises(ConnectionFailedError, match="stopped"):
        client.server_info()
    assert len(proxy.requests) == 1


def test_only_a_distant_server_is_reached_through_a_proxy(server, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    monkeypatch.setenv("WARMCELL_STATE_DIR", str(server.state))
    assert Client().server_info().version and Client(server.url, server.key).server_info().version
    assert proxy.requests == []

    monkeypatch.setattr(_endpoint.Endpoint, "is_local", False)
    proxy.plan(b"/v1/info", answer=b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
    Client(server.url, "given").server_info()
    assert len(proxy.requests) == 1


def test_what_is_missing_is_named(state):
    (state() / "admin-key").unlink()
    with pytest.raises(ConfigurationError, match="admin-key cannot be read; set WARMCELL_TOKEN"):
        Client()
    with pytest.raises(ConfigurationError, match="not a server's URL"):
        Client("localhost", "key")
    with pytest.raises(ConfigurationError, match="line break"):
        Client(token="one\ntwo")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ConnectionFailedError, match=f"cannot reach {url}"):
            Client(url, "key").server_info()
