"""Charts and other rich outputs: each once, and legible in any script."""

import base64

import pytest

PLOTLY = "application/vnd.plotly.v1+json"
PYPLOT = "import matplotlib.pyplot as plt\n"

LABELS = [
    "Lượng mưa ở Đà Nẵng",
    "各城市降雨量 臺灣",
    "くだものの売上 バナナ",
    "한국어 매출",
    "مبيعات الربع الأول",
    "שלום",
    "वर्षा",
    "ปริมาณน้ำฝน",
    "面积 $x^2$",
]
WRITE_LABELS = f"""
for row, label in enumerate({LABELS}):
    plt.figtext(0.1, row / 10, label)
    plt.figtext(0.5, row / 10, label, weight="bold")
"""


def bundles(reply):
    return [output["data"] for output in reply["outputs"] if "data" in output]


def pictures(reply):
    found = [base64.b64decode(data["image/png"]) for data in bundles(reply) if "image/png" in data]
    assert all(picture.startswith(b"\x89PNG") for picture in found)
    return found


@pytest.mark.parametrize(
    "style",
    [
        "",
        "import seaborn; seaborn.set_theme()",
        "plt.style.use('classic')",
        "plt.rcdefaults(); plt.rc('font', family='monospace')",
    ],
)
def test_labels_in_other_scripts_miss_no_glyph(session, style):
    reply = session.ok(PYPLOT + style + WRITE_LABELS)
    assert (len(pictures(reply)), reply["stderr"]) == (1, "")


@pytest.mark.parametrize("label", ["\U00013000", "\U00013000 $x$"])
def test_a_glyph_that_no_font_has_is_reported(session, label):
    assert "glyph" in session.ok(PYPLOT + f"plt.title({label!r})")["stderr"].lower()


def test_two_characters_are_not_drawn_as_the_same_box(session):
    rain, snow = (pictures(session.ok(PYPLOT + f"plt.figtext(0, 0, '{c}')")) for c in "雨雪")
    assert rain != snow


def test_saved_vector_files_miss_no_glyph(session):
    save = "for kind in 'pdf', 'svg', 'eps': plt.savefig('chart.' + kind)"
    assert session.ok(PYPLOT + WRITE_LABELS + save)["stderr"] == ""
    assert b"WenQuanYi" in session.download("chart.pdf")


def test_a_pdf_can_use_the_standard_postscript_fonts(session):
    style = "plt.rcParams.update({'pdf.use14corefonts': True, 'font.family': 'Times'})\n"
    session.ok(PYPLOT + style + "plt.figtext(0, 0, 'AVA'); plt.savefig('chart.pdf'); plt.close()")
    assert b"/BaseFont /Times-Roman" in session.download("chart.pdf")


def test_a_font_that_is_not_installed_is_reported_once_and_replaced(session):
    reply = session.ok(PYPLOT + "plt.rc('font', family='Absent Sans')" + WRITE_LABELS)
    assert reply["stderr"].count("'Absent Sans' not found") == 1
    assert "glyph" not in reply["stderr"].lower()


def test_the_hosts_other_fonts_are_read_when_a_chart_asks_for_one(session):
    session.ok("from matplotlib import font_manager as fonts")
    knows_bold = "any(f.fname.endswith('/Loma-Bold.otf') for f in fonts.fontManager.ttflist)"
    assert session.ok(knows_bold)["result"] == "False"
    session.ok("fonts.findfont('Absent Sans')")
    assert session.ok(knows_bold)["result"] == "True"


@pytest.mark.parametrize(
    "code",
    [
        "import matplotlib; matplotlib.use('Agg'); plt.plot([1, 2]); plt.show()",
        "import matplotlib; matplotlib.use('TkAgg'); plt.plot([1, 2]); plt.show(); plt.show()",
        "%matplotlib widget\nplt.plot([1, 2])",
        "figure = plt.figure(); plt.plot([1, 2]); figure.show(); figure",
        "plt.plot([1, 2]); plt.savefig('chart.png'); plt.show(); plt.figure()",
        "import pandas; pandas.Series([1, 2]).plot()",
        "import seaborn; seaborn.relplot(x=[1, 2], y=[2, 1])",
        "import seaborn.objects as so; so.Plot(x=[1, 2], y=[2, 1]).add(so.Dot())",
        "import sympy; sympy.plot(sympy.Symbol('x') ** 2)",
        "from PIL import Image; Image.new('RGBA', (8, 8), 'teal').show()",
    ],
)
def test_a_chart_is_shown_once_and_not_in_the_next_cell(session, code):
    reply = session.ok(PYPLOT + code)
    assert (len(pictures(reply)), reply["stderr"]) == (1, "")
    assert session.ok("plt.show()")["outputs"] == []


def test_a_figure_that_changed_is_shown_again(session):
    (before,) = pictures(session.ok(PYPLOT + "figure, axes = plt.subplots()"))
    (after,) = pictures(session.ok("axes.plot([1, 2]); figure"))
    assert before != after


@pytest.mark.parametrize(
    "ending",
    [
        "figure",
        "figure.show()",
        "figure.show(renderer='browser')",
        "import plotly.io as pio; pio.renderers.default = 'notebook'; pio.show(figure)",
    ],
)
def test_a_plotly_figure_is_its_json_whatever_the_renderer(session, ending):
    reply = session.ok(
        "import plotly.graph_objects as go\n"
        "figure = go.Figure(go.Bar(x=['tea', 'rice'], y=[12, float('nan')]))\n" + ending
    )
    (data,) = bundles(reply)
    assert set(data) == {PLOTLY, "text/plain"}
    assert data[PLOTLY]["data"] == [{"type": "bar", "x": ["tea", "rice"], "y": [12, None]}]
    assert data["text/plain"] == "<plotly Figure: bar>"
    assert reply["stdout"] + reply["stderr"] == ""


@pytest.mark.parametrize(
    ("code", "mime_type", "part"),
    [
        ("import sympy; sympy.sqrt(8)", "text/latex", r"2 \sqrt{2}"),
        ("import polars; polars.DataFrame({'n': [41]})", "text/html", "<td>41</td>"),
        ("import pandas; pandas.DataFrame({'n': [41]}).style", "text/html", ">41</td>"),
    ],
)
def test_a_rich_value_comes_with_plain_text(session, code, mime_type, part):
    (data,) = bundles(session.ok(code))
    assert part in data[mime_type]
    assert data["text/plain"]
