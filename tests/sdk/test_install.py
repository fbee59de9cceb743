"""The package works outside the checkout, and its page is true."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import warmcell

from tests.api.harness import ROOT

from .support import python

PIP_ENV = dict(os.environ)  # With any proxy settings, which the tests' own environment drops.
SALES = "region,amount\nnorth,3\nsouth,4\nnorth,5\n"
MAIN_JOB = """
import sys, warmcell
assert warmcell.__file__.startswith(sys.prefix)
with warmcell.Client().session() as s:
    s.upload("sales.csv")
    s.run("import pandas as pd; df = pd.read_csv('sales.csv')").raise_for_status()
    run = s.run("totals = df.groupby('region').sum(); totals.to_csv('totals.csv'); totals.plot()")
    run.images[0].save("chart.png")
    s.download("totals.csv")
"""
SCRIPTED_MODEL = """
from types import SimpleNamespace
def create(messages, tools, **_):
    if len(messages) > 1:
        return SimpleNamespace(content=messages[-1]["content"][0]["content"])
    use = {"type": "tool_use", "id": "1", "name": tools[0]["name"], "input": {"code": "6 * 7"}}
    return SimpleNamespace(content=[use])
with Client().session() as s:
    print(ask(SimpleNamespace(messages=SimpleNamespace(create=create)), "m", s, "?").content)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def pip(*arguments):
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, env=PIP_ENV)


def test_it_installs_from_a_wheel_and_from_git_and_runs_the_main_job(server, tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "sdk", repository / "sdk", ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step)

    def install_and_run(requirement, folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        pip("--python", folder / "bin/python", "install", "--no-compile", requirement)
        (folder / "sales.csv").write_text(SALES)
        env = {"WARMCELL_STATE_DIR": str(server.state)}
        run(folder / "bin/python", "-c", MAIN_JOB, cwd=folder, env=env)
        assert (folder / "totals.csv").read_text() == "region,amount\nnorth,8\nsouth,4\n"
        assert (folder / "chart.png").read_bytes().startswith(b"\x89PNG")

    with ThreadPoolExecutor() as pool:
        url = f"git+{repository.as_uri()}#subdirectory=sdk"
        from_git = pool.submit(install_and_run, url, tmp_path / "from-git")
        pip("wheel", "--no-deps", ROOT / "sdk")
        (wheel,) = tmp_path.glob("warmcell-*.whl")
        install_and_run(wheel, tmp_path / "from-wheel")
        from_git.result()
    with zipfile.ZipFile(wheel) as archive:
        assert "warmcell/py.typed" in archive.namelist()


def test_the_pages_examples_print_what_it_shows(server):
    script = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.S))
    Path("sales.csv").write_text(SALES)
    done = subprocess.run(**python(script + SCRIPTED_MODEL, server), capture_output=True)
    assert done.returncode == 0, done.stderr
    shown = re.findall(r"^ *#> (.*)$", script, re.MULTILINE)
    assert done.stdout.splitlines() == [*shown, "[{'type': 'text', 'text': '42'}]"]
    assert Path("chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_page_names_every_method_and_error():
    page = (ROOT / "docs/sdk.md").read_text()
    kinds = (warmcell.Client, warmcell.Session, warmcell.Job, warmcell.Tools)
    names = {name for kind in kinds for name in dir(kind) if not name.startswith("_")}
    names |= {name for name in warmcell.__all__ if name.endswith("Error")}
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []


def test_every_install_line_follows_a_virtual_environment():
    for name in ("docs/sdk.md", "docs/cli.md", "examples/data_agent.py"):
        before, _ = re.split(r"(?m)^pipx? install", (ROOT / name).read_text(), maxsplit=1)
        assert before.endswith("\npython3 -m venv .venv && . .venv/bin/activate\n"), name
