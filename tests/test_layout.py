"""Folders depend on each other one way only: as the table in docs/architecture.md says."""

import ast
import os
import re
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()
DOORS = {"server/api/", "server/e2b/", "server/jupyter/", "server/mcp/", "server/web/"}


def read_table():
    """For each folder, in order, the folders that its row says it uses."""
    rows = re.findall(r"^\| `(\S+/)` \|.*\|(.*)\|$", PAGE, re.MULTILINE)
    return {folder: re.findall(r"`(\S+/)`", uses) for folder, uses in rows}


TABLE = read_table()


def reach(folder):
    """All that a folder may use: itself, what its row names, and whatever those may use."""
    found = [folder]
    for one in found:
        found += [used for used in TABLE.get(one, []) if used not in found]
    return set(found)


def sources(pattern, *tops):
    found = sorted(path for top in tops for path in (ROOT / top).rglob(pattern))
    assert found
    return [path.relative_to(ROOT) for path in found]


def folder_of(path):
    return os.path.dirname(os.path.normpath(path)) + "/"


def c_sources():
    tops = [path.name for path in ROOT.iterdir() if path.is_dir() and path.name[0] != "."]
    return sources("*.[ch]", *set(tops) - {"build", "tests", "web"})


def test_a_folder_uses_only_those_above_it_in_the_table():
    above = set()
    for folder, uses in TABLE.items():
        assert (ROOT / folder).is_dir()
        assert set(uses) <= above, folder
        above.add(folder)


def test_every_folder_of_c_is_in_the_table():
    assert {folder_of(path) for path in c_sources()} - TABLE.keys() == set()


def test_c_includes_only_what_the_table_allows():
    forbidden = [
        f"{path} includes {header}"
        for path in c_sources()
        for header in re.findall(r'^\s*#\s*include\s*["<](.*)[">]', (ROOT / path).read_text(), re.M)
        if (ROOT / header).exists() or ".." in header
        if folder_of(header) not in reach(folder_of(path))
    ]
    assert forbidden == []


def test_the_table_keeps_the_doors_apart_and_the_core_from_http():
    assert TABLE.keys() >= DOORS
    for door in DOORS:
        assert reach(door) & DOORS == {door}
    assert "server/http/" not in reach("server/session/")
    assert not any(folder.startswith("server/") for folder in reach("kernel-shim/"))
    assert not {"kernel-shim/", "sandbox/init/"} & reach("server/")


def test_the_page_names_only_files_that_exist():
    paths = [f"/{path}" for path in c_sources() + sources("*.py", "kernel-shim")]
    named = set(re.findall(r"`(?!tests/)([\w/-]+\.(?:c|h|py))`", PAGE))
    modules = re.findall(r"`(\w+)`", PAGE.split("| Subject | Modules |")[1].split("\n\n")[0])
    named |= {f"server/session/{module}.c" for module in modules}
    assert {name for name in named if not any(path.endswith(f"/{name}") for path in paths)} == set()


def imports_of(path, package_root):
    """The dotted name of all that a Python file imports."""
    package = path.relative_to(package_root).parent.parts
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*start, node.module, a.name))) for a in node.names)


@pytest.mark.parametrize(
    ("folder", "package_root", "forbidden"),
    [
        ("kernel-shim", "kernel-shim", r"(warmcell|tests|server|sdk)\b"),
        ("sdk/src", "sdk/src", r"(?!(warmcell|httpx|typing_extensions)\b)"),
        ("sdk/src/warmcell/_async", "sdk/src", r"warmcell\._(sync|cli)\b"),
        ("sdk/src/warmcell/_sync", "sdk/src", r"warmcell\._(async|cli)\b"),
        ("examples", "examples", r"(?!(warmcell\.[A-Za-z]|anthropic\b))"),
        ("server", "server", r"."),
    ],
)
def test_python_keeps_to_its_own_part(folder, package_root, forbidden):
    found = [
        f"{path} imports {name}"
        for path in sources("*.py", folder)
        for name in imports_of(path, package_root)
        if name.partition(".")[0] not in sys.stdlib_module_names and re.match(forbidden, name)
    ]
    assert found == []


@pytest.mark.parametrize("part", [str, folder_of], ids=["modules", "folders"])
def test_the_kernels_python_depends_one_way(part):
    paths = sources("*.py", "kernel-shim/warmcell_kernel")
    modules = {".".join(path.with_suffix("").parts[1:]): path for path in paths}
    uses = defaultdict(set)
    for path in paths:
        for name in imports_of(path, "kernel-shim"):
            if used := modules.get(name) or modules.get(name.rpartition(".")[0]):
                uses[part(path)] |= {part(used)} - {part(path)}
    assert any(uses.values())
    TopologicalSorter(uses).prepare()  # Raises, with the cycle.


def test_the_notebooks_folders_depend_one_way_and_on_nothing_outside():
    uses = defaultdict(set)
    for path in sources("*.ts*", "web/src"):
        for name in re.findall(r'(?:from|import)\s*\(?"([./][^"]*)"', (ROOT / path).read_text()):
            used = folder_of(path.parent / name)
            assert used.startswith("web/src/"), f"{path} imports {name}"
            uses[folder_of(path)] |= {used} - {folder_of(path)}
    TopologicalSorter(uses).prepare()  # Raises, with the cycle.
