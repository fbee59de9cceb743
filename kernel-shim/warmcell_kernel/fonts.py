"""Lets matplotlib draw text in other scripts, whichever font a chart asks for.

The fallbacks go into the font manager, because themes and styles overwrite `rcParams`.
"""

import contextlib
import functools
import glob
import logging
from typing import Any

from matplotlib import _mathtext, font_manager
from matplotlib.font_manager import FontProperties

# Tried in this order, after matplotlib's own DejaVu Sans, which has Vietnamese, Arabic and Hebrew.
_FALLBACK_FILES = (
    "wqy-microhei.ttc",  # Chinese, Japanese and Korean.
    "Lohit-Devanagari.ttf",
    "Loma.otf",  # Thai.
)

_manager: Any = font_manager.fontManager
_find_font = _manager.findfont
_find_fonts = _manager._find_fonts_by_props
_get_math_glyph = _mathtext.UnicodeFonts._get_glyph

_fallbacks: list[str] = []
_logged: set[str] = set()


def install() -> None:
    _fallbacks.append(_find_font("DejaVu Sans"))
    for name in _FALLBACK_FILES:
        for path in glob.glob(f"/usr/share/fonts/**/{name}", recursive=True)[:1]:
            _manager.addfont(path)
            _fallbacks.append(_first_face(path))

    _manager._find_fonts_by_props = _find_fonts_with_fallbacks
    _manager.findfont = vars(font_manager)["findfont"] = _find_font_anywhere
    _mathtext.UnicodeFonts._get_glyph = _get_glyph_with_fallbacks  # type: ignore[method-assign]
    logging.getLogger(font_manager.__name__).addFilter(_is_news)


def _first_face(path: str) -> str:
    """A session may install a matplotlib from before 3.11, which knows no other."""
    return font_manager.FontPath(path, 0) if hasattr(font_manager, "FontPath") else path


def _find_fonts_with_fallbacks(
    prop: FontProperties, fontext: str = "ttf", *args: Any, **kwargs: Any
) -> list[str]:
    found: list[str] = _find_fonts(prop, fontext, *args, **kwargs)
    if fontext != "ttf":
        return found
    return found + [path for path in _fallbacks if path not in found]


def _get_glyph_with_fallbacks(self: Any, fontname: str, font_class: str, sym: str) -> Any:
    """A label that holds a formula is set by mathtext, all of it, which has fonts of its own."""
    if len(sym) == 1 and not sym.isascii():
        usual, *others = map(font_manager.get_font, _fallbacks)
        for font in others:
            if font.get_char_index(ord(sym)) and not usual.get_char_index(ord(sym)):
                return font, ord(sym), False
    return _get_math_glyph(self, fontname, font_class, sym)


def _find_font_anywhere(
    prop: FontProperties | str,
    fontext: str = "ttf",
    directory: str | None = None,
    fallback_to_default: bool = True,
    rebuild_if_missing: bool = True,
) -> Any:
    """The host's other fonts are read only when a chart asks for one that is not known."""
    with contextlib.suppress(ValueError):
        return _find_font(prop, fontext, directory, False, rebuild_if_missing)
    _add_system_fonts()
    return _find_font(prop, fontext, directory, fallback_to_default, rebuild_if_missing)


@functools.cache
def _add_system_fonts() -> None:
    known = {font.fname for font in _manager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts(font_manager.X11FontDirectories)) - known):
        with contextlib.suppress(Exception):  # As matplotlib does with a font that it cannot read.
            _manager.addfont(path)


def _is_news(record: logging.LogRecord) -> bool:
    """matplotlib reports a missing font for every piece of text, hundreds of times in a chart."""
    if record.levelno < logging.WARNING:
        return True
    message = record.getMessage()
    is_new = message not in _logged
    _logged.add(message)
    return is_new
