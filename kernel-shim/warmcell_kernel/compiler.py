"""Turns the text of a cell into code objects."""

import __future__

import ast
import builtins
import keyword
import linecache
from types import CodeType
from typing import NamedTuple, cast

from IPython.core.interactiveshell import InteractiveShell

from . import sources

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


class Program(NamedTuple):
    source: str  # As plain Python, with magics rewritten into calls.
    steps: list[CodeType]  # To be evaluated in order. The last one gives the value to show.


def compile_cell(shell: InteractiveShell, text: str, name: str) -> Program:
    source, tree = _parse(shell, text, name)
    if shell.ast_transformers:
        tree = shell.transform_ast(tree)

    body = tree.body
    if shell.ast_node_interactivity == "all":
        return Program(source, [_compile(shell, ast.Interactive(body), name, "single")])
    if not body or not isinstance(last := body[-1], ast.Expr) or _is_silenced(last, name):
        return Program(source, [_compile(shell, tree, name, "exec")])

    body.pop()
    steps = [_compile(shell, tree, name, "exec")] if body else []
    steps.append(_compile(shell, ast.Expression(last.value), name, "eval"))
    return Program(source, steps)


def _parse(shell: InteractiveShell, text: str, name: str) -> tuple[str, ast.Module]:
    """Tries plain Python first: IPython's rewriting is slow, and can alter multi-line strings."""
    if not shell.input_transformers_post and not _may_be_bare_magic(shell, text):
        sources.remember(name, text)
        try:
            return text, _parse_python(text, name)
        except SyntaxError:
            pass

    source = shell.transform_cell(text)
    sources.remember(name, source)
    return source, _parse_python(source, name)


def _parse_python(source: str, name: str) -> ast.Module:
    """ast.parse would put a frame of its own above each syntax error."""
    return cast(ast.Module, compile(source, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True))


def _may_be_bare_magic(shell: InteractiveShell, text: str) -> bool:
    """`pwd` and `ls -l` are valid Python too, but start with a name that is not defined."""
    word, _, rest = text.strip().partition(" ")
    return (
        word.isidentifier()
        and "\n" not in rest
        and not rest.startswith("=")
        and not keyword.iskeyword(word)
        and word not in shell.user_ns
        and word not in vars(builtins)
    )


def _is_silenced(last: ast.Expr, name: str) -> bool:
    """Whether a semicolon follows. Columns count bytes."""
    line = linecache.getline(name, last.end_lineno or 0).encode()
    return line[last.end_col_offset :].lstrip().startswith(b";")


def _compile(
    shell: InteractiveShell,
    tree: ast.Module | ast.Expression | ast.Interactive,
    name: str,
    mode: str,
) -> CodeType:
    """`from __future__ import annotations` stays in force for later cells."""
    flags = shell.compile.flags & _LAZY_ANNOTATIONS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code: CodeType = compile(tree, name, mode, flags, dont_inherit=True)
    shell.compile.flags |= code.co_flags & _LAZY_ANNOTATIONS
    return code
