"""Jupyter's keys, and the editor."""

from playwright.sync_api import expect

from tests.browser.tab import Tab, expect_stored, store, until_file


def test_command_mode(profile, session):
    store(session, "one", "two", "three")
    tab = Tab.open(profile, session)
    tab.cell(0).focus()

    tab.press("j")
    tab.press_twice("d")
    tab.expect_sources("one", "three")
    tab.press("z")
    tab.expect_sources("one", "two", "three")
    tab.press("d", "k", "d", "j", "Control+Shift+ArrowDown")
    tab.expect_sources("one", "three", "two")
    tab.press("x", "k", "v")
    tab.expect_sources("one", "two", "three")
    tab.press("Shift+J", "c", "Shift+V")
    tab.expect_sources("one", "two", "three", "two", "three")
    tab.press("Shift+M")
    tab.expect_sources("one", "two\n\nthree", "two", "three")
    tab.press("z")
    tab.expect_sources("one", "two", "three", "two", "three")
    tab.press("Shift+ArrowDown")
    tab.press_twice("d")
    tab.press("a", "Enter", "a", "d", "d", "Escape", "b")
    tab.expect_sources("one", "two", "add", "", "three")

    tab.press("k", "Enter", "ArrowLeft", "Control+Shift+Minus", "x")
    tab.expect_sources("one", "two", "ad", "xd", "", "three")
    tab.press("ArrowUp", "!")
    expect_stored(session, ["one", "two", "ad!", "xd", "", "three"])

    tab.press("Escape", "h")
    expect(tab.page.get_by_role("dialog")).to_contain_text("Merge with the next")
    tab.press_twice("d")
    tab.press("Escape")
    expect(tab.cell(2)).to_be_focused()
    expect(tab.cells).to_have_count(6)


def test_line_numbers_headings_folding_and_redo(profile, session):
    store(session, "x = 6\nx * 7", "Title")
    tab = Tab.open(profile, session)
    numbers = tab.page.locator(".cm-lineNumbers .cm-gutterElement:visible")
    tab.cell(0).focus()
    for key, shown in [("l", "12"), ("l", ""), ("Shift+L", "121"), ("l", "1"), ("Shift+L", "")]:
        tab.press(key)
        expect(numbers).to_have_text(list(shown))

    tab.press("Control+Enter")
    expect(tab.result(0)).to_have_text("42")
    for unfold in [lambda: tab.click("Show the output"), lambda: tab.press("o")]:
        tab.press("o")
        expect(tab.result(0)).to_have_text("Show the output")
        unfold()
        expect(tab.result(0)).to_have_text("42")

    tab.press("Shift+M", "z", "Shift+Z")
    tab.expect_sources("x = 6\nx * 7\n\nTitle")
    tab.press("z", "x", "z", "Shift+Z")
    tab.expect_sources("x = 6\nx * 7")

    tab.press("z", "6", "2")
    tab.expect_sources("x = 6\nx * 7", "## Title")
    tab.press("Control+Enter")
    expect(tab.cell(1).get_by_role("heading")).to_have_text("Title")
    tab.press("h")
    expect(tab.page.get_by_role("dialog")).to_contain_text("Line numbers in all cells")


def test_running_keys_markdown_and_the_mouse(profile, session):
    tab = Tab.open(profile, session)
    expect(tab.cell(0).get_by_role("textbox")).to_be_focused()
    tab.page.keyboard.type("# A *title*")
    tab.press("Escape", "m", "Shift+Enter")
    expect(tab.cell(0).get_by_role("heading")).to_have_text("A title")

    tab.page.keyboard.type("if True:\n6 * 7")
    tab.expect_sources("A title", "if True:\n    6 * 7")
    tab.write(1, "6 * 7")
    tab.press("Control+Enter")
    expect(tab.result(1)).to_have_text("42")
    expect(tab.cell(1)).to_be_focused()
    tab.press("Alt+Enter")
    tab.page.keyboard.insert_text(until_file("never"))
    tab.press("Control+Enter")
    tab.expect_status(2, "running")
    tab.press_twice("i")
    tab.expect_status(2, "interrupted")
    tab.press_twice("0")
    tab.confirm("Cancel")

    tab.cell(0).get_by_role("heading").dblclick()
    expect(tab.cell(0).get_by_role("textbox")).to_be_focused()
    tab.press("Escape", "y")
    expect(tab.cell(0)).to_have_attribute("data-type", "code")
    tab.cell(1).get_by_role("textbox").click()
    tab.click("Move up")
    tab.click("Delete")
    tab.press("b", "x")  # An empty cell goes unannounced, so the offer is still for the other.
    tab.click("Undo")
    tab.expect_sources("6 * 7", "# A *title*", until_file("never"))
    expect(tab.result(0)).to_have_text("42")


def test_completion_and_help_come_from_the_live_kernel(profile, session):
    session.ok(
        "class Shop:\n def sell_one(self, price):\n  'Sells a thing.'\n sell_all = 1\nshop = Shop()"
    )
    tab = Tab.open(profile, session)
    expect(tab.cells).to_have_count(2)
    tab.write(1, "'😀😀'; sho")
    tab.press("Tab")
    editor = tab.cell(1).get_by_role("textbox")
    expect(editor).to_have_text("'😀😀'; shop")

    tab.press(".", "s", "Tab")
    options = tab.page.get_by_role("option")
    expect(options).to_contain_text(["sell_all", "sell_one"])
    tab.press("ArrowDown", "Enter")
    expect(editor).to_have_text("'😀😀'; shop.sell_one")

    tab.press("Shift+Tab")
    expect(tab.page.locator(".cm-help")).to_contain_text("Sells a thing.")
    tab.press("Escape")
    expect(tab.page.locator(".cm-help")).to_have_count(0)
    expect(editor).to_be_focused()


def test_a_long_notebook_has_editors_only_near_the_screen(profile, session):
    sources = [f"x = {n}" for n in range(500)]
    store(session, *sources)
    tab = Tab.open(profile, session)
    tab.write(0, "changed")
    tab.cell(499).scroll_into_view_if_needed()
    tab.write(499, "last")
    expect(tab.cell(0).locator(".cm-content")).to_have_count(0)
    assert tab.page.locator(".cm-content").count() < 60
    expect_stored(session, ["changed", *sources[1:-1], "last"])

    tab.cell(0).scroll_into_view_if_needed()
    tab.cell(0).locator(".cm-content").focus()
    tab.press("Control+z")
    expect(tab.cell(0).locator(".cm-content")).to_have_text("x = 0")


def test_a_file_dropped_on_a_cell_is_uploaded_and_not_pasted(profile, session):
    tab = Tab.open(profile, session)
    dropped = tab.page.evaluate_handle("new DataTransfer()")
    dropped.evaluate("(dropped) => dropped.items.add(new File(['a,b'], 'dropped.csv'))")
    tab.cell(0).get_by_role("textbox").dispatch_event("drop", {"dataTransfer": dropped})
    expect(tab.page.get_by_role("button", name="Download dropped.csv")).to_be_attached()
    assert session.download("dropped.csv") == b"a,b"
    tab.expect_sources("")
