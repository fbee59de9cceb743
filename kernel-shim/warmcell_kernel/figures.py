"""The matplotlib backend. It shows each figure once, as a PNG, and then closes it."""

import io
from typing import Any

import matplotlib.pyplot as plt
from IPython.core.formatters import DisplayFormatter
from IPython.display import display
from matplotlib._pylab_helpers import Gcf
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL.Image import Image

FigureCanvas = FigureCanvasAgg  # With `show`, all that matplotlib asks of a backend.

_shown: dict[Artist, bytes] = {}  # The last picture that this cell made of each figure.
_touched: set[Artist] = set()  # Those that may have changed since.


def become_backend() -> None:
    """Before there is a shell, which an older matplotlib would hook into in a way that fails."""
    plt.switch_backend(f"module://{__name__}")
    plt.uninstall_repl_displayhook()


def install(formatter: DisplayFormatter) -> None:
    # Scripts ask for "Agg" or a window out of habit, and still mean their charts to be seen.
    vars(plt)["switch_backend"] = lambda newbackend: None
    Figure.show = _show_figure  # type: ignore[assignment]
    Image.show = _show_image  # type: ignore[assignment]
    formatter.formatters["image/png"].for_type(Figure, _render)


def show(*_args: Any, **_kwargs: Any) -> None:
    """Shows and closes every open figure. IPython catches the error of one that cannot be drawn."""
    for number in sorted(Gcf.figs):
        _show_figure(Gcf.figs[number].canvas.figure)
        Gcf.destroy(number)


def are_open() -> bool:
    return bool(Gcf.figs)


def is_on_show(value: object) -> bool:
    """Whether `value` is a figure that this cell has already shown as it looks now."""
    if not isinstance(value, Figure) or value not in _shown:
        return False
    # Saving a figure touches it too, so only the picture can tell.
    return value not in _touched or _shown[value] == _draw(value)


def forget_shown() -> None:
    _shown.clear()
    _touched.clear()


def discard() -> None:
    """Leaves nothing that could turn up in the next cell."""
    forget_shown()
    if Gcf.figs:
        Gcf.destroy_all()


def _show_figure(figure: Figure, warn: bool = True) -> None:
    if not _is_blank(figure) and not is_on_show(figure):
        display(figure)


def _show_image(image: Image, title: str | None = None) -> None:
    """Pillow would prefer any desktop viewer that the host has."""
    display(image)


def _is_blank(figure: Figure) -> bool:
    return figure.get_children() == [figure.patch]


def _draw(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.canvas.print_figure(
        png, format="png", dpi=figure.dpi, facecolor=figure.get_facecolor(), bbox_inches="tight"
    )
    return png.getvalue()


def _render(figure: Figure) -> bytes | None:
    if _is_blank(figure):
        return None
    # Noted first, so that a figure that cannot be drawn is reported only once.
    _shown[figure] = b""
    try:
        _shown[figure] = _draw(figure)
    finally:
        _touched.discard(figure)
        figure.stale_callback = _on_change
    return _shown[figure]


def _on_change(figure: Artist, _stale: bool) -> None:
    if figure in _shown:
        _touched.add(figure)
