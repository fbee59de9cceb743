"""The panel of variables, and its table viewer."""

from playwright.sync_api import expect

from tests.browser.displays import open_panel


def test_the_list_follows_the_kernel_and_tables_have_pages(profile, session):
    page, panel = open_panel(profile, session, "Variables")
    expect(panel).to_contain_text("No variables yet")
    session.ok("""
import pandas as pd
def a_function(): pass
sales = pd.DataFrame({"id": [2**60 + n for n in range(250)], "sum": [None, 2.0] * 125})
sales.index = pd.date_range("2024-01-01", periods=250)
word = "東京"
""")
    expect(panel.locator(".variable-name")).to_have_text(["sales", "word", "a_function"])
    expect(panel.get_by_role("button", name="word")).to_contain_text("'東京'")
    panel.get_by_label("Filter variables").fill("dataframe")
    expect(panel.locator(".variable-name")).to_have_text(["sales"])

    panel.get_by_role("button", name="DataFrame 250 × 2").click()
    viewer = page.get_by_role("dialog", name="sales")
    first_row = viewer.locator("tbody tr").first.locator("th, td")
    expect(first_row).to_have_text(["2024-01-01 00:00:00", str(2**60), "NaN"])
    viewer.get_by_role("button", name="Next page").click()
    expect(first_row.nth(1)).to_have_text(str(2**60 + 100))
    viewer.get_by_role("button", name="Last page").click()
    expect(viewer.locator("tbody tr")).to_have_count(50)
    expect(viewer.locator("tbody td").last).to_have_text("2.0")

    session.ok("del sales")
    viewer.get_by_role("button", name="Previous page").click()
    expect(viewer.get_by_role("alert")).to_contain_text("sales")


def test_a_running_cell_is_waited_for(profile, session):
    cell = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nlate = 1"
    session.post_cell(cell, background=True)
    _, panel = open_panel(profile, session, "Variables")
    expect(panel).to_contain_text("Variables are read when it ends")

    session.upload("go", b"")
    expect(panel.locator(".variable-name")).to_have_text(["late"])
    expect(panel).not_to_contain_text("Variables are read when it ends")


def test_looking_does_not_resume_a_paused_session_unasked(profile, session):
    session.ok("kept = 1")
    _, panel = open_panel(profile, session, "Variables")
    expect(panel.locator(".variable-name")).to_have_text(["kept"])

    session.client.post(f"{session.path}/pause").raise_for_status()
    expect(panel).to_contain_text("The session is paused")
    assert session.get()["state"] == "paused"

    panel.get_by_role("button", name="Resume to look").click()
    expect(panel.locator(".variable-name")).to_have_text(["kept"])
    assert session.get()["state"] != "paused"
