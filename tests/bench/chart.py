"""The comparisons that have a target, as one picture."""

from collections.abc import Sequence

from .comparison import Comparison


def draw(comparisons: Sequence[Comparison], path: str) -> None:
    from matplotlib.figure import Figure

    rows = [(one.measure, one.ratio) for one in comparisons if one.measure.target and one.ratio]
    titles = [measure.title for measure, _ in rows]
    figure = Figure(figsize=(9, 1 + 0.32 * len(rows)), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.barh(titles, [ratio - 1 for _, ratio in rows], left=1, color="#d9772b")
    for row, (measure, ratio) in enumerate(rows):
        axes.text(1.1 * max(ratio, measure.target), row, f"{ratio:.3g}", va="center")
    targets = [measure.target for measure, _ in rows]
    axes.scatter(targets, titles, marker="|", s=260, color="black", label="Target", zorder=3)
    axes.set(xscale="log", xlim=(1, 900), xlabel="Jupyter's time or memory, over warmcell's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path)
