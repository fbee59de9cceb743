"""Working in the notebook, and what it says when a cell goes wrong."""

import re
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.api.harness import wait_until
from tests.browser.tab import Tab, history, store, until_file


def test_upload_analyse_chart_and_download(page):
    tab = Tab(page)
    tab.click("New session")
    with page.expect_file_chooser() as chooser:
        tab.click("Upload")
    table = "region,amount\r\nnörth,3\r\nsouth,4\r\nnörth,5\r\n".encode("utf-8-sig")
    chooser.value.set_files({"name": "our sales.csv", "mimeType": "text/csv", "buffer": table})
    expect(page.get_by_role("button", name="Download our sales.csv")).to_be_attached()

    totals = tab.run(
        "import pandas as pd\nt = pd.read_csv('our sales.csv').groupby('region').sum()\nt"
    )
    expect(totals.get_by_role("row").filter(has_text="nörth")).to_contain_text("8")
    expect(tab.cell(0).locator(".cell-status")).to_have_text(re.compile(r"Done[\d.]+ m?s"))
    chart = tab.run("t.plot.bar().figure.savefig('chart.png')")
    expect(chart.get_by_role("img")).to_be_visible()
    with page.expect_download() as download:
        chart.get_by_role("button", name="Download chart.png").click()
    assert Path(download.value.path()).read_bytes().startswith(b"\x89PNG")

    notebook = tab.download()
    nbformat.validate(notebook)
    assert [cell["execution_count"] for cell in notebook["cells"]] == [1, 2, None]
    assert "image/png" in notebook["cells"][1]["outputs"][0]["data"]
    assert [cell["metadata"] for cell in notebook["cells"]] == [{}, {}, {}]


def test_output_streams_and_an_interrupt_calls_off_the_queue(profile, session):
    store(session, f"x = 7; print('begun')\n{until_file('never')}", "x = 8", "")
    tab = Tab.open(profile, session)
    tab.click("Run all")
    expect(tab.result(0)).to_have_text("begun")
    tab.expect_status(1, "queued")
    wait_until(lambda: len(history(session)) == 2, "both cells are on the server")
    tab.expect_state("Busy")

    tab.click("Interrupt")
    tab.expect_status(0, "interrupted")
    tab.expect_status(1, "skipped")
    tab.expect_state("Idle")
    expect(tab.run("x")).to_have_text("7")

    tab.click("Restart")
    tab.confirm("Restart")
    expect(tab.page.locator(".toasts")).to_contain_text("restarted")
    expect(tab.run("x", "error")).to_contain_text("NameError")


def test_run_all_stops_at_an_error_and_skipped_cells_keep_their_outputs(profile, session):
    store(session, "1 / 1", "print('later')")
    tab = Tab.open(profile, session)
    tab.click("Run all")
    expect(tab.result(1)).to_have_text("later")

    tab.write(0, "1 / 0")
    tab.click("Run all")
    expect(tab.result(0)).to_contain_text("ZeroDivisionError")
    tab.expect_status(1, "skipped")
    expect(tab.result(1)).to_have_text("later")


def test_limits_and_crashes_are_explained_with_what_survived(profile, session):
    tab = Tab.open(profile, session)

    def set_limits(seconds):
        tab.page.get_by_label("Time for a cell").fill(seconds)
        tab.page.get_by_label("Memory, in MiB").fill("200")
        tab.click("Apply")
        expect(tab.page.get_by_role("dialog")).to_have_count(0)

    tab.run("import os, socket, time; x = 1; link = socket.socket()")
    tab.choose("Time and memory limits")
    set_limits("0.2")
    said = tab.run("time.sleep(600)", "timeout").locator(".explanation")
    expect(said).to_contain_text("past its timeout of 0.2 s")
    expect(said).to_contain_text("or raise the time limit. The variables are kept.")
    tab.click("Change limits")
    set_limits("")

    said = tab.run("x = 2; os.abort()", "crashed").locator(".explanation")
    expect(said).to_contain_text("rolled back to what they were before this cell")
    expect(said).to_contain_text("files were not. These did not come back: link.")

    said = tab.run("x = 3; big = b'x' * 400_000_000", "out_of_memory").locator(".explanation")
    expect(said).to_contain_text("ran out of memory: the session's limit is 200 MiB.")
    expect(said).to_contain_text("rolled back")
    expect(tab.run("x")).to_have_text("1")


def test_input_long_output_and_changing_displays(profile, session):
    tab = Tab.open(profile, session)
    asked = tab.run("import getpass; input('Name? ') + getpass.getpass('Word? ')[::-1]", "running")
    expect(asked.get_by_label("Name?")).to_be_focused()
    tab.page.keyboard.type("Zoë\n")
    expect(asked.get_by_label("Word?")).to_have_attribute("type", "password")
    asked.get_by_label("Word?").fill("terces")
    tab.click("Send")
    expect(asked).to_contain_text("'Zoësecret'")
    expect(asked).not_to_contain_text("terces")

    long = tab.run("print('a' * 40_000 + 'middle' + 'z' * 40_000)")
    expect(long).to_contain_text("characters cut")
    tab.click("Show more")
    expect(long).not_to_contain_text("characters cut")
    assert "middle" in "".join(tab.download()["cells"][1]["outputs"][0]["text"])

    steps = [
        "from IPython.display import clear_output; print('first')",
        "clear_output(); shown = display(2, display_id=True)",
        "shown.update(3)",
    ]
    code = "".join(f"{step}\n{until_file(n)}\n" for n, step in enumerate(steps))
    changing = tab.run(code, "running")
    for n, text in enumerate(["first", "2", "3"]):
        expect(changing).to_have_text(text)
        session.upload(str(n), b"")
    tab.expect_status(2, "ok")
