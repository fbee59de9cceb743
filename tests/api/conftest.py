import subprocess

import pytest

from .harness import Server


def finish(server):
    """Stops a server that still runs, which must go cleanly, and removes its state."""
    try:
        if server.process is not None and server.process.returncode is None:
            assert server.stop() == 0, server.log()[-4000:]
    finally:
        subprocess.run(["chmod", "-Rf", "u+rwX", server.state], check=False)
        subprocess.run(["rm", "-rf", server.state], check=True)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings, for all the tests that do it no harm."""
    shared = Server(tmp_path_factory.mktemp("shared"))
    try:
        yield shared.start()
    finally:
        finish(shared)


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
