import pytest

from tests.api.conftest import new_server  # noqa: F401
from tests.api.containment import serving
from tests.api.harness import ADMIN_KEY

from .support import METRICS_TOKEN, MOST_SESSIONS, reserved_port


@pytest.fixture(scope="session")
def operated(tmp_path_factory):
    """As in production: its public URL is that of a proxy, which test_tls.py starts."""
    env = {"WARMCELL_TOKEN": ADMIN_KEY, "WARMCELL_METRICS_TOKEN": METRICS_TOKEN}
    with reserved_port() as port:
        url = f"https://127.0.0.1:{port}"
        flags = ("--max-sessions", MOST_SESSIONS, "--pool", 1, "--public-url", url)
        with serving(tmp_path_factory, *flags, env=env) as own:
            own.public_url, own.public_port = url, port
            yield own


@pytest.fixture
def server(operated):
    """Shared by this folder's tests. The admin's sessions are deleted after each."""
    yield operated
    (operated.state / "draining").unlink(missing_ok=True)
    for left in operated.client.get("/v1/sessions").json()["sessions"]:
        operated.client.delete(f"/v1/sessions/{left['id']}")
