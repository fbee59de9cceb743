"""The notebook page beside JupyterLab, in one headless Chromium.

Both open the same notebook, whose kernel is already running, in a new profile with an empty cache.
It is usable from the first frame in which a click would reach the first cell's editor; typing there
then proves it. A key's latency runs from its event to the end of the frame that shows it, so it
includes the wait for that frame. Keys come at a fast typist's pace, with pauses that let saves run.
"""

import json
import secrets
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from playwright.sync_api import Browser, Error, Page, sync_playwright

from tests.browser.harness import launch_chromium

from .contestant import BenchError
from .http_client import HOST, HttpClient
from .jupyter import server_argv, stock_environment
from .process import free_port, running_server
from .report import markdown_table
from .warmcell import start_warmcell

ROUNDS = 7
FEW, MANY = 5, 500
TARGET_LOAD_RATIO = 3
TARGET_KIB = 400
TARGET_TYPING_RATIO = 1
TARGET_SLOWDOWN = 1.5

TYPED = "# a comment that is typed at some speed"
KEY_INTERVAL_MS = 70
PAUSE_MS = 1200

PROBE = """(selector) => {
  const afterPaint = (then) => requestAnimationFrame(() => {
    const channel = new MessageChannel();
    channel.port1.onmessage = then;
    channel.port2.postMessage(null);
  });
  const isReachable = (editor) => {
    const { x, y } = editor.getBoundingClientRect();
    return editor.isContentEditable && editor.contains(document.elementFromPoint(x + 5, y + 5));
  };
  window.usableMs = new Promise((resolve) => afterPaint(function look() {
    const editor = document.querySelector(selector);
    if (editor && isReachable(editor)) resolve(performance.now());
    else afterPaint(look);
  }));
  window.keyMs = [];
  addEventListener("keydown", ({ key, timeStamp }) => {
    if (key.length === 1) afterPaint(() => keyMs.push(performance.now() - timeStamp));
  }, true);
  performance.setResourceTimingBufferSize(10000);
}"""

PAGE_BYTES = """() => performance.getEntries()
  .filter((entry) => entry.encodedBodySize && entry.initiatorType !== "fetch")
  .reduce((sum, entry) => sum + entry.encodedBodySize, 0)"""


@dataclass(frozen=True)
class Editor:
    name: str
    first_cell: str
    """A selector of its editor."""
    address: Callable[[int], str]
    """Of an unedited notebook with that many cells."""
    script: str = ""
    """Runs before the page's own."""


@dataclass(frozen=True)
class Visit:
    usable_ms: float
    kib: float
    key_ms: list[float]


def _notebook(cells: int) -> dict[str, Any]:
    def cell(number: int) -> dict[str, Any]:
        output = {"output_type": "stream", "name": "stdout", "text": f"step {number}: 4950\n"}
        return {
            "id": f"cell-{number}",
            "cell_type": "code",
            "metadata": {},
            "execution_count": number + 1,
            "source": f"total = sum(range(100))\nprint(f'step {number}: {{total}}')\n",
            "outputs": [output],
        }

    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "cells": [cell(number) for number in range(cells)],
    }


@contextmanager
def _start_ours() -> Iterator[Editor]:
    with start_warmcell(pool=1) as server, closing(server.new_client()) as client:

        def address(cells: int) -> str:
            server.prepare()
            path = server.open_session().path
            client.reconnect()
            client.request("PUT", f"{path}/document", _notebook(cells), {"If-None-Match": "*"})
            server.prepare()
            return f"http://{HOST}:{client.port}/#/s/{path.rpartition('/')[2]}"

        key = client.authorization.removeprefix("Bearer ")
        sign_in = f"localStorage.setItem('warmcell.key', '{key}')"
        yield Editor(server.name, ".cell .cm-content", address, sign_in)


