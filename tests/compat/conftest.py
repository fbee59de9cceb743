"""One server for all of E2B's tests, and sandboxes on it from the unmodified SDKs."""

import os

import pytest
from e2b_code_interpreter import AsyncSandbox, Sandbox

from tests.api.harness import ADMIN_KEY, Server, Session, finish
from tests.compat.e2b_clients import LONG, environment, plain_client, traffic_headers
from tests.compat.e2b_files import new_folder


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The SDKs find it through the environment. `server.client` is the same tenant's."""
    shared = Server(tmp_path_factory.mktemp("e2b"), "--pool", 1, "--heartbeat-s", 0.2)
    try:
        shared.start()
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("E2B_")]:
                patch.delenv(name)
            for name, value in environment(shared, ADMIN_KEY).items():
                patch.setenv(name, value)
            yield shared
        for left in shared.client.get("/v1/sessions").json()["sessions"]:
            Session(shared.client, left).delete()  # Or stopping would save each one.
    finally:
        finish(shared)


@pytest.fixture
def new_sandbox(server):
    """Takes the arguments of Sandbox.create, and kills what it made after the test."""
    made = []

    def make(*arguments, **options):
        made.append(Sandbox.create(*arguments, **options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()


@pytest.fixture
def sandbox(new_sandbox):
    return new_sandbox()


@pytest.fixture(scope="module")
def shared(server):
    """A sandbox for those of a module's tests that do it no harm."""
    with Sandbox.create(timeout=LONG) as sandbox:
        yield sandbox


@pytest.fixture
def folder(shared):
    """A new one in the shared sandbox."""
    return new_folder(shared)


@pytest.fixture
async def async_shared(shared):
    """The same sandbox through the async SDK, for a test that is marked `anyio`."""
    return await AsyncSandbox.connect(shared.sandbox_id)


@pytest.fixture
async def async_sandbox(server):
    async with await AsyncSandbox.create() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def traffic(server, shared):
    """Plain HTTP into the shared sandbox, for what no SDK would send."""
    with plain_client(server, traffic_headers(shared)) as client:
        yield client
