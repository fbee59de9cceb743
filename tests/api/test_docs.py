"""The manual says what the product does."""

import os
import re
import shlex
import subprocess

from .harness import BINARY, ROOT

GUIDE = (ROOT / "docs/api.md").read_text()


def examples_in(text):
    return re.findall(r"```bash\n(.*?)```", text, re.DOTALL)


def run_examples(script, server, folder):
    """Returns what the script prints, with ./run and the default address leading to `server`."""
    command = shlex.join(map(str, [BINARY, "--state-dir", server.state]))
    (folder / "run").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "run").chmod(0o755)
    assert "http://127.0.0.1:8420" in script

    shell = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script.replace("http://127.0.0.1:8420", server.url)],
        cwd=folder,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout + shell.stderr
    return shell.stdout


def test_the_readmes_curl_lines_run_the_main_job(new_server, tmp_path):
    (script,) = examples_in((ROOT / "README.md").read_text())
    server = new_server(env={}).start()
    printed = run_examples(script, server, tmp_path)
    assert printed.count('"status":"ok"') == 2
    assert re.search(r"north +8", printed)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")

    # The link that the server prints signs a browser in with this key.
    notebook = server.client_for((server.state / "admin-key").read_text().strip())
    assert len(notebook.get("/v1/sessions").json()["sessions"]) == 1


def test_the_guides_examples_print_what_it_shows(new_server, tmp_path):
    script = "".join(examples_in(GUIDE))
    shown = re.findall(r"^#> (.*)$", script, re.MULTILINE)
    printed = run_examples(script, new_server("--pool", 1, env={}).start(), tmp_path)
    assert shown and printed.splitlines() == shown


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*/README.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == sorted(ROOT.glob("docs/*.md"))


def test_the_manual_lists_the_flags_as_help_does():
    usage = subprocess.run([BINARY, "--help"], capture_output=True, text=True, check=True).stdout
    flags = usage[usage.index("Settings:") :]
    assert f"```text\n{flags}```" in (ROOT / "docs/configuration.md").read_text()


def test_the_manual_lists_every_error_code_under_its_status():
    source = (ROOT / "base/error.c").read_text() + (ROOT / "server/http/reply.c").read_text()
    table = re.findall(r'(?:= \{|\(request,) (\d+), "(\w+)"', source)
    rows = re.findall(r"^\| (\d{3}) \| (.*)$", GUIDE, re.MULTILINE)
    listed = {(status, code) for status, row in rows for code in re.findall(r"`([a-z_]+)`", row)}
    assert table and listed == set(table)
