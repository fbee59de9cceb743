"""A default template under gVisor has no process that could be watched, so it is tried instead."""

import pytest

from tests.api.containment import refusal
from tests.api.harness import RUNSC, wait_until

CONFIG = """
[template default]
isolation = gvisor
pool = 0
data.prices = prices
warm_up = warm.py
"""


@pytest.mark.skipif(RUNSC is None, reason="needs runsc, which ./run test fetches")
@pytest.mark.timeout(600)
def test_a_server_is_not_ready_while_its_gvisor_sandboxes_do_not_start(new_server, tmp_path):
    needed = tmp_path / "prices/today"
    needed.mkdir(parents=True)
    needed.parent.chmod(0o755)
    (tmp_path / "warm.py").write_text("import os; os.stat('/data/prices/today')")
    (tmp_path / "config").write_text(CONFIG)
    server = new_server("--config", tmp_path / "config", "--runsc", RUNSC).start()

    def readiness():
        return server.client.get("/readyz")

    assert readiness().status_code == 200
    needed.rmdir()
    assert "today" in refusal(server.client.post("/v1/sessions"), 503, "unavailable")
    wait_until(lambda: readiness().is_error, "the server is not ready", 200)
    assert "sandboxes do not start" in refusal(readiness(), 503, "unavailable")
    assert "template default does not start" in server.log()

    needed.mkdir()
    wait_until(lambda: readiness().is_success, "the server is ready again", 200)
