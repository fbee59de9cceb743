"""The panel of files, previews, and a cell's artifacts."""

import zipfile

from playwright.sync_api import expect

from tests.api.harness import wait_until
from tests.browser.displays import open_panel, png


def pick(page, button, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button, exact=True).click()
    chooser.value.set_files(files)


def in_memory(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def drop(locator, *paths):
    """As the desktop does. A script cannot make a drop that holds a folder."""
    box = locator.bounding_box()
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    devtools = locator.page.context.new_cdp_session(locator.page)
    for step in "dragEnter", "dragOver", "drop":
        devtools.send("Input.dispatchDragEvent", {"type": step, "data": data, **place})


def expect_file(session, path, content):
    wait_until(lambda: session.client.get(session.file_url(path)).content == content, path)


def preview(panel, name):
    panel.page.keyboard.press("Escape")
    panel.get_by_text(name, exact=True).click()
    return panel.page.get_by_role("dialog", name=name)


def test_files_and_folders_are_picked_or_dropped(profile, session, tmp_path):
    odd = "50% of #1 + é?.txt"
    (tmp_path / "my data/deep").mkdir(parents=True)
    (tmp_path / "my data/deep" / odd).write_bytes(b"\0\r\n")
    (tmp_path / "loose.txt").write_text("loose")
    page, panel = open_panel(profile, session, "Files")
    expect(panel).to_contain_text("No files yet")

    pick(page, "Upload", [in_memory(odd, b"picked"), in_memory("empty", b"")])
    expect(panel.locator(".folder .file-name")).to_have_text([odd, "empty"])
    assert session.download(odd) == b"picked"

    drop(panel, tmp_path / "my data")
    folder = panel.get_by_role("button", name="my data", exact=True)
    folder.click()
    expect_file(session, f"my data/deep/{odd}", b"\0\r\n")

    drop(folder, tmp_path / "loose.txt")
    expect(panel.locator(".folder .folder .file-name")).to_have_text(["deep", "loose.txt"])

    pick(page, "Upload a folder", tmp_path / "my data/deep")
    expect(panel.locator(".folder .file-name").first).to_have_text("deep")
    expect_file(session, f"deep/{odd}", b"\0\r\n")


def test_replacing_asks_first_and_a_cancel_keeps_the_old_file(own_profile, session):
    session.upload("data.bin", b"old")
    page, panel = open_panel(own_profile, session, "Files")
    question = page.get_by_role("dialog", name="Replace data.bin?")
    devtools = own_profile.context.new_cdp_session(page)
    devtools.send("Network.enable")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    devtools.send("Network.emulateNetworkConditions", slow)

    pick(page, "Upload", in_memory("data.bin", b"declined"))
    question.get_by_role("button", name="Cancel").click()

    pick(page, "Upload", in_memory("data.bin", bytes(4 << 20)))
    question.get_by_role("button", name="Replace").click()
    expect(panel.get_by_role("progressbar")).not_to_have_js_property("value", 0)
    with page.expect_event("requestfailed", lambda request: request.method == "PUT"):
        panel.get_by_role("button", name="Cancel data.bin").click()
    expect(panel.get_by_role("progressbar")).to_have_count(0)
    assert session.download("data.bin") == b"old"

    pick(page, "Upload", in_memory("data.bin", b"newer"))
    question.get_by_role("button", name="Replace").click()
    expect(panel.locator(".folder .file-size")).to_have_text("5 B")


def test_a_refused_upload_says_why_and_can_be_tried_again(profile, session):
    def limit_disk(disk_mb):
        session.client.patch(session.path, json={"limits": {"disk_mb": disk_mb}}).raise_for_status()

    limit_disk(1)
    page, panel = open_panel(profile, session, "Files")
    pick(page, "Upload", in_memory("large.bin", bytes(3 << 20)))
    expect(panel.get_by_role("alert")).to_contain_text("disk_mb")

    limit_disk(100)
    panel.get_by_role("button", name="Retry large.bin").click()
    expect(panel.locator(".folder .file-size")).to_have_text("3 MiB")


def test_the_tree_follows_cells_and_downloads_and_deletes(profile, session):
    page, panel = open_panel(profile, session, "Files")
    session.ok("!mkdir out; for n in $(seq 250); do echo $n > out/$n.txt; done; echo é > 'a b.txt'")

    panel.get_by_role("button", name="out", exact=True).click()
    inside = panel.locator(".folder .folder .file-name")
    expect(inside).to_have_text([f"{n}.txt" for n in range(1, 201)])
    panel.get_by_role("button", name="Show more files").click()
    expect(inside).to_have_count(250)

    with page.expect_download() as saved:
        page.locator(".artifacts").get_by_role("button", name="Download a b.txt").click()
    assert (saved.value.suggested_filename, saved.value.path().read_text()) == ("a b.txt", "é\n")
    assert "signature=" in saved.value.url, "it went through the page's memory"
    with page.expect_download() as saved:
        panel.get_by_text("out", exact=True).hover()
        panel.get_by_role("button", name="Download out").click()
    with zipfile.ZipFile(saved.value.path()) as archive:
        assert archive.read("250.txt") == b"250\n"

    for name in "out", "a b.txt":
        panel.get_by_role("button", name=f"Delete {name}").press("Enter")
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(panel).to_contain_text("No files yet")
    page.locator(".artifacts").get_by_text("a b.txt").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a b.txt")


def test_previews(profile, session):
    table = 'név;ár\r\n"Zü;\r\nrich";007,5\r\n'
    encodings = "utf-8-sig", "utf-16", "cp1252"
    for encoding in encodings:
        session.upload(f"{encoding}.csv", table.encode(encoding))
    files = {
        "cyrillic.txt": "привет".encode("cp1251"),
        "huge.csv": b"n,text\n"
        + b"".join(b"%d,%s\n" % (n, b"\xc3\xa9" * 500) for n in range(9000)),
        "line.png": png(21),
        "broken.png": b"not a picture",
        "binary": b"\x7fELF\0",
        "empty": b"",
    }
    for name, content in files.items():
        session.upload(name, content)
    _, panel = open_panel(profile, session, "Files")

    for encoding in encodings:
        dialog = preview(panel, f"{encoding}.csv")
        expect(dialog.locator("thead th")).to_have_text(["név", "ár"])
        expect(dialog.locator("tbody td")).to_have_text(["Zü; rich", "007,5"])

    dialog = preview(panel, "cyrillic.txt")
    dialog.get_by_label("Encoding").select_option(label="Cyrillic")
    expect(dialog.locator("pre")).to_have_text("привет")

    dialog = preview(panel, "huge.csv")
    expect(dialog).to_contain_text("The first 2 MiB of 8.6 MiB")
    dialog.get_by_role("button", name="Last page").click()
    expect(dialog.locator("tbody tr").last.locator("td")).to_have_text(["2084", "é" * 500])

    expect(preview(panel, "line.png").locator("img")).to_have_js_property("naturalWidth", 21)
    expect(preview(panel, "broken.png")).to_contain_text("damaged")
    expect(preview(panel, "binary")).to_contain_text("is not text")
    expect(preview(panel, "empty")).to_contain_text("This file is empty")
