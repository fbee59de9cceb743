"""A tab with a notebook in it, used as a person would."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.api.harness import wait_until

SOURCES = """() => [...document.querySelectorAll(".cell")].map((cell) => {
  const lines = [...cell.querySelectorAll(".cm-line")];
  const plain = cell.querySelector(".cell-source > pre, .cell-prose");
  if (plain) return plain.innerText.trim();
  if (cell.querySelector(".cm-placeholder")) return "";
  return lines.map((line) => line.textContent).join("\\n");
})"""


def until_file(name):
    """Code that waits for the test to upload that file."""
    return f"while not __import__('os').path.exists('{name}'): __import__('time').sleep(0.02)"


def code_cell(source, **fields):
    blank = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
    return blank | {"source": source} | fields


def store(session, *sources):
    cells = [code_cell(source, id=f"cell-{n}") for n, source in enumerate(sources)]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    reply = session.client.put(
        f"{session.path}/document", json=notebook, headers={"If-None-Match": "*"}
    )
    assert reply.status_code == 204, reply.text


def stored_cells(session):
    return session.client.get(f"{session.path}/document").json().get("cells", [])


def expect_stored(session, sources):
    wait_until(
        lambda: ["".join(cell["source"]) for cell in stored_cells(session)] == sources,
        f"the document has {sources}",
    )


def history(session):
    return session.client.get(f"{session.path}/executions?limit=1000").json()["executions"]


class Tab:
    def __init__(self, page):
        self.page = page
        self.cells = page.locator(".cell")

    @classmethod
    def open(cls, profile, session):
        tab = cls(profile.open(f"#/s/{session.id}"))
        expect(tab.cells.first).to_be_visible()
        return tab

    def cell(self, index):
        return self.cells.nth(index)

    def result(self, index):
        return self.cell(index).locator(".cell-result")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def press_twice(self, key):
        """At the same instant, however long a busy machine takes to deliver the second."""
        devtools = self.page.context.new_cdp_session(self.page)
        code = f"Digit{key}" if key.isdigit() else f"Key{key.upper()}"
        event = {"key": key, "code": code, "timestamp": time.time()}
        for step in ["rawKeyDown", "keyUp"] * 2:
            devtools.send("Input.dispatchKeyEvent", {"type": step, **event})
        devtools.detach()

    def write(self, index, source):
        """Replaces a cell's source, and leaves the cursor at its end."""
        self.cell(index).locator(".cm-content").focus()
        self.press("Control+a")
        self.page.keyboard.insert_text(source)

    def run(self, source, status="ok"):
        """Runs it in the last cell, and returns what stands under that."""
        index = self.cells.count() - 1
        self.write(index, source)
        self.press("Shift+Enter")
        self.expect_status(index, status)
        return self.result(index)

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def choose(self, item):
        self.click("More")
        self.page.get_by_role("menuitem", name=item, exact=True).click()

    def confirm(self, verb):
        self.page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()

    def download(self):
        with self.page.expect_download() as started:
            self.choose("Download .ipynb")
        return json.loads(Path(started.value.path()).read_bytes())

    @contextmanager
    def late_reply(self, method, path):
        """The server answers the next such request, but the page hears that only at the end.

        Gives a function that waits until the server has answered.
        """
        held = []

        def hold(route):
            if held or route.request.method != method:
                route.continue_()
                return
            held.append(route)
            held.append(route.fetch())

        def answered():
            # Routes are handled only during a call to Playwright.
            wait_until(lambda: self.page.evaluate("true") and held[1:], "the server has answered")

        self.page.route(f"**{path}", hold)
        yield answered
        answered()
        route, response = held
        route.fulfill(response=response)

    def expect_status(self, index, status):
        expect(self.cell(index)).to_have_attribute("data-status", status)

    def expect_state(self, words):
        expect(self.page.locator(".topbar .state")).to_have_text(words)

    def expect_sources(self, *sources):
        try:
            wait_until(lambda: self.page.evaluate(SOURCES) == list(sources), "the cells are right")
        except AssertionError:
            assert self.page.evaluate(SOURCES) == list(sources)
