"""A real JupyterLab, in Chromium, with warmcell as its gateway."""

import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.harness import ADMIN_KEY, PATIENCE, wait_until
from tests.browser.harness import launch_chromium

WAIT_MS = 60_000 * PATIENCE
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "completer-extension/manager": {"providerTimeout": WAIT_MS},
}
CELLS = [
    "import pandas as pd\nsales = pd.DataFrame({'region': ['nord', 'sør'], 'sum': [3, 4]})\nsales",
    "sales.plot.bar();",
    "print('Hei,', input('Name? '))",
    "import time\nprint('sleep' + 'ing')\ntime.sleep(3600)",
    "ran_after_the_interrupt = True",
    "",
]


def write_notebook(path):
    empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [empty | {"id": f"c{i}", "source": code} for i, code in enumerate(CELLS)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    path.write_text(json.dumps(notebook))


@pytest.fixture
def lab_url(server, tmp_path):
    write_notebook(tmp_path / "sales.ipynb")
    for name, values in SETTINGS.items():
        path = tmp_path / f".jupyter/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    command = [
        *(sys.executable, "-m", "jupyterlab", "--allow-root", "--no-browser"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", f"--gateway-url={server.url}"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    env = {"HOME": str(tmp_path), "JUPYTER_TOKEN": "lab", "JUPYTER_GATEWAY_AUTH_TOKEN": ADMIN_KEY}
    log = tmp_path / ".log"

    def announcement():
        assert lab.poll() is None, log.read_text()
        return re.search(r"http://127.0.0.1:[1-9]\d*/lab", log.read_text())

    with log.open("w") as out, subprocess.Popen(command, env=env, cwd=tmp_path, stderr=out) as lab:
        try:
            yield wait_until(announcement, "JupyterLab is ready", 90)[0]
        finally:
            lab.kill()


@pytest.fixture
def page(lab_url):
    with sync_playwright() as playwright, launch_chromium(playwright) as chromium:
        page = chromium.new_page(viewport={"width": 1200, "height": 1600})
        page.set_default_timeout(WAIT_MS)
        page.goto(f"{lab_url}/tree/sales.ipynb?token=lab")
        yield page


def shows(place, text):
    expect(place).to_contain_text(text, timeout=WAIT_MS)


def do(page, command):
    page.evaluate("command => void jupyterapp.commands.execute(command)", command)


@pytest.mark.timeout(300 * PATIENCE)
def test_a_notebook(server, page):
    cells = page.locator(".jp-Notebook .jp-CodeCell")
    output = [cells.nth(i).locator(".jp-OutputArea") for i in range(len(CELLS))]
    status_bar = page.locator("#jp-main-statusbar")
    shows(status_bar, "Python 3 (warmcell) | Idle")
    kernel = page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.id")

    do(page, "notebook:run-all-cells")
    shows(output[0].locator("table"), "sør")
    output[1].locator("img[src^='data:image/png']").wait_for()
    page.locator(".jp-Stdin-input").fill("Åse")
    page.keyboard.press("Enter")
    expect(output[2]).to_have_text("Name? Åse Hei, Åse", use_inner_text=True, timeout=WAIT_MS)

    shows(output[3], "sleeping")
    shows(status_bar, "Busy")
    do(page, "notebook:interrupt-kernel")
    shows(output[3], "The cell was interrupted on request. The variables are kept.")
    shows(status_bar, "Idle")

    editor = cells.last.locator(".cm-content")
    editor.click()
    page.keyboard.type("'ran_after_the_interrupt' in dir(), sales.re")
    page.keyboard.press("Tab")
    shows(page.locator(".jp-Completer:visible"), "reset_index")
    page.locator(".jp-Completer-item[data-value=region]").click()
    shows(editor, "sales.region")
    page.keyboard.press("Shift+Tab")
    shows(page.locator(".jp-Tooltip"), "Series")
    page.keyboard.press("Escape")
    do(page, "notebook:run-cell")
    shows(output[-1], "(False,")

    do(page, "notebook:restart-kernel")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    page.locator(".jp-Dialog").wait_for(state="detached")
    wait_until(lambda: f"{kernel}/restart 200" in server.log(), "the kernel has restarted")
    do(page, "notebook:run-cell")
    shows(output[-1], "NameError: name 'sales' is not defined")
    shows(cells.last.locator(".jp-InputPrompt"), "[1]")

    do(page, "notebook:shutdown-kernel")
    shows(status_bar, "No Kernel")
    wait_until(lambda: server.client.get(f"/api/kernels/{kernel}").is_error, "it has gone")
