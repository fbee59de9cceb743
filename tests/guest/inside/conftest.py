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
        (scope.path / "cgroup.kill").write_text("1")
        for server in scope.servers:
            print(server.log())