@contextmanager
def _start_lab() -> Iterator[Editor]:
    port, token = free_port(), secrets.token_hex(24)
    with (
        tempfile.TemporaryDirectory(prefix="warmcell-bench-") as home,
        closing(HttpClient(port, f"token {token}")) as client,
    ):

        def address(cells: int) -> str:
            name = f"{cells}.ipynb"
            Path(home, name).write_text(json.dumps(_notebook(cells)))
            client.reconnect()
            session = {"path": name, "type": "notebook", "kernel": {"name": "python3"}}
            client.request("POST", "/api/sessions", session)
            # A workspace of its own, or it would also open what the last visit left open.
            return f"http://{HOST}:{port}/lab/workspaces/{uuid.uuid4()}/tree/{name}?token={token}"

        argv = [
            *server_argv("jupyterlab", port, home),
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        env = {**stock_environment(home), "JUPYTER_TOKEN": token}
        with running_server("JupyterLab", argv, env, lambda: client.is_ok("/api/status")):
            yield Editor(f"JupyterLab {version('jupyterlab')}", ".jp-Cell .cm-content", address)


def _type(page: Page, editor: Editor, text: str) -> list[float]:
    cell = page.locator(editor.first_cell).first
    cell.click()
    page.keyboard.press("Control+End")
    for part in (text[: len(text) // 2], text[len(text) // 2 :]):
        page.wait_for_timeout(PAUSE_MS)
        page.keyboard.type(part, delay=KEY_INTERVAL_MS)
    page.wait_for_function(f"() => keyMs.length === {len(text)}")
    if not cell.inner_text().rstrip().endswith(text):
        raise BenchError(f"{editor.name} shows {cell.inner_text()!r} after {text!r} was typed")
    key_ms: list[float] = page.evaluate("keyMs")
    return key_ms


def _visit(browser: Browser, editor: Editor, cells: int) -> Visit:
    address = editor.address(cells)
    with browser.new_context() as profile:
        page = profile.new_page()
        page.add_init_script(f"{editor.script};({PROBE})({json.dumps(editor.first_cell)})")
        page.goto(address, wait_until="commit")
        # Playwright's own waiting would search the page while it is being timed.
        usable_ms = page.evaluate(
            "Promise.race([usableMs, new Promise((end) => setTimeout(end, 60000))])"
        )
        if usable_ms is None:
            raise BenchError(f"{editor.name} showed no cell that could be typed in")
        key_ms = _type(page, editor, TYPED)
        return Visit(usable_ms, page.evaluate(PAGE_BYTES) / 1024, key_ms)


def _measure(rounds: int) -> tuple[str, list[dict[int, list[Visit]]]]:
    """The peer's name; and our visits and the peer's, by the number of cells."""
    with ExitStack() as stack:
        editors = [stack.enter_context(start()) for start in (_start_ours, _start_lab)]
        browser = stack.enter_context(launch_chromium(stack.enter_context(sync_playwright())))
        visits: list[dict[int, list[Visit]]] = [{FEW: [], MANY: []} for _ in editors]
        for _ in range(1 + rounds):
            for cells in (FEW, MANY):
                for editor, own in zip(editors, visits, strict=True):
                    own[cells].append(_visit(browser, editor, cells))
    # The first round only warms the servers up.
    return editors[1].name, [{cells: seen[1:] for cells, seen in own.items()} for own in visits]


def measure_and_print(rounds: int | None) -> bool:
    """Returns whether every target was met."""
    try:
        peer_name, sides = _measure(rounds or ROUNDS)
    except Error as error:
        raise BenchError(error.message) from error

    def usable(cells: int) -> list[float]:
        return [median(visit.usable_ms for visit in side[cells]) for side in sides]

    def keys(cells: int, percentile: int = 50) -> list[float]:
        samples = ([ms for visit in side[cells] for ms in visit.key_ms] for side in sides)
        return [quantiles(each, n=100)[percentile - 1] for each in samples]

    rows: list[tuple[str, ...]] = [("The notebook page", "warmcell", peer_name, "Ratio", "Target")]
    verdicts = []

    def add(
        title: str, figures: list[float], form: str, target: str = "", met: bool = True
    ) -> None:
        verdicts.append(met)
        verdict = target and f"{target}: {'met' if met else 'NOT met'}"
        rows.append((title, *map(form.format, figures), f"{figures[1] / figures[0]:.1f}x", verdict))

    def add_compared(title: str, figures: list[float], form: str, target: float) -> None:
        add(title, figures, form, f"{target}x", figures[1] / figures[0] >= target)

    kib = [max(visit.kib for visit in side[FEW]) for side in sides]
    slowdown = [many / few for many, few in zip(keys(MANY), keys(FEW), strict=True)]
    add_compared(f"Until usable, {FEW} cells", usable(FEW), "{:.0f} ms", TARGET_LOAD_RATIO)
    add_compared(f"Until usable, {MANY} cells", usable(MANY), "{:.0f} ms", TARGET_LOAD_RATIO)
    add("Sent, with fonts", kib, "{:.0f} KiB", f"under {TARGET_KIB} KiB", kib[0] < TARGET_KIB)
    add(f"Key to paint, {FEW} cells", keys(FEW), "{:.1f} ms")
    add_compared(f"Key to paint, {MANY} cells", keys(MANY), "{:.1f} ms", TARGET_TYPING_RATIO)
    add("The same, p95", keys(MANY, 95), "{:.1f} ms")
    add(
        f"Key to paint, {MANY} cells against {FEW}",
        slowdown,
        "{:.2f}",
        f"under {TARGET_SLOWDOWN}",
        slowdown[0] < TARGET_SLOWDOWN,
    )
    print(f"{markdown_table(rows)}\n")
    return all(verdicts)
