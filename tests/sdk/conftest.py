"""One server for all of these tests, and clients that can find no other."""

import os

import pytest
from warmcell import Client

from tests.api.harness import Server, finish

from .proxy import Proxy
from .wcell import Wcell


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """It makes its own admin key, as one that a developer starts does."""
    shared = Server(tmp_path_factory.mktemp("sdk"), env={})
    try:
        shared.start()
        shared.key = (shared.state / "admin-key").read_text().strip()
        yield shared
    finally:
        finish(shared)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name in ("WARMCELL_URL", "WARMCELL_TOKEN") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WARMCELL_STATE_DIR", str(tmp_path / "no-state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url, server.key) as made:
        yield made


@pytest.fixture
def session(client):
    with client.session() as made:
        yield made


@pytest.fixture(scope="module")
def shared(client):
    """A session for the tests of a module that can live with one another's leavings."""
    with client.session() as made:
        yield made


@pytest.fixture
def wcell(server):
    return Wcell(server.state)


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as made:
        yield made


@pytest.fixture
def proxied(server, proxy):
    """A client whose connections go through `proxy`."""
    with Client(proxy.url, server.key) as made:
        yield made
