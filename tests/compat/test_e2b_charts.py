"""The data that E2B's clients get with a figure."""

import pytest
from e2b_code_interpreter.charts import ChartType, ScaleType

from tests.compat.e2b_cells import ok

SMALL = """
import datetime, numpy as np, matplotlib.pyplot as plt
plt.rcParams.update({"figure.figsize": (3, 2), "figure.dpi": 40})
"""


@pytest.fixture(scope="module")
def draw(shared):
    ok(shared, SMALL + "1")
    assert ok(shared, "import sys; 'e2b_charts' in sys.modules").text == "False"

    def chart_of(code):
        execution = ok(shared, f"{code};")
        assert execution.logs.stderr == []
        (result,) = execution.results
        assert result.png
        assert not result.is_main_result
        return result.chart

    return chart_of


def test_a_line_chart(draw):
    chart = draw(
        "plt.plot([datetime.date(2024, 1, d) for d in (1, 2)], [1, 100], label='Łódź')\n"
        "plt.yscale('log'); plt.title('Rain'); plt.ylabel('Depth (mm)'); plt.show()"
    )
    assert (chart.type, chart.title, chart.y_unit) == (ChartType.LINE, "Rain", "mm")
    assert (chart.x_scale, chart.y_scale) == (ScaleType.DATETIME, ScaleType.LOG)
    (line,) = chart.elements
    assert line.label == "Łódź"
    assert [(day[:10], depth) for day, depth in line.points] == [
        ("2024-01-01", 1),
        ("2024-01-02", 100),
    ]


def test_a_gap_in_a_line_is_null(draw):
    assert draw("plt.plot([1, np.nan, 3])").elements[0].points == [(0, 1), (1, None), (2, 3)]


def test_a_bar_chart(draw):
    chart = draw("plt.bar(['a', 'b'], [3, 4], label='sales')")
    assert [(bar.label, bar.group, bar.value) for bar in chart.elements] == [
        ("a", "sales", 3),
        ("b", "sales", 4),
    ]


def test_subplots_are_a_superchart(draw):
    chart = draw(
        "_, (a, b, c) = plt.subplots(1, 3)\n"
        "a.scatter([1], [2]); b.pie([1, 3], labels=['x', 'y'])\n"
        "c.boxplot([[1, 2, 3], [2, 5, 8]], patch_artist=True)"
    )
    scatter, pie, box = chart.elements
    assert (scatter.type, scatter.elements[0].points) == (ChartType.SCATTER, [(1, 2)])
    assert [(piece.label, piece.angle) for piece in pie.elements] == [("x", 90), ("y", 270)]
    assert (box.type, box.elements[0].median) == (ChartType.BOX_AND_WHISKER, 2)


def test_another_kind_is_unknown(draw):
    assert draw("plt.imshow([[1, 2]])").type == ChartType.UNKNOWN


def test_a_failure_to_extract_leaves_the_picture(draw):
    assert draw("plt.plot([1, 2]); plt.gcf().get_axes = lambda: 1 / 0") is None
