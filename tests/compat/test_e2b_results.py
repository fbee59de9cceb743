"""The formats of E2B's results, none of which reach the cells of other doors."""

import base64
import json

import pytest

from tests.compat.e2b_cells import native, ok

IMAGE = "from PIL import Image; image = Image.new('RGB', (3, 2), 'red')\n"


def only(sandbox, code):
    (result,) = ok(sandbox, code).results
    return result


def test_every_format_has_its_field(shared):
    result = only(
        shared,
        r"""
class Everything:
    def __repr__(self): return "plain"
    def _repr_html_(self): return "<b>é</b>"
    def _repr_markdown_(self): return "*m*"
    def _repr_svg_(self): return "<svg/>"
    def _repr_png_(self): return b"\x89PNG"
    def _repr_jpeg_(self): return b"\xff\xd8"
    def _repr_pdf_(self): return b"%PDF"
    def _repr_latex_(self): return "$x$"
    def _repr_json_(self): return {"a": 1}
    def _repr_javascript_(self): return "f()"
    def _repr_mimebundle_(self, **_): return {"text/csv": "a,b", "application/geo+json": {"b": 2}}
Everything()
""",
    )
    assert (result.text, result.html, result.markdown) == ("plain", "<b>é</b>", "*m*")
    assert (result.svg, result.latex, result.javascript) == ("<svg/>", "$x$", "f()")
    decoded = [base64.b64decode(text) for text in (result.png, result.jpeg, result.pdf)]
    assert decoded == [b"\x89PNG", b"\xff\xd8", b"%PDF"]
    assert result.json == {"a": 1}
    assert result.extra == {"text/csv": "a,b", "application/geo+json": {"b": 2}}


def test_only_the_last_expression_is_the_main_result(shared):
    execution = ok(shared, "display('shown', display_id=True).update('again'); \"it's\"")
    assert [(r.text, r.is_main_result) for r in execution.results] == [
        ("shown", False),
        ("it's", True),
    ]
    assert json.loads(execution.to_json())["results"][1] == {"text": "it's"}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("{'a': [1, 2.5, None, True], 3: ('NaN',)}", {"a": [1, 2.5, None, True], "3": ["NaN"]}),
        ("[float('nan'), float('inf'), 2**70]", [None, None, 2**70]),
        ("import numpy as np; [np.int8(1), np.eye(1), np.float32('nan')]", [1, [[1.0]], None]),
        ("import datetime; [datetime.date(2024, 1, 2)]", ["2024-01-02"]),
        ("[object()]", None),
        ("loop = []; loop.append(loop); loop", None),
        ("(1, 2)", None),
    ],
)
def test_lists_and_dicts_of_data_are_also_json(shared, code, expected):
    result = only(shared, code)
    assert result.json == expected
    assert result.text


def test_a_table_has_its_data(shared):
    result = only(
        shared,
        """
import pandas as pd
pd.DataFrame({
    "day": pd.to_datetime(["2024-01-02 03:04", None]), "price": [1.5, None], "city": ["Łódź", None],
    "units": pd.array([2**60 + 1, None], "Int64"), 7: pd.Categorical(["a", "b"]),
}, index=["x", "y"])
""",
    )
    assert result.data == {
        "day": ["2024-01-02T03:04:00", None],
        "price": [1.5, None],
        "city": ["Łódź", None],
        "units": [2**60 + 1, None],
        "7": ["a", "b"],
    }
    assert "<table" in result.html
    assert only(shared, "pd.DataFrame({'n': range(5000)})").data == {"n": list(range(5000))}


@pytest.mark.parametrize(
    "code",
    [
        "import pandas as pd; pd.DataFrame({'n': range(3_000_000)})",
        "import numpy as np; [np.zeros(1_500_000)] * 1000",
        "'x' * (9 << 20)",
        "from IPython.display import HTML; HTML('x' * (17 << 20))",
    ],
)
def test_what_is_too_large_for_a_result_is_said_to_be_missing(shared, code):
    execution = ok(shared, code)
    assert execution.text
    assert "[warmcell: " in "".join(execution.logs.stderr)


def test_long_sequences_are_not_abbreviated(shared):
    assert only(shared, "tuple(range(1500))").text.endswith("1499)")


def test_an_image_is_displayed_when_it_is_shown_or_saved(shared):
    for code in "image.show()", "image.save('red.gif')":
        assert base64.b64decode(only(shared, IMAGE + code).png).startswith(b"\x89PNG")
    assert ok(shared, "Image.open('red.gif').format").text == "GIF"
    assert ok(shared, "import io; image.save(io.BytesIO(), 'png')").results == []


def test_other_doors_cells_get_none_of_it(server, shared):
    ok(shared, "list(range(1500))")
    reply = native(server, shared).ok(
        f"{IMAGE}image.save('red.png')\n"
        "import pandas as pd, matplotlib.pyplot as plt\n"
        "display([1], pd.DataFrame({'a': [1]})); plt.plot([1, 2]); plt.show()\n"
        "list(range(1500))"
    )
    assert [sorted(output["data"]) for output in reply["outputs"]] == [
        ["text/plain"],
        ["text/html", "text/plain"],
        ["image/png", "text/plain"],
        ["text/plain"],
    ]
    assert reply["result"].endswith("...]")
