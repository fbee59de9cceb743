import pytest

from tests.api.containment import serving

from .support import MOST_SESSIONS


@pytest.fixture(scope="session")
def operated(tmp_path_factory):
    with serving(tmp_path_factory, "--max-sessions", MOST_SESSIONS) as own:
        yield own


@pytest.fixture
def server(operated):
    """Shared by this folder's tests. The admin's sessions are deleted after each."""
    yield operated
    for left in operated.client.get("/v1/sessions").json()["sessions"]:
        operated.client.delete(f"/v1/sessions/{left['id']}")
