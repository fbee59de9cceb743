import os
import sys

from tests.api.harness import ROOT, wait_until


def gate(name):
    """Code that waits until the test has written a file of this name."""
    return f"import os, time\nwhile not os.path.exists({name!r}): time.sleep(0.005)\n"


def wait_for_file(session, name):
    wait_until(lambda: list(session.files(glob=name)), f"the session has made {name}")


def statuses(session):
    return [each.status for each in session.history()]


def python(code, server):
    """Arguments for Popen: a user's program on the server's own machine."""
    env = {"PYTHONPATH": str(ROOT / "sdk/src"), "WARMCELL_STATE_DIR": str(server.state)}
    return {"args": [sys.executable, "-c", code], "env": os.environ | env, "text": True}
