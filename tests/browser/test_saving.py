"""Nothing is lost to a reload, a dropped connection, a dead server or another tab."""

import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.api.harness import Server, Session, finish, wait_until
from tests.browser.harness import Profile
from tests.browser.relay import Relay
from tests.browser.tab import Tab, expect_stored, history, store, stored_cells, until_file

IN_STEPS = f"print('a')\n{until_file('b')}\nprint('b')\n{until_file('c')}\nprint('c')"


@pytest.fixture
def relay(server):
    with closing(Relay(server)) as own:
        yield own


@pytest.fixture
def remote(browser, relay):
    with Profile(browser, relay) as own:
        yield own


def refuse_saves(tab):
    tab.page.route(
        "**/document",
        lambda route: route.abort() if route.request.method == "PUT" else route.continue_(),
    )


def test_a_reload_in_the_middle_of_run_all(profile, session):
    store(session, IN_STEPS, "print('after')", "")
    tab = Tab.open(profile, session)
    tab.click("Run all")
    expect(tab.result(0)).to_have_text("a")
    wait_until(lambda: len(history(session)) == 2, "both cells are on the server")
    refuse_saves(tab)
    tab.write(2, "not saved")

    tab.page.reload()
    expect(tab.result(0)).to_have_text("a")
    tab.expect_status(1, "queued")
    tab.expect_sources(IN_STEPS, "print('after')", "not saved")
    session.upload("b", b"")
    expect(tab.result(0)).to_have_text("a\nb")
    tab.page.close()

    session.upload("c", b"")
    wait_until(lambda: history(session)[1]["status"] == "ok", "the cells have ended unwatched")
    tab = Tab.open(profile, session)
    expect(tab.result(0).locator(".stdout")).to_have_text("a\nb\nc")
    expect(tab.result(1)).to_have_text("after")
    expect_stored(session, [IN_STEPS, "print('after')", "not saved"])
    wait_until(lambda: stored_cells(session)[1]["outputs"], "the outputs are saved")

    tab.choose("Clear all outputs")
    wait_until(lambda: not stored_cells(session)[1]["outputs"], "that is saved")
    session.ok("'a sign that the history has been read'")
    tab.page.reload()
    expect(tab.cells).to_have_count(4)
    expect(tab.result(1)).to_have_text("")
    assert f"draft.{session.id}" not in tab.page.evaluate("Object.keys(localStorage).join()")


def test_a_dropped_connection(remote, relay, session):
    tab = Tab.open(remote, session)
    steps = tab.run(IN_STEPS, "running")
    expect(steps).to_have_text("a")

    relay.cut()
    tab.expect_state("Reconnecting")
    session.upload("b", b"")
    offline = tab.run("print('sent later')", "queued")
    expect(tab.page.locator(".saving")).to_have_text("Kept in this browser")

    relay.mend()
    expect(steps).to_have_text("a\nb")
    session.upload("c", b"")
    expect(offline).to_have_text("sent later")
    expect_stored(session, [IN_STEPS, "print('sent later')", ""])
    expect(tab.page.locator(".saving")).to_have_text("Saved")


def test_a_proxys_404_does_not_end_the_session(profile, session):
    page = profile.open()
    for path in "**/events", "**/document":
        page.route(path, lambda route: route.fulfill(status=404, body="No such service"), times=1)
    page.goto(f"/#/s/{session.id}")
    expect(page.locator(".cell")).to_have_count(1)
    expect(Tab(page).run("6 * 7")).to_have_text("42")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_restart_and_run_all_does_not_wait_for_what_the_restart_ended(profile, session):
    store(session, until_file("go"), "")
    deaf = Tab(profile.open())
    deaf.page.route("**/events", lambda route: None)
    deaf.page.goto(f"/#/s/{session.id}")
    with deaf.page.expect_response("**/execute"):
        deaf.click("Run all")
    deaf.write(0, "6 * 7")
    deaf.choose("Restart and run all")
    with deaf.page.expect_request("**/execute"):
        deaf.confirm("Restart")
    wait_until(lambda: [run["result"] for run in history(session)] == [None, "42"], "it has run")


