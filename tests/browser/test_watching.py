"""Watching a session that another client drives, and stepping in."""

import nbformat
from playwright.sync_api import expect

from tests.api.harness import Session
from tests.browser.tab import Tab, expect_stored, history, stored_cells, until_file


def test_watch_an_agent_interrupt_it_and_step_in(profile, session):
    session.ok("x = 20; 'earlier'")
    tab = Tab.open(profile, session)
    expect(tab.result(0)).to_have_text("'earlier'")
    tab.write(1, "x += 1")

    session.client.post(f"{session.path}/commands", json={"command": "echo from a shell"})
    kernel = session.client.post(f"{session.path}/kernels", json={}).json()["id"]
    session.ok("'elsewhere'", kernel=kernel)
    endless = f"print('working')\n{until_file('never')}"
    session.post_cell(endless, background=True)
    expect(tab.result(3)).to_have_text("working")
    expect(tab.result(1)).to_have_text("from a shell")
    expect(tab.page.locator(".cell-byline")).to_have_text(
        [
            "Cell from another client",
            "Command from another client",
            f"Cell from another client, in kernel {kernel}",
            "Cell from another client",
        ]
    )

    tab.press("0", "Shift+Enter")
    tab.expect_status(4, "queued")
    tab.cell(3).get_by_role("button", name="Stop").click()
    tab.expect_status(4, "ok")
    assert history(session)[3]["status"] == "interrupted"
    assert session.ok("x")["result"] == "30"

    sources = ["x = 20; 'earlier'", "echo from a shell", "'elsewhere'", endless, "x += 10", "x", ""]
    tab.expect_sources(*sources)
    tab.cell(2).focus()
    tab.press_twice("d")
    del sources[2]
    expect_stored(session, sources)
    assert stored_cells(session)[0]["outputs"] == []
    tab.page.reload()
    expect(tab.result(4)).to_have_text("30")
    tab.expect_sources(*sources)

    tab.click("Run all")
    tab.expect_status(3, "ok")
    tab.cell(1).focus()
    tab.click("Edit a copy")
    tab.press("Shift+Enter")
    expect(tab.result(5)).to_have_text("from a shell")
    assert [run["code"] for run in history(session)[6:]] == ["x += 10", "%%bash\necho from a shell"]
    nbformat.validate(tab.download())


def test_watching_changes_nothing_and_a_fork_leaves_the_agent_alone(profile, session):
    session.ok("x = 1; print('by the agent')")
    paused = session.client.post(f"{session.path}/pause").json()
    tab = Tab.open(profile, session)
    expect(tab.result(0)).to_have_text("by the agent")
    tab.expect_state("Paused")

    tab.click("Fork")
    expect(tab.page.get_by_label("Title", exact=True)).to_have_value(f"{session.id} (fork)")
    expect(tab.run("x += 1; x")).to_contain_text("2")
    fork = Session(session.client, {"id": tab.page.url.rpartition("/")[2]})
    expect_stored(fork, ["x = 1; print('by the agent')", "x += 1; x", ""])
    tab.page.reload()
    expect(tab.result(0)).to_have_text("by the agent")
    fork.delete()

    assert session.get()["state"] == paused["state"] == "paused"
    assert session.client.get(f"{session.path}/document").status_code == 404
    assert session.ok("x")["result"] == "1"


def test_a_long_history_is_whole_and_the_page_keeps_up_with_it(profile, session):
    for n in range(105):
        session.client.post(f"{session.path}/commands", json={"argv": ["echo", str(n)]})
    tab = Tab.open(profile, session)
    expect(tab.cells).to_have_count(106)
    expect(tab.result(104)).to_be_in_viewport()
    session.ok("print('line\\n' * 15)")
    session.ok("'newest'")
    expect(tab.result(106)).to_be_in_viewport()

    tab.cell(0).scroll_into_view_if_needed()
    expect(tab.result(0)).to_have_text("0")
    session.ok("'unseen'")
    expect(tab.cells).to_have_count(109)
    expect(tab.cell(0)).to_be_in_viewport()
    tab.click("New activity")
    expect(tab.result(107)).to_be_in_viewport()


SHRINK_AND_GROW = """() => {
  const cells = document.querySelectorAll(".cell");
  for (const cell of [...cells].slice(0, 3)) cell.style.display = "none";
  document.body.offsetHeight;
  document.querySelector(".adders").style.marginTop = "2000px";
}"""


def test_a_page_that_shrinks_and_grows_within_a_frame_stays_at_its_end(profile, session):
    for n in range(15):
        session.ok(str(n))
    tab = Tab.open(profile, session)
    expect(tab.result(14)).to_be_in_viewport()
    tab.page.evaluate(SHRINK_AND_GROW)
    expect(tab.page.locator(".adders")).to_be_in_viewport()

    tab.page.evaluate("document.querySelector('.adders').style.marginTop = ''")
    expect(tab.result(14)).to_be_in_viewport()


def test_a_hidden_tab_gives_up_its_connection_and_catches_up_later(profile, session):
    def set_hidden(hidden):
        tab.page.evaluate(
            """(value) => {
              Object.defineProperty(document, "hidden", { value, configurable: true });
              document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    session.ok("'before'")
    tab = Tab.open(profile, session)
    expect(tab.result(0)).to_have_text("'before'")
    with tab.page.expect_event("requestfailed", lambda request: request.url.endswith("/events")):
        set_hidden(True)
    session.ok("'meanwhile'")
    set_hidden(False)
    expect(tab.result(1)).to_have_text("'meanwhile'")
