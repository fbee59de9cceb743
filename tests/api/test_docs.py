"""The manual says what the product does."""

import os
import re
import shlex
import subprocess

from .harness import BINARY, ROOT


def test_the_readmes_curl_lines_run_the_main_job(new_server, tmp_path):
    server = new_server(env={}).start()
    (script,) = re.findall(r"```bash\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    command = shlex.join(map(str, [BINARY, "--state-dir", server.state]))
    (tmp_path / "run").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (tmp_path / "run").chmod(0o755)

    shell = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script.replace("http://127.0.0.1:8420", server.url)],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout + shell.stderr
    assert shell.stdout.count('"status":"ok"') == 2
    assert re.search(r"north +8", shell.stdout)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_manual_lists_the_flags_as_help_does():
    usage = subprocess.run([BINARY, "--help"], capture_output=True, text=True, check=True).stdout
    flags = usage[usage.index("Settings:") :]
    assert f"```text\n{flags}```" in (ROOT / "docs/configuration.md").read_text()


def test_the_manual_lists_every_error_code_under_its_status():
    table = re.findall(r'= \{ (\d+), "(\w+)" \}', (ROOT / "server/http/reply.c").read_text())
    rows = re.findall(r"^\| (\d{3}) \| (.*)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    listed = {(status, code) for status, row in rows for code in re.findall(r"`([a-z_]+)`", row)}
    assert table and listed == set(table)
