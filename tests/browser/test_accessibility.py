"""axe in both themes, the keyboard alone, and a phone's screen."""

from playwright.sync_api import expect

from tests.api.harness import ROOT
from tests.browser.tab import Tab, store

AXE = ROOT / "web/node_modules/axe-core/axe.min.js"
VIOLATIONS = """async (only) => (await axe.run({ resultTypes: ["violations"], ...only }))
  .violations
  .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))"""


def check(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    # The themes differ in nothing but colour.
    for scheme, only in (
        ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}),
        ("light", {}),
    ):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("html")).to_have_attribute("data-theme", scheme)
        assert page.evaluate(VIOLATIONS, only) == []


def test_axe_finds_nothing_in_either_theme(profile, session):
    signed_out = profile.open(key=None)
    expect(signed_out.get_by_label("Key")).to_be_focused()
    check(signed_out)
    signed_out.close()

    session.upload("data.csv", b"a\n1\n")
    session.run("import time; time.sleep(600)  # Too slow.", timeout_s=0.05)
    tab = Tab.open(profile, session)
    expect(tab.cells).to_have_count(2)
    tab.run("def f(): return 1 / 0\nprint('text'); f()", "error")
    tab.write(2, "## Notes\nSome *prose*.")
    tab.press("Escape", "m", "Shift+Enter")
    expect(tab.cell(2).get_by_role("heading")).to_be_visible()
    tab.page.set_viewport_size({"width": 1280, "height": 1000})
    check(tab.page)

    tab.click("More")
    check(tab.page)
    tab.page.get_by_role("menuitem", name="Keyboard shortcuts").click()
    check(tab.page)
    tab.press("Escape")
    tab.page.get_by_role("link", name="Sessions").click()
    expect(tab.page.get_by_role("link", name=session.id)).to_be_visible()
    check(tab.page)


def test_the_keyboard_reaches_menus_and_leaves_the_editor(profile, session):
    tab = Tab.open(profile, session)
    page = tab.page
    expect(tab.cell(0).get_by_role("textbox")).to_be_focused()
    tab.press("Tab")
    tab.expect_sources("    ")
    tab.press("Escape", "Tab")
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_focused()

    page.get_by_role("button", name="More").focus()
    tab.press("Enter", "End", *["ArrowUp"] * 4)
    expect(page.get_by_role("menuitem", name="Dark theme")).to_be_focused()
    tab.press("Enter")
    expect(page.get_by_role("button", name="More")).to_be_focused()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_everything_fits_a_phone(profile, session):
    store(session, f"print('{'wide ' * 60}')")
    page = profile.open()
    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_role("link", name=session.id).click()
    tab = Tab(page)
    tab.click("Run all")
    expect(tab.result(0)).to_contain_text("wide")
    for part in tab.cell(0).locator(".cell-source"), page.get_by_role("button", name="More"):
        expect(part).to_be_in_viewport(ratio=1)

    expect(page.get_by_role("tab")).to_have_count(0)
    tab.click("Files and variables")
    expect(page.get_by_role("tab", name="Variables")).to_be_in_viewport(ratio=1)
