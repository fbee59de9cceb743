"""The commands of docs/operations.md work."""

import os
import re
import subprocess

from tests.api.harness import BINARY

from .support import MANUAL, METRICS_TOKEN


def test_its_commands(server, tmp_path):
    server.session()
    script = "".join(re.findall(r"```bash\n(.*?)```", MANUAL, re.DOTALL))
    script = script.replace("http://127.0.0.1:8420", server.url)
    script = f'warmcell() {{ "{BINARY}" --state-dir "{server.state}" "$@"; }}\n{script}'
    shell = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1", "WARMCELL_METRICS_TOKEN": METRICS_TOKEN},
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stderr
    assert 'warmcell_sessions{state="idle"} 1' in shell.stdout
    assert "the server is draining" in shell.stdout
    assert "restored. Sessions: 1." in shell.stderr
    subprocess.run(["tar", "--list", "--file", tmp_path / "monday.tar", "warmcell.db"], check=True)
