"""The manual's example works with the manual's settings."""

import os
import re
import subprocess
import sys
from importlib.metadata import version

from tests.api.harness import ADMIN_KEY, ROOT

MANUAL = (ROOT / "docs/compatibility.md").read_text()


def test_the_example_prints_what_it_shows(server):
    settings = dict(re.findall(r"^export (E2B_\w+)=(.*)$", MANUAL, re.MULTILINE))
    ours = {"http://127.0.0.1:8420": server.url, "KEY": ADMIN_KEY}
    env = {name: value for name, value in os.environ.items() if not name.startswith("E2B_")}
    env |= {name: ours[value] for name, value in settings.items()} | {"E2B_DOMAIN": "localhost"}
    example = re.search(r"```python\n(from e2b.*?)```", MANUAL, re.DOTALL)[1]

    printed = subprocess.check_output([sys.executable, "-c", example], env=env, text=True)
    assert printed == example.rpartition("# ")[2]


def test_it_names_the_versions_that_are_tested():
    assert f"{version('e2b')} and {version('e2b-code-interpreter')}, in the tests" in MANUAL
