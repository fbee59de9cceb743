"""Opening and downloading notebooks as other programs write them."""

import json

import nbformat
from playwright.sync_api import expect

from tests.browser.tab import Tab, code_cell

DOT = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
COLAB_FRAME = """<div class="colab-df-container"><table><tr><td>Oslo</td></tr></table>
<button style="display:none"><svg viewBox="0 0 9 9"><path d="M0 0h9v9z"/></svg></button>
<script>google.colab.output</script></div>"""
NUMBERS = {"big": 2**70 + 1, "whole": 1.0, "tiny": 1e-07, "__proto__": {"a": -0.0}}


def notebook_of(cells, minor, **metadata):
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": minor}


def text_cell(kind, source, **fields):
    return {"cell_type": kind, "metadata": {}, "source": source} | fields


def open_file(page, name, content):
    with page.expect_file_chooser() as chooser:
        Tab(page).click("Open .ipynb")
    chooser.value.set_files({"name": name, "mimeType": "application/json", "buffer": content})
    return Tab(page)


def spelled(value):
    """Unlike ==, this tells 1.0 from 1."""
    return json.dumps(value, sort_keys=True, indent=1)


def test_a_notebook_comes_back_as_it_was_but_for_the_edit(page):
    result = {
        "output_type": "execute_result",
        "execution_count": 7,
        "data": {"application/vnd.unknown+json": NUMBERS, "text/plain": ["first\n", "second"]},
        "metadata": {"scale": 2.0},
    }
    cells = [
        text_cell(
            "markdown",
            ["# Résumé 数据\r\n", "![dot](attachment:dot.png)"],
            id="intro",
            attachments={"dot.png": {"image/png": DOT}},
        ),
        code_cell(
            ["x = '😀\0\\ud83d'\r\n", "\ud83d"],
            id="kept",
            execution_count=7,
            outputs=[result],
            metadata={"tags": ["slow"], "vscode": {"languageId": "python"}, "numbers": NUMBERS},
        ),
        text_cell(
            "raw",
            ["\\newpage\u2028<<<<<<< no conflict"],
            id="raw",
            metadata={"format": "text/latex"},
        ),
        code_cell([], id="edited", metadata={"jupyter": {"source_hidden": False}}),
    ]
    given = notebook_of(cells, 5, widgets={"state": NUMBERS}, language_info={"name": "python"})
    windows = json.dumps(given, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    tab = open_file(page, "My résumé.ipynb", windows)
    expect(page.get_by_label("Title", exact=True)).to_have_value("My résumé")
    expect(tab.cell(0).get_by_role("img", name="dot")).to_be_visible()
    expect(tab.result(1)).to_have_text("first\nsecond")

    tab.write(3, "a\nb")
    expect(page.locator(".saving")).to_have_text("Saved")
    page.reload()
    cells[3]["source"] = ["a\n", "b"]
    cells[1]["source"][1] = "\N{REPLACEMENT CHARACTER}"
    back = tab.download()
    assert spelled(back) == spelled(given)
    nbformat.validate(back)


def test_a_colab_notebook_shows_plain_tables_and_gets_no_ids_that_its_version_forbids(page):
    cell = code_cell(["6 * 7"], metadata={"id": "Zx9-q", "executionInfo": {"timestamp": 17e11}})
    cell["outputs"] = [
        {"output_type": "display_data", "metadata": {}, "data": {"text/html": COLAB_FRAME}}
    ]
    given = notebook_of([cell], 0, colab={"provenance": []}, accelerator="GPU")
    tab = open_file(page, "colab.ipynb", json.dumps(given).encode())
    expect(tab.result(0).locator("td, svg, .scripted-bar")).to_have_text(["Oslo"])
    tab.click("Run all")
    expect(tab.result(0)).to_have_text("42")
    back = tab.download()
    nbformat.validate(back)
    assert spelled(back["metadata"]) == spelled(given["metadata"])
    assert back["cells"][0].keys() == cell.keys()
    assert spelled(back["cells"][0]["metadata"]) == spelled(cell["metadata"])


def test_what_is_unknown_is_kept_and_ids_are_mended(page):
    cells = [
        {"cell_type": "sql", "id": "same", "metadata": {}, "query": {"from": "t"}},
        code_cell(["1"], id="same", future=True, outputs=[{"output_type": "hologram", "x": 1}]),
        code_cell(["2"]),
    ]
    given = notebook_of(cells, 9, kernelspec={"name": "ir", "language": "R"}) | {"extra": [1]}
    tab = open_file(page, "future.ipynb", json.dumps(given).encode())
    expect(page.locator(".toasts")).to_contain_text("written for R")
    expect(tab.cell(0)).to_contain_text("“sql”")
    back = tab.download()
    ids = [cell.pop("id") for cell in back["cells"]]
    assert ids[0] == "same" and len(set(ids)) == 3
    del cells[0]["id"], cells[1]["id"]
    assert back == given


def test_a_broken_file_is_refused_with_the_reason_and_makes_no_session(page, server):
    before = server.client.get("/v1/sessions").json()["sessions"]
    whole = json.dumps(notebook_of([code_cell("1")], 5), indent=1)
    for content, reason in [
        (b"", "it is empty"),
        (whole[:-20].encode(), "it is not valid JSON"),
        (whole.replace("\n", "\n<<<<<<< HEAD\n", 1).encode(), "it has a merge conflict"),
        (b"<!DOCTYPE html>", "it is a web page"),
        (b"PK\x03\x04\xc3\x28", "it is not text in UTF-8"),
        (b"[1]", "it has no list of cells"),
        (b'{"nbformat": 3, "worksheets": []}', "it is in the old nbformat 3"),
        (b'{"cells": [{"cell_type": "raw"}, 3]}', "cell 2 has no cell_type"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "the source of cell 1 is not text"),
        (b'{"cells": [{"cell_type": "code", "outputs": [null]}]}', "the outputs of cell 1"),
    ]:
        open_file(page, "bad.ipynb", content)
        expect(page.locator(".toasts")).to_contain_text(f"bad.ipynb cannot be opened: {reason}")
    assert len(server.client.get("/v1/sessions").json()["sessions"]) == len(before)
