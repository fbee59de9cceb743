"""Allowing a refused host from the notebook. Its names are pinned to an origin on loopback."""

import pytest
from playwright.sync_api import expect

from tests.api.executions import json_of
from tests.api.harness import Server, finish
from tests.browser.tab import Tab, code_cell
from tests.browser.test_accessibility import check
from tests.browser.test_narrow_keys import open_with


@pytest.fixture(scope="module")
def server(tmp_path_factory, origin):
    rules = f"{origin.rule()},{origin.rule('*.data.test')},Usual.test"
    flags = ("--pool", 0, "--allow-network", rules, "--pin-hosts", "data.test=127.0.0.1")
    own = Server(tmp_path_factory.mktemp("hosts"), *flags)
    try:
        yield own.start()
    finally:
        finish(own)


@pytest.fixture
def profile(own_profile):
    """The shared one belongs to the shared server."""
    return own_profile


def hosts_of(session):
    return json_of(session.client.get(session.path))["network"]["allow"]


def add(session, host):
    json_of(session.client.patch(session.path, json={"network": {"add": [host]}}))


def test_a_person_allows_what_an_agent_was_refused_and_takes_it_back(profile, session, origin):
    code = f"import pandas; len(pandas.read_csv({origin.url('/table.csv')!r}))"
    tab = Tab.open(profile, session)
    session.run(code)
    refusal = tab.result(0).locator(".refusal")
    expect(refusal).to_contain_text(f"A connection to {origin.rule()} was refused")

    # Someone else's addition arrives after the click, and before the page's request.
    other = origin.rule("*.data.test")

    def overtake(route):
        if route.request.method == "PATCH":
            add(session, other)
        route.continue_()

    tab.page.route(f"**{session.path}", overtake)
    tab.click(f"Allow {origin.rule()}")
    expect(refusal).to_contain_text("is allowed now")
    tab.page.unroute_all(behavior="wait")
    assert hosts_of(session) == [other, origin.rule()]
    expect(tab.run(code)).to_have_text("2")

    tab.choose("Allowed hosts")
    dialog = tab.page.get_by_role("dialog")
    tab.click(f"Remove {origin.rule()}")
    expect(dialog.get_by_role("listitem")).to_have_text([other])
    dialog.get_by_label("Host").fill("beyond.test")
    tab.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("not within what the operator allows")
    dialog.get_by_label("Host").fill(" usual.test ")
    tab.press("Enter")
    expect(dialog.get_by_role("listitem")).to_have_text([other, "usual.test"])
    assert hosts_of(session) == [other, "usual.test"]
    tab.press("Escape")
    expect(refusal.get_by_role("button")).to_have_text("Allow")


def test_a_late_reply_takes_away_neither_a_later_error_nor_what_is_typed(profile, session):
    tab = Tab.open(profile, session)
    tab.choose("Allowed hosts")
    dialog = tab.page.get_by_role("dialog")
    field = dialog.get_by_label("Host")
    with tab.late_reply("PATCH", session.path):
        field.fill("usual.test")
        tab.press("Enter")
        expect(dialog.get_by_role("listitem")).to_have_text(["usual.test"])
        field.fill("beyond.test")
        tab.press("Enter")
        expect(dialog.get_by_role("alert")).to_be_visible()
        field.blur()
    expect(field).to_be_focused()
    expect(field).to_have_value("beyond.test")
    expect(dialog.get_by_role("alert")).to_be_visible()


def test_allow_is_offered_only_where_it_can_work(server, profile, session, origin):
    hosts = ["beyond.test", origin.rule("notdata.test"), "data.test", "usual.test:81"]
    possible = [origin.rule("a.b.data.test"), "usual.test"]
    session.ok("!curl -s " + " ".join(f"http://{host}" for host in hosts + possible))
    tab = Tab.open(profile, session)
    tab.click("Show all 6 refused hosts")
    refusals = tab.page.locator(".refusal")
    expect(refusals.filter(has_text="Only this server's operator").locator("code")).to_have_text(
        hosts
    )
    expect(refusals.filter(has=tab.page.get_by_role("button")).locator("code")).to_have_text(
        possible
    )
    check(tab.page)
    tab.page.close()

    tab, _ = open_with(server, profile, session, "read", "cells")
    tab.click("Show all 6 refused hosts")
    expect(tab.page.get_by_text("Your key may not allow hosts")).to_have_count(2)
    expect(tab.page.locator(".refusal button")).to_have_count(0)


def test_a_document_cannot_ask_for_more_than_one_host_at_a_time(profile, session, origin):
    claimed = [origin.rule("*.data.test"), f"{origin.rule()} is safe", 7, origin.rule()]
    run = {"id": "made-up", "status": "ok", "network_denied": claimed}
    cell = code_cell("1", id="a", metadata={"warmcell": {"run": run}})
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    session.client.put(f"{session.path}/document", json=notebook, headers={"If-None-Match": "*"})
    expect(Tab.open(profile, session).page.locator(".refusal code")).to_have_text([origin.rule()])
