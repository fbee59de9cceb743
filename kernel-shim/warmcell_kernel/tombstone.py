"""What stands in the place of an object that did not survive a rollback. Using it raises."""

import contextlib
from typing import Any, NoReturn

from . import kinds

_WAS = "_tombstone_of"


def error(was: str) -> RuntimeError:
    return RuntimeError(f"this {was} was lost when the session was rolled back; make a new one")


class Tombstone:
    def __init__(self, was: str) -> None:
        vars(self)[_WAS] = was

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name == "close":
            return object.__getattribute__(self, name)
        raise error(vars(self)[_WAS])

    def __repr__(self) -> str:
        return f"<lost {vars(self)[_WAS]}>"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Tombstone, (vars(self)[_WAS],)

    def close(self) -> None:
        """Code that tidies up may still do so."""

    def _refuse(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise error(vars(self)[_WAS])

    __array__ = __call__ = __enter__ = __exit__ = __getitem__ = __setitem__ = __next__ = _refuse


def replacing(value: object) -> object:
    return value if type(value) is Tombstone else Tombstone(kinds.name(value))


def convert(value: object) -> None:
    """Makes `value` itself one, whoever holds it. Only objects of plain Python classes change."""
    if type(value) is not Tombstone:
        was = kinds.name(value)
        with contextlib.suppress(TypeError):
            vars(object)["__class__"].__set__(value, Tombstone)
            vars(value)[_WAS] = was
