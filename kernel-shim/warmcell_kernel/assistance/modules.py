"""Knows what can be imported, without importing it: that would be slow, and run its code."""

import ast
import contextlib
import pkgutil
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_MODULE = re.compile(r"(?:^|\n)[ \t]*(?:from +|import +(?:[\w. ]+,)* *)(?:([\w.]+)\.)?\w*\Z")
_MEMBER = re.compile(
    r"(?:^|\n)[ \t]*from +([\w.]+) +import(?: +(?:[\w ]+,)* *| *\((?:[\w\s]+,)*\s*)\w*\Z"
)
_KEYWORD = re.compile(r"(?:^|\n)[ \t]*from +[\w.]+ +\w*\Z")
_STATEMENT = re.compile(r"^[ \t]*((?:import|from) .*)\n", re.MULTILINE)


def candidates(before: str) -> dict[str, str] | None:
    """The type of each name that could end this text. None unless it ends in an import."""
    if found := _MEMBER.search(before):
        return dict.fromkeys(_members(found[1]), "variable") | _submodules(found[1])
    if found := _MODULE.search(before):
        return _submodules(found[1]) if found[1] else _top_level()
    return {"import": "keyword"} if _KEYWORD.search(before) else None


def bind_imports(code: str, namespace: dict[str, object]) -> None:
    """Carries out those imports of a cell that has not run whose modules are loaded anyway."""
    finders = sys.meta_path.copy()
    sys.meta_path.clear()
    for statement in _STATEMENT.findall(code):
        with contextlib.suppress(ImportError, SyntaxError):
            first = ast.Module(ast.parse(statement).body[:1], [])
            exec(compile(first, "", "exec"), namespace)
    sys.meta_path[:] = finders


def _top_level() -> dict[str, str]:
    names = [*sys.builtin_module_names, *(found.name for found in pkgutil.iter_modules())]
    return dict.fromkeys(names, "module")


def _submodules(package: str) -> dict[str, str]:
    spec = _find(package)
    folders = spec.submodule_search_locations if spec else None
    names = [found.name for found in pkgutil.iter_modules(folders or [])]
    loaded = (name.rpartition(".") for name in list(sys.modules))  # Such as os.path.
    return dict.fromkeys(
        names + [name for parent, _, name in loaded if parent == package], "module"
    )


def _find(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return sys.modules[name].__spec__
    parent, _, last = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name)
    spec = _find(parent)
    return PathFinder.find_spec(last, spec.submodule_search_locations or []) if spec else None


def _members(name: str) -> list[str]:
    if name in sys.modules:
        return dir(sys.modules[name])
    spec = _find(name)
    if spec is None or spec.origin is None or not spec.origin.endswith(".py"):
        return []
    tree = ast.parse(Path(spec.origin).read_bytes())
    return [name for statement in tree.body for name in _names_given(statement)]


def _names_given(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name for alias in aliases]
        case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
            return [str(item.value) for item in items if isinstance(item, ast.Constant)]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
    return []
