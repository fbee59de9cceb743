"""Each public method of E2B's Python SDKs is used by a test, or is listed here as unsupported.

This reads the tests' source and matches by name, so what it catches is a method that a new SDK
brings, or one whose last test has gone.
"""

import ast
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import e2b
import e2b_code_interpreter
import pytest
from e2b.sandbox_async.commands.command import Commands as AsyncCommands
from e2b.sandbox_async.commands.pty import Pty as AsyncPty
from e2b.sandbox_async.filesystem.filesystem import Filesystem as AsyncFilesystem
from e2b.sandbox_async.git import Git as AsyncGit
from e2b.sandbox_sync.commands.command import Commands
from e2b.sandbox_sync.commands.pty import Pty
from e2b.sandbox_sync.filesystem.filesystem import Filesystem

# What the tests call an object of each class. "*" is for those that go by many names.
SYNC = {
    e2b_code_interpreter.Sandbox: "*",
    e2b.SandboxPaginator: "*",
    e2b.SnapshotPaginator: "*",
    e2b.CommandHandle: "*",
    e2b.WatchHandle: "*",
    e2b.Template: "Template",
    Commands: "commands",
    Filesystem: "files",
    Pty: "pty",
}
ASYNC = {
    e2b_code_interpreter.AsyncSandbox: "*",
    e2b.AsyncSandboxPaginator: "*",
    e2b.AsyncSnapshotPaginator: "*",
    e2b.AsyncCommandHandle: "*",
    e2b.AsyncCommandInputHandle: "*",
    e2b.AsyncWatchHandle: "*",
    e2b.AsyncTemplate: "AsyncTemplate",
    AsyncCommands: "commands",
    AsyncFilesystem: "files",
    AsyncPty: "pty",
    AsyncGit: "git",
    e2b.Git: "git",  # The same async tests run both.
}

UNSUPPORTED = [
    "*Secret*.*",
    "*Volume*.*",
    "*Template*Paginator.*",
    "*Template.build*",
    "*Template.from_*",
    "*Template.get_*",
    "*Template.list*",
    "*Template.*_tags",
    "*Sandbox.get_host",
    "*Sandbox.get_mcp_*",
]

# These send no request of their own.
LOCAL = [
    "ApiClient.*",
    "ConnectionConfig.*",
    "ReadyCmd.*",
    "TemplateBase.*",
    "*Template.skip_cache",
    "*.from_dict",
    "*.from_json",
    "*.to_*",
    "Result.formats",
]


@cache
def uses_in(kind):
    """Such as "files.read", from every function of that kind."""
    found = set()
    for path in Path(__file__).parent.glob("*e2b_*.py"):
        for function in ast.parse(path.read_text()).body:
            for node in ast.walk(function) if isinstance(function, kind) else ():
                if isinstance(node, ast.Attribute):
                    owner = getattr(node.value, "attr", getattr(node.value, "id", ""))
                    found |= {f"{owner}.{node.attr}", f"*.{node.attr}"}
    return found


def methods_to_test(cls):
    public = [name for name in dir(cls) if name[0] != "_" and callable(getattr(cls, name))]
    excused = UNSUPPORTED + LOCAL
    return [
        name for name in public if not any(fnmatch(f"{cls.__name__}.{name}", e) for e in excused)
    ]


@pytest.mark.parametrize(
    ("classes", "kind"),
    [(SYNC, ast.FunctionDef), (ASYNC, ast.AsyncFunctionDef)],
    ids=["sync", "async"],
)
def test_every_method_is_used(classes, kind):
    wanted = [(cls, name) for cls in classes for name in methods_to_test(cls)]
    assert len(wanted) > 50
    unused = [
        f"{c.__name__}.{name}" for c, name in wanted if f"{classes[c]}.{name}" not in uses_in(kind)
    ]
    assert unused == []


def test_no_exported_class_is_overlooked():
    exported = [*vars(e2b).values(), *vars(e2b_code_interpreter).values()]
    classes = {item for item in exported if isinstance(item, type)}
    overlooked = [
        cls.__name__
        for cls in classes
        if not issubclass(cls, Exception | dict | str | bytes)
        and methods_to_test(cls)
        and not any(issubclass(known, cls) for known in SYNC | ASYNC)
    ]
    assert overlooked == []
