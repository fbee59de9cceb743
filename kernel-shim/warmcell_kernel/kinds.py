"""Tells what a value is without running any of its code, or its metaclass's."""

import sys
from typing import Any

# Showing their objects changes nothing.
_TRUSTED_PACKAGES = frozenset(
    ("builtins", "datetime", "decimal", "fractions", "numpy", "pandas", "pathlib", "uuid")
)
_MOST_NAME_CHARS = 200


def is_exactly(value: object, *kinds: type) -> bool:
    return any(type(value) is kind for kind in kinds)


def is_from(value: object, module: str, *names: str) -> bool:
    """Whether it is an instance of one of these classes. The module is never imported for this."""
    found = getattr(sys.modules.get(module), "__dict__", {})
    return any(issubclass(type(value), found[name]) for name in names if name in found)


def is_trusted(value: object) -> bool:
    return _package(value) in _TRUSTED_PACKAGES


def defines(value: object, attribute: str) -> bool:
    return any(attribute in _get(base, "__dict__") for base in _get(type(value), "__mro__"))


def name(value: object) -> str:
    package = _package(value)
    prefix = "" if package in ("", "builtins", "__main__") else f"{package}."
    return "".join((prefix, _get(type(value), "__name__")))[:_MOST_NAME_CHARS]


def _package(value: object) -> str:
    try:
        module = _get(type(value), "__module__")
    except AttributeError:
        return ""
    return module.partition(".")[0] if type(module) is str else ""


def _get(kind: type, attribute: str) -> Any:
    return vars(type)[attribute].__get__(kind)
