"""Servers and sessions for tests. A server takes seconds to start, so most tests share one."""

from contextlib import contextmanager

import pytest

from tests.gvisor_differences import can_share

from .containment import Bystander, serving
from .harness import ISOLATION, Server, Session, finish

CLEAR = "%reset -f\n%cd -q ~\n__import__('os').listdir()"


def pytest_addoption(parser):
    parser.addoption(
        "--one-server",
        action="store_true",
        help="ignore SERVER_FLAGS and give every module the same server, for slow machines",
    )


@pytest.fixture(scope="session")
def shared_server(request, tmp_path_factory):
    if request.config.getoption("one_server"):
        with serving(tmp_path_factory) as only:
            yield only
        return
    shared = Server(tmp_path_factory.mktemp("shared"))
    try:
        yield shared.start()
    finally:
        finish(shared)


@pytest.fixture(scope="module")
def module_server(request, tmp_path_factory):
    if request.config.getoption("one_server"):
        only = request.getfixturevalue("shared_server")
        for left in only.client.get("/v1/sessions").json()["sessions"]:
            Session(only.client, left).delete()
        yield only
        return
    with serving(tmp_path_factory, *getattr(request.module, "SERVER_FLAGS", ())) as own:
        yield own


@pytest.fixture(scope="module")
def server(request):
    """One with default settings, for all the tests that do it no harm.

    A module that sets SERVER_FLAGS, even to nothing, gets a server of its own, with no pool.
    """
    own = hasattr(request.module, "SERVER_FLAGS")
    return request.getfixturevalue("module_server" if own else "shared_server")


@pytest.fixture(scope="module")
def bystander(module_server):
    """A session that must come to no harm, on the module's own server."""
    return Bystander(module_server)


@pytest.fixture
def no_trace(bystander):
    """After the test, checks the bystander and that the server holds no more than it did."""
    yield
    bystander.assert_no_trace()


@pytest.fixture
def new_server(tmp_path_factory):
    """Makes servers of a test's own: new_server("--pool", 0).start()."""
    made = []

    def make(*flags, **options):
        made.append(Server(tmp_path_factory.mktemp("server"), *flags, **options))
        return made[-1]

    yield make
    for own in made:
        finish(own)


@contextmanager
def session_maker(server):
    made = []

    def make(**settings):
        made.append(server.session(**settings))
        return made[-1]

    yield make
    for session in made:
        session.delete()


@pytest.fixture
def new_session(server):
    """Creates sessions, and deletes them after the test."""
    with session_maker(server) as make:
        yield make


@pytest.fixture(scope="module")
def new_module_session(server):
    """The same, for sessions that a module's tests share."""
    with session_maker(server) as make:
        yield make


@pytest.fixture(scope="module")
def used_sessions(server):
    left = []
    yield left
    for session in left:
        session.delete()


def could_clear(session):
    listing = session.client.get(f"{session.path}/files")
    if listing.status_code != 200:
        return False
    for entry in listing.json()["entries"]:
        session.client.delete(session.file_url(entry["path"]), params={"recursive": "true"})
    return session.run(CLEAR)["result"] == "[]"


@pytest.fixture
def session(request, server, new_session, used_sessions):
    """A new one. But under gVisor, where that takes seconds, some tests get a used one."""
    if ISOLATION != "gvisor" or not can_share(request.node.nodeid):
        yield new_session()
        return
    session = used_sessions.pop() if used_sessions else server.session()
    yield session
    if could_clear(session):
        used_sessions.append(session)
    else:
        session.delete()
