"""What it takes to get from a link to a notebook."""

from playwright.sync_api import expect

from tests.api.harness import ADMIN_KEY
from tests.api.test_web import new_code

SIZES = """() => performance.getEntries()
  .filter((entry) => entry.encodedBodySize && entry.initiatorType !== "fetch")
  .map((entry) => [entry.name, entry.encodedBodySize])"""


def test_a_printed_link_leads_to_a_working_notebook_in_under_400_kib(own_profile, server, session):
    code = new_code(server)
    page = own_profile.open(f"#code={code}", key=None)
    visited = []
    page.on("framenavigated", lambda frame: visited.append(frame.url))
    page.locator(f'a[href="#/s/{session.id}"]').first.click()
    page.locator(".cell .cm-content").first.click()
    page.keyboard.type("1234 * 5678")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".cell").first).to_contain_text("7006652")

    page.evaluate("document.fonts.ready")
    sizes = dict(page.evaluate(SIZES))
    assert any(name.endswith(".js") for name in sizes)
    assert sum(sizes.values()) < 400 * 1024, sizes

    history = own_profile.context.new_cdp_session(page).send("Page.getNavigationHistory")
    assert not any(code in entry["url"] for entry in history["entries"])
    assert not any(ADMIN_KEY in text for text in (*visited, server.log()))
