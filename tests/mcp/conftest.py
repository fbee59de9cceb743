"""This folder has no __init__.py, which would make it a package that hides the real `mcp`."""

import uuid

import pytest

from tests.api.harness import Server, Session, finish
from tests.mcp.clients import HANDSHAKE, STATELESS, Official, Raw


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("mcp"), "--pool", 1, "--heartbeat-s", 0.1)
    try:
        yield shared.start()
        for left in shared.client.get("/v1/sessions").json()["sessions"]:
            Session(shared.client, left).delete()  # Or stopping would save each one.
    finally:
        finish(shared)


@pytest.fixture(scope="module", params=[STATELESS, HANDSHAKE])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def official(server, version):
    """The official Python client, on a session that a module's tests share."""
    with Official(server, version, f"?session={uuid.uuid4()}") as client:
        yield client


@pytest.fixture(scope="module")
def raw(server):
    """Plain HTTP, for what is the same in every version, likewise on one session."""
    return Raw(server.client, f"?session={uuid.uuid4()}")