def test_requests_whose_answers_are_lost_count_once(profile, session):
    def lose_answer(route):
        route.fetch()
        route.abort()

    tab = Tab.open(profile, session)
    tab.page.route("**/execute", lose_answer, times=1)
    tab.run("n = globals().get('n', 0) + 1")
    expect(tab.run("n")).to_have_text("1")
    expect(tab.page.locator(".saving")).to_have_text("Saved")

    held = []
    tab.page.route(
        "**/document",
        lambda route: (
            route.continue_() if held or route.request.method == "GET" else held.append(route)
        ),
    )
    tab.write(2, "typed")
    # Playwright calls the handler only while it is asked something.
    wait_until(lambda: tab.page.title() and held, "a save is on its way")
    tab.write(2, "typed on")
    lose_answer(held[0])
    expect(tab.page.locator(".saving")).to_have_text("Saved")
    assert [cell["source"] for cell in stored_cells(session)[2:]] == [["typed on"]]


def test_two_tabs_follow_each_other_merge_and_keep_both_sides_of_a_clash(
    profile, remote, relay, session
):
    store(session, "one", "two", "three", "four")
    here, there = Tab.open(profile, session), Tab.open(remote, session)
    here.write(0, "6 * 7")
    here.press("Control+Enter")
    there.expect_sources("6 * 7", "two", "three", "four")
    expect(there.result(0)).to_have_text("42")

    relay.cut()
    here.write(1, "two, from here")
    here.write(2, "three, from here")
    here.write(3, "four, edited")
    here.press("Escape", "b", "Enter", "5")
    expect_stored(session, ["6 * 7", "two, from here", "three, from here", "four, edited", "5"])
    there.write(0, "one, from there")
    there.cell(3).focus()
    there.press_twice("d")
    there.write(2, "three, from there")

    relay.mend()
    start, end = ["one, from there", "two, from here"], ["four, edited", "5"]
    for tab in there, here:
        tab.expect_sources(*start, "three, from here", "three, from there", *end)
        expect(tab.cell(3).get_by_role("alert")).to_contain_text("Two tabs changed")
    there.press("!")
    here.expect_sources(*start, "three, from here", "three, from there!", *end)

    here.click("Keep the lower")
    there.expect_sources(*start, "three, from there!", *end)
    expect(there.page.get_by_role("alert")).to_have_count(0)


def test_a_save_over_an_unseen_version_is_merged(profile, session):
    store(session, "one", "two")
    deaf = profile.open()
    deaf.route("**/events", lambda route: None)
    deaf.goto(f"/#/s/{session.id}")
    deaf, other = Tab(deaf), Tab.open(profile, session)
    deaf.expect_sources("one", "two")
    other.write(0, "other's")
    expect_stored(session, ["other's", "two"])

    deaf.cell(1).focus()
    deaf.press("Control+Shift+ArrowUp")
    other.expect_sources("two", "other's")


def test_a_document_that_is_no_notebook_is_left_alone(profile, session):
    session.client.put(f"{session.path}/document", json={"mine": 1}, headers={"If-None-Match": "*"})
    page = profile.open(f"#/s/{session.id}")
    expect(page.get_by_role("main")).to_contain_text("it has no list of cells")
    assert session.client.get(f"{session.path}/document").json() == {"mine": 1}


def test_a_full_queue_a_killed_server_and_a_document_that_is_too_large(browser, tmp_path):
    server = Server(tmp_path, "--pool", 0, "--max-queued", 1, "--max-document-bytes", "64K")
    try:
        with closing(Relay(server.start())) as relay, Profile(browser, relay) as profile:
            session = server.session()
            store(session, until_file("go"), "1", "2", "3", "")
            tab = Tab.open(profile, session)
            tab.click("Run all")
            tab.expect_status(0, "running")
            tab.page.reload()
            tab.expect_status(3, "queued")
            session.upload("go", b"")
            expect(tab.result(3)).to_have_text("3")
            assert [run["result"] for run in history(session)] == [None, "1", "2", "3"]

            cut_short = tab.run(IN_STEPS, "running")
            expect(cut_short).to_have_text("a")
            server.stop(signal.SIGKILL)
            tab.expect_state("Reconnecting")
            tab.write(5, "'typed meanwhile'")
            session = Session(server.start().client, session.description)
            expect(cut_short.locator(".explanation")).to_be_visible()
            expect(cut_short.locator(".stdout")).to_have_text("a")
            expect_stored(session, [until_file("go"), "1", "2", "3", IN_STEPS, "'typed meanwhile'"])

            tab.run("for _ in 'ab': display({'text/html': 'x' * 50_000}, raw=True)")
            expect(tab.page.get_by_role("alert")).to_contain_text("not being saved")
            tab.choose("Clear all outputs")
            expect(tab.page.locator(".saving")).to_have_text("Saved")
            expect(tab.page.get_by_role("alert")).to_have_count(0)
    finally:
        finish(server)
