"""Completes code with IPython's matchers. Only for a copy of the kernel, which it changes.

Jedi is left out: a copy lasts for one question, and Jedi needs a second for its first.
"""

# IPython's functions have no annotations.
# mypy: allow-untyped-calls

import builtins
import glob
import inspect
import keyword
import os
import re
from typing import Any, NamedTuple, Self

import pandas as pd
from IPython.core.completer import provisionalcompleter
from IPython.utils.generics import complete_object

from ..shell import Shell
from . import modules

_MOST_MATCHES = 1000
_MOST_MATCH_CHARS = 256
_MOST_CONTEXT_CHARS = 10_000
_TYPES = {"dict key": "key", "<unknown>": "text", "latex": "text", "unicode": "text"}
_STRING_OR_COMMENT = re.compile(r"""#.*|".*?"|'.*?'""")

# IPython follows a chain of calls by their annotations, if it finds those names defined.
_ANNOTATIONS = {"Self": Self, "DataFrame": pd.DataFrame, "Series": pd.Series}
if hasattr(pd.api, "typing"):  # From pandas 2.1.
    _ANNOTATIONS |= {name: getattr(pd.api.typing, name) for name in pd.api.typing.__all__}


class _Match(NamedTuple):
    start: int
    text: str
    type: str


def complete(before: str) -> dict[str, object]:
    """`before` is the code up to the cursor."""
    context = before[-_MOST_CONTEXT_CHARS:]
    matches = [match for match in _matches(context) if len(match.text) <= _MOST_MATCH_CHARS]
    start = min((match.start for match in matches), default=len(context))
    types: dict[str, str] = {}
    for match in matches:
        types.setdefault(context[start : match.start] + match.text, match.type)
    return {
        "matches": [{"text": text, "type": types[text]} for text in list(types)[:_MOST_MATCHES]],
        "start": len(before) - len(context) + start,
        "end": len(before),
    }


def _matches(before: str) -> list[_Match]:
    word = re.split(r"\W", before)[-1]
    start = len(before) - len(word)
    if (names := modules.candidates(before)) is not None:
        return [_Match(start, name, names[name]) for name in sorted(names) if _fits(name, word)]

    matches = _ask_ipython(before)
    unclosed = re.search("[\"']", _blank_strings(before.rpartition("\n")[2]))
    if unclosed and not any(match.type in ("key", "function", "property") for match in matches):
        return _paths(before, unclosed.string[unclosed.end() :])
    if word and _starts_name(before, start):
        # The cell has not run, so its own names are known from its text alone.
        code = _blank_strings(before[:start])
        names_typed = sorted(set(re.findall(r"(?<![\w.])[^\W\d]\w*", code)) - {word})
        matches += [_Match(start, name, "variable") for name in names_typed if _fits(name, word)]
    return matches


def _blank_strings(code: str) -> str:
    """And comments. A string that has not been closed is left."""
    return _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), code)


def _paths(before: str, typed: str) -> list[_Match]:
    """For the text of an open string. IPython would stop at a space."""
    start = len(before) - len(os.path.basename(typed))
    found = sorted(glob.glob(glob.escape(os.path.expanduser(typed)) + "*"))
    return [
        _Match(start, os.path.basename(path) + "/" * os.path.isdir(path), "path") for path in found
    ]


def _fits(name: str, word: str) -> bool:
    return name.isidentifier() and name.startswith(word) and (word != "" or name[0] != "_")


def _starts_name(before: str, start: int) -> bool:
    """Whether this is a place for a variable, and not for an attribute, a magic or a string."""
    line = re.sub(r"""".*?"|'.*?'""", "", before[:start].rpartition("\n")[2])
    return re.search(r"""["'#]|^\s*[%!]|[.\\]$""", line) is None


def _join_open_lines(before: str) -> str:
    """IPython reads one line, and would miss the call that an argument belongs to."""
    code = _blank_strings(before)
    opened: list[int] = []
    for bracket in re.finditer(r"[][(){}]", code):
        opened = [*opened, bracket.start()] if bracket[0] in "([{" else opened[:-1]
    first = opened[0] if opened else len(before)
    return before[:first] + before[first:].replace("\n", " ")


def _ask_ipython(before: str) -> list[_Match]:
    shell = Shell.instance()
    modules.bind_imports(before, shell.user_ns)
    if re.search(r"\.\w*\Z", before):
        vars(builtins).update(_ANNOTATIONS)
    owners: list[object] = []

    @complete_object.register(object)
    def note_owner(owner: object, names: list[str]) -> list[str]:
        owners.append(owner)
        return names

    completer: Any = shell.Completer
    completer.use_jedi = False
    completer.evaluation = "limited"  # Calls none of the session's functions.
    with provisionalcompleter():
        found = list(completer.completions(_join_open_lines(before), len(before)))

    matches = []
    for one in found:
        if one.type == "attribute":
            path, _, name = one.text.rpartition(".")
            value = inspect.getattr_static(owners[-1], name, None) if owners else None
            matches.append(_Match(one.start + len(path) + 1, name, _type_of(value, "property")))
        elif one.type == "variable":
            if _fits(one.text, before[one.start :]) and _starts_name(before, one.start):
                matches.append(_Match(one.start, one.text, _type_of_name(one.text)))
        elif one.type != "magic" or before[one.start :].startswith("%"):
            matches.append(_Match(one.start, one.text, _TYPES.get(one.type, one.type)))
    return matches


def _type_of_name(name: str) -> str:
    if keyword.iskeyword(name):
        return "keyword"
    return _type_of(Shell.instance().user_ns.get(name, vars(builtins).get(name)), "variable")


def _type_of(value: object, otherwise: str) -> str:
    if inspect.ismodule(value):
        return "module"
    if inspect.isclass(value):
        return "class"
    return "function" if callable(value) or isinstance(value, classmethod) else otherwise
