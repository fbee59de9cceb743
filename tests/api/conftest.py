import pytest

from .containment import Bystander, serving
from .harness import Server, finish


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings, for all the tests that do it no harm."""
    shared = Server(tmp_path_factory.mktemp("shared"))
    try:
        yield shared.start()
    finally:
        finish(shared)


@pytest.fixture(scope="module")
def bystander(request, tmp_path_factory):
    """A server for one module, with its SERVER_FLAGS, and a session that must come to no harm."""
    with serving(tmp_path_factory, *getattr(request.module, "SERVER_FLAGS", ())) as own:
        yield Bystander(own)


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


@pytest.fixture
def new_session(server):
    """Creates sessions on the shared server, and deletes them afterwards."""
    made = []

    def make(**settings):
        made.append(server.session(**settings))
        return made[-1]

    yield make
    for session in made:
        session.delete()


@pytest.fixture
def session(new_session):
    return new_session()
