"""Signing in, and the list of sessions."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.browser.tab import Tab


@pytest.fixture
def key(server):
    """Of a tenant that has no sessions."""
    return server.client.post("/v1/keys", json={"tenant": secrets.token_hex(4)}).json()["key"]


def test_sign_in_run_the_example_and_sign_out(profile, server, key):
    page = profile.open(key=None)
    tab = Tab(page)
    for typed, answer in ("wrong", "does not know that key"), ("ключ", "That is not a key"):
        page.get_by_label("Key").fill(typed)
        tab.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(answer)
    page.get_by_label("Key").fill(f" {key} ")
    tab.press("Enter")

    tab.click("Run an example")
    expect(tab.result(2).get_by_role("img")).to_be_visible()
    expect(tab.result(2)).to_contain_text("monthly.csv")
    page.get_by_role("link", name="Sessions").click()
    tab.click("Delete Example")
    tab.confirm("Delete")
    expect(page.get_by_role("heading")).to_have_text("Start your first session")

    tab.click("Sign out")
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    assert key not in page.evaluate("JSON.stringify(localStorage)")


def test_the_list_names_a_node_that_does_not_answer_until_it_does(profile, key):
    page = profile.open(key=key)
    part = {"sessions": [], "next": None, "unavailable_nodes": ["0002", "00ab"]}
    page.route("**/v1/sessions?*", lambda route: route.fulfill(json=part))
    notice = page.get_by_text("Some sessions may be missing")
    expect(notice).to_contain_text("0002, 00ab")
    page.unroute("**/v1/sessions?*")
    expect(notice).to_be_hidden()


def test_list_filter_pause_fork_rename_and_delete(profile, server, key):
    client = server.client_for(key)
    agent = client.session(name="<b>agent</b>", metadata={"user": "ada"})
    agent.ok("lines = (line for line in 'ab')")
    page = profile.open(key=key)
    tab = Tab(page)
    row = page.get_by_role("row").filter(has_text=agent.id)
    expect(row).to_contain_text(re.compile(r"<b>agent</b>.*Idle.*(just now|min ago).*\d MiB"))

    tab.click("Pause <b>agent</b>")
    expect(row).to_contain_text("Paused")
    expect(page.locator(".toasts")).to_contain_text("could not be saved: lines")
    tab.click("Fork <b>agent</b>")
    page.get_by_label("Title", exact=True).fill("Mine")
    tab.press("Enter")
    expect(page).to_have_title("Mine · warmcell")

    page.go_back()
    links = page.get_by_role("table").get_by_role("link")
    expect(links).to_have_text(["Mine", "<b>agent</b>"])
    page.get_by_label("Filter sessions").fill("MIN")
    expect(links).to_have_text(["Mine"])
    tab.click("Delete Mine")
    tab.confirm("Cancel")
    assert len(client.get("/v1/sessions").json()["sessions"]) == 2
    tab.click("Delete Mine")
    tab.confirm("Delete")
    expect(page.get_by_text("No session matches")).to_be_visible()
    agent.delete()


def test_a_session_that_ends_while_it_is_open_can_still_be_downloaded(profile, session):
    tab = Tab.open(profile, session)
    tab.run("6 * 7")
    session.delete()
    expect(tab.page.get_by_role("alert")).to_contain_text("This session has ended")
    assert tab.download()["cells"][0]["outputs"][0]["data"] == {"text/plain": "42"}

    tab.page.reload()
    expect(tab.page.get_by_role("main")).to_contain_text("deleted")
    tab.page.goto("/#/s/unknown")
    expect(tab.page.get_by_role("main")).to_contain_text("There is no such session")
