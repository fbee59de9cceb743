"""Each kind of output, from a kernel and from a file."""

import re

from playwright.sync_api import expect

from tests.browser.displays import (
    code,
    display,
    html,
    in_base64,
    markdown,
    open_notebook,
    plotly,
    png,
    stream,
    style_of,
)

SQUARE = '<svg width="33" height="9"><rect width="100%" height="9" fill="#008080"/></svg>'


def expect_text(locator, text):
    """Unlike a string, a pattern is compared with the white space as it is."""
    expect(locator).to_have_text(re.compile(f"^{re.escape(text)}$"))


def test_streams_are_drawn_as_a_terminal_would(profile, session):
    cases = [
        (["10%\r", "55%\r", "done\r\n"], "done\n"),
        (["a 0\n\rb 0\x1b[A", "\n\rb 1\x1b[A", "\ra 1\n\n"], "a 1\nb 1\n"),
        (["wait\x1b[2K\x1b[1Gok\b\bOK"], "OK"),
        (["\x1b[?25l\x1b]0;title\x07<b>é\t東京</b>\x1b[", "0m\x1b["], "<b>é\t東京</b>"),
        (["\x1b[31mred\nstill\x1b[0m plain ", "\x1b[38;2;1;2;3;48;5;196mexact"], None),
    ]
    page = open_notebook(profile, session, *(code(*map(stream, parts)) for parts, _ in cases))

    for place, (_, shown) in enumerate(cases[:-1]):
        expect_text(page.locator(".terminal").nth(place), shown)
    colours = page.locator(".terminal").last
    expect_text(colours, "red\nstill plain exact")
    red = style_of(colours.get_by_text("red"), "color")
    assert style_of(colours.get_by_text("still"), "color") == red != style_of(colours, "color")
    expect(colours.get_by_text("exact")).to_have_css("color", "rgb(1, 2, 3)")
    expect(colours.get_by_text("exact")).to_have_css("background-color", "rgb(255, 0, 0)")


def test_a_running_cell_rewrites_its_bar_and_a_cut_one_shows_more(profile, session):
    page = open_notebook(profile, session)
    expect(page.get_by_role("tab", name="Files")).to_be_visible()
    cell = """
import os, time
for step in "one", "two":
    print(f"\\r{step}", end="", flush=True)
    while not os.path.exists(step): time.sleep(0.01)
print()
for n in range(3000): print(f"row {n}.")
"""
    session.post_cell(cell, background=True)
    output = page.locator(".terminal")
    for step in "one", "two":
        expect_text(output, step)
        session.upload(step, b"")

    expect(output).to_contain_text("characters cut")
    page.get_by_role("button", name="Show more").click()
    output.get_by_role("button", name="Unfold").click()
    expect(output).to_contain_text("row 1500.")
    expect(page.get_by_role("button", name="Show more")).to_have_count(0)


def test_floods_are_folded_and_keep_both_ends(profile, session):
    lines = stream([f"line {n}\n" for n in range(200_000)])
    one_line = stream("start" + "😀" * 300_000 + "end")
    displays = [display({"text/plain": f"display {n}"}) for n in range(1000)]
    page = open_notebook(profile, session, code(lines), code(one_line), code(*displays))

    many, long, listed = (page.locator(".outputs").nth(place) for place in range(3))
    expect(many).to_have_text(re.compile(r"^line 0\n[^U]*Unfold 199,\d+ lines[^U]*line 199999\n$"))
    expect(long).to_contain_text("😀end")
    assert re.fullmatch(r"start😀{9,60000}Unfold \d+ lines😀{9,60000}end", long.text_content())
    expect(listed).to_contain_text("display 99Unfold 800 outputsdisplay 900")


def test_what_libraries_display(profile, session):
    session.ok("""
import pandas as pd, matplotlib.pyplot as plt
from IPython.display import JSON, Math
from tqdm import trange
for _ in trange(2, desc="epoch", mininterval=0):
    list(trange(2, desc="batch", mininterval=0, leave=False))
frame = pd.DataFrame({"city": ["<Zürich>", "東京"], "n": [1, 2]})
display(frame.style.highlight_max("n", color="#ff0"), frame)
display(Math(r"\\frac{a}{b}"), JSON({"outer": {"inner": "deep"}}))
plt.figure(figsize=(2, 1)).gca().plot([1, 2]);
""")
    session.run("def look():\n    return frame['nope']\nlook()")
    page = open_notebook(profile, session)

    expect(page.locator(".stderr")).to_have_text(re.compile(r"^epoch: 100%[^\n]*\s*$"))
    styled, plain = page.locator(".outputs table").first, page.locator(".outputs table").last
    expect(plain.get_by_role("cell", name="<Zürich>")).to_be_visible()
    expect(styled.get_by_role("cell", name="2")).to_have_css("background-color", "rgb(255, 255, 0)")
    expect(page.locator(".katex .mfrac")).to_be_visible()
    page.wait_for_function("document.querySelector('.output-image')?.naturalWidth > 100")

    page.locator(".json").get_by_text("outer").click()
    expect(page.locator(".json")).to_contain_text('inner: "deep"')

    traceback = page.locator(".traceback")
    expect(traceback.get_by_text("return frame['nope']")).to_be_visible()
    expect(traceback.get_by_text("KeyError: 'nope'").last).to_be_visible()
    in_pandas = traceback.get_by_text("pandas/core/frame.py").first
    expect(in_pandas).to_be_hidden()
    traceback.get_by_text("frames in pandas").last.click()
    expect(in_pandas).to_be_visible()


