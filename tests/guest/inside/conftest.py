import pytest

from .scope import CGROUPS, Scope


@pytest.fixture
def new_scope():
    made = []

    def make(parent=CGROUPS):
        made.append(Scope(parent))
        return made[-1]

    yield make
    for scope in made:
        scope.close()


@pytest.fixture(scope="session")
def roots_scope():
    scope = Scope(CGROUPS)
    scope.server(0)
    yield scope
    scope.close()


@pytest.fixture
def server(roots_scope):
    """Started by root, and again only if a test has stopped it."""
    (shared,) = roots_scope.servers
    if shared.process is None or shared.process.poll() is not None:
        shared.start()
    return shared
