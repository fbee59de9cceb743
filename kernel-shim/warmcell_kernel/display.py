"""Sends displays and the values of cells to the server."""

# The methods inherited from IPython have no annotations.
# mypy: allow-untyped-calls

import builtins
import contextlib
import operator
from collections.abc import Iterator
from typing import Any, Literal

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.lib import pretty

import _warmcell

from . import descriptions, figures
from .encoding import to_json, to_part, to_utf8

_Bundle = dict[str, Any]
_Kind = Literal["display_data", "update_display_data", "execute_result"]

KEPT_RESULTS = 3  # `Out` keeps values alive, however large. IPython allows no fewer.

_CONTAINERS = frozenset((tuple, list, dict, set))
_PLAIN_TYPES = _CONTAINERS | {int, float, complex, str, bytes}

# A trait's own getter is Python code, and writes to pages that a twin shares.
traits = operator.attrgetter("_trait_values")

_muted = False


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Within this, rich outputs go through every step but the sending."""
    global _muted
    _muted = True
    try:
        yield
    finally:
        _muted = False


def _publish(
    kind: _Kind,
    data: _Bundle,
    metadata: _Bundle | None,
    display_id: str = "",
    is_last: bool = False,
) -> None:
    parts = [to_part(mime_type, body) for mime_type, body in data.items()]
    metadata_json = to_json(metadata) if metadata else b"{}"
    if not _muted:
        _warmcell.publish(kind, to_utf8(display_id), metadata_json, parts, is_last)


def _format(formatter: DisplayFormatter, value: object) -> tuple[_Bundle, _Bundle]:
    formatters = traits(formatter).get("formatters") or formatter.formatters
    is_described = type(value) in _CONTAINERS and descriptions.are_wanted()
    if not is_described and _has_only_text(formatters, type(value)):
        text = _plain_text(formatters["text/plain"], value)
        return ({} if text is None else {"text/plain": text}), {}
    exclude = ["image/png"] if figures.is_on_show(value) else None
    data, metadata = formatter.format(value, exclude=exclude)
    return data, metadata


def _plain_text(plain: Any, value: object) -> str | None:
    """For a number or a string, all of the pretty printer usually comes to no more than `repr`."""
    if plain.type_printers.get(type(value)) is pretty._repr_pprint and plain.enabled:
        try:
            return repr(value)
        except ValueError:  # An integer has too many digits.
            pass
    text: str | None = plain(value)
    return text


def _has_only_text(formatters: dict[str, Any], kind: type) -> bool:
    """Asking a dozen formatters in vain would be most of the cost of a simple cell."""
    if kind not in _PLAIN_TYPES:
        return False
    for mime_type, formatter in formatters.items():
        # sympy.init_printing adds some for built-in types.
        printers = traits(formatter).get("type_printers")
        if printers and (kind in printers or object in printers) and mime_type != "text/plain":
            return False
    return True


class Publisher(DisplayPublisher):
    """Where `display` and `clear_output` end up."""

    def publish(
        self,
        data: _Bundle,
        metadata: _Bundle | None = None,
        source: object = None,
        *,
        transient: _Bundle | None = None,
        update: bool = False,
        **_kwargs: object,
    ) -> None:
        self._validate_data(data, metadata)
        display_id = str((transient or {}).get("display_id", ""))
        _publish("update_display_data" if update else "display_data", data, metadata, display_id)

    def clear_output(self, wait: bool = False) -> None:
        figures.forget_shown()
        _warmcell.clear(bool(wait))


class ResultHook(DisplayHook):
    """Where the value of a cell ends up."""

    shell: Any
    ends_cell = False  # Neither a statement nor a callback is left to run after this value.

    def __call__(self, result: object = None) -> None:
        if result is None:
            return
        shell = traits(self)["shell"]
        data, metadata = _format(traits(shell)["display_formatter"], result)
        self.update_user_ns(result)
        if data:
            # Describing an exception and drawing a figure can both run more of the cell's code.
            is_last = self.ends_cell and shell.caught is None and not figures.are_open()
            _publish("execute_result", data, metadata, is_last=is_last)

    def update_user_ns(self, result: object) -> None:
        """Keeps `Out`, `_3`, and `_`, `__` and `___` unless a cell or gettext has taken one."""
        shell = traits(self)["shell"]
        names, hidden = shell.user_ns, shell.user_ns_hidden
        results = names["_oh"]
        if result is results:
            return
        if len(results) >= KEPT_RESULTS:
            self.cull_cache()

        count = traits(shell)["execution_count"] - 1
        results[count] = names[f"_{count}"] = hidden[f"_{count}"] = result
        are_ours = "_" not in vars(builtins)
        if not are_ours:
            self.check_for_underscore()  # Drops ours, which would hide gettext's.
        for name in "_", "__", "___":
            if name in names and names[name] is not hidden.get(name, getattr(self, name)):
                are_ours = False
        latest = {"_": result, "__": self._, "___": self.__}
        vars(self).update(latest)
        if are_ours:
            names.update(latest)
            hidden.update(latest)

    def cull_cache(self) -> None:
        """Drops the oldest entry of `Out`, without IPython's warning."""
        shell = traits(self)["shell"]
        names = shell.user_ns
        oldest = next(iter(names["_oh"]))
        del names["_oh"][oldest]
        names.pop(f"_{oldest}", None)
        shell.user_ns_hidden.pop(f"_{oldest}", None)