def test_outputs_from_other_programs_and_damaged_ones(profile, session):
    coloured = ["\x1b[0;31mOops\x1b[0m  Traceback", "\x1b[0;31mOops\x1b[0m: why"]
    cell = code(
        display({"image/svg+xml": [SQUARE]}),
        display({"image/png": in_base64(png(40)) + "\n"}, **{"image/png": {"width": 20.0}}),
        display({"application/vnd.jupyter.widget-view+json": {}, "text/plain": ["Sli", "der"]}),
        display({"application/x-unheard-of": 1}),
        display(None),
        stream(7),
        {"output_type": "error", "ename": "Oops", "evalue": "why", "traceback": coloured},
        {"output_type": "error", "ename": "Bare", "evalue": "no frames", "traceback": None},
        html("<style>/* a <b> */ b { color: rgb(1, 2, 3) }</style><b>styled</b>"),
    )
    page = open_notebook(profile, session, cell)

    vector, bitmap = page.locator(".output-image").first, page.locator(".output-image").last
    expect(vector).to_have_js_property("naturalWidth", 33)
    expect(bitmap).to_have_js_property("naturalWidth", 40)
    expect(bitmap).to_have_css("width", "20px")
    expect(page.get_by_text("Slider")).to_be_visible()
    expect(page.get_by_text("cannot be shown here: application/x-unheard-of")).to_be_visible()
    expect(page.locator(".traceback")).to_have_text(["Oops Traceback Oops: why", "Bare: no frames"])
    expect(page.get_by_text("styled")).to_have_css("color", "rgb(1, 2, 3)")


def test_markdown(profile, session):
    session.upload("my pictures/é.png", png(21))
    session.upload("notes.txt", b"from the workspace")
    source = r"""# Title
$a_1 * b_2 * c$ costs $5 or $10, says `$code$`, and $\nonsense$.
$$
x

- y
$$
> $$
> q
> $$

<center>\(z\)</center>

```python
return "<$text$>"
```
![file](my%20pictures/é.png) ![pasted](attachment:a%20b.png) ![lost](lost.png) [notes](./notes.txt)
"""
    attachments = {"a b.png": {"image/png": in_base64(png(22))}}
    page = open_notebook(profile, session, markdown(source, attachments=attachments))

    prose = page.locator(".markdown")
    expect(prose.get_by_role("heading", name="Title")).to_be_visible()
    expect(prose.locator(".katex annotation")).to_have_text(["a_1 * b_2 * c", "x - y", "q", "z"])
    expect(prose).to_contain_text(r"costs $5 or $10, says $code$, and $\nonsense$.")
    expect(prose.locator("pre span")).to_have_text(["return", '"<$text$>"'])
    expect(prose.get_by_alt_text("file")).to_have_js_property("naturalWidth", 21)
    expect(prose.get_by_alt_text("pasted")).to_have_js_property("naturalWidth", 22)
    expect(prose.get_by_text("Image not shown: lost")).to_be_visible()
    prose.get_by_role("link", name="notes").click()
    expect(page.get_by_role("dialog")).to_contain_text("from the workspace")


def test_a_plotly_chart_is_interactive_at_once_and_follows_the_theme(profile, session):
    bars = [{"type": "bar", "name": name, "y": [1, 2]} for name in ("north", "south")]
    page = open_notebook(profile, session, code(plotly(data=bars, layout={"height": 300})))

    chart = page.frame_locator("iframe")
    expect(chart.locator(".bars .point")).to_have_count(4)
    expect(page.locator("iframe")).to_have_css("height", "300px")
    chart.locator(".legendtoggle").first.click()
    expect(chart.locator(".bars .point")).to_have_count(2)

    with page.expect_download() as saved:
        chart.get_by_role("button", name="Save as PNG").click()
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")

    light = style_of(chart.locator(".main-svg").first, "backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(chart.locator(".main-svg").first).not_to_have_css("background-color", light)
