"""The notebook, for someone who was given a key for one session."""

from playwright.sync_api import expect

from tests.api.executions import json_of
from tests.browser.tab import Tab, expect_stored


def open_with(server, profile, session, *may):
    body = {"may": may, "session_id": session.id}
    key = json_of(server.client.post("/v1/keys", json=body), 201)
    page = profile.open(key=key["key"])
    page.locator(f'a[href="#/s/{session.id}"]').click()
    return Tab(page), key


def test_a_key_that_may_read_watches_until_it_is_revoked(server, profile, session):
    tab, key = open_with(server, profile, session, "read")
    session.ok("6 * 7")
    expect(tab.result(0)).to_have_text("42")
    tab.write(1, "'not mine to run'")
    tab.press("Shift+Enter")
    expect(tab.page.get_by_text("needs `cells`")).to_be_visible()
    expect(tab.page.locator(".saving")).to_have_text("Read only")
    expect(tab.page.get_by_role("button", name="Try again")).to_have_count(0)

    server.client.delete(f"/v1/keys/{key['id']}")
    expect(tab.page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_key_that_may_run_cells_works(server, profile, session):
    tab, _ = open_with(server, profile, session, "read", "cells")
    tab.write(0, "6 * 7")
    tab.press("Control+Enter")
    expect(tab.result(0)).to_have_text("42")
    expect_stored(session, ["6 * 7"])
