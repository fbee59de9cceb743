"""`wcell repl`."""

import codeop
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warmcell import Client, InvalidRequestError, Session, TooLargeError

from . import run, status, terminal
from .watch import Watch

HISTORY_LINES = 1000
FAREWELLS = ("exit", "exit()", "quit", "quit()", "sys.exit()", "sys.exit(0)")
BANNER = """\
Python in a sandbox. A blank line ends a block, !COMMAND runs in its shell, and Ctrl-D leaves.
If a cell crashes or runs out of memory, the variables roll back to before it. Files do not."""


def history_file() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(base, "wcell", "history")


@contextmanager
def line_editing() -> Iterator[None]:
    try:
        import readline
    except ImportError:
        yield
        return
    if "libedit" not in (readline.__doc__ or ""):
        readline.parse_and_bind("set enable-bracketed-paste on")  # A paste is one cell.
        readline.parse_and_bind("tab: tab-insert")
    path = history_file()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        readline.read_history_file(path)
    readline.set_history_length(HISTORY_LINES)
    try:
        yield
    finally:
        with suppress(OSError):
            readline.write_history_file(path)


def is_complete(lines: list[str]) -> bool:
    if lines[0].startswith("%%"):
        return not lines[-1].strip()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return codeop.compile_command("\n".join(lines)) is not None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        # The sandbox decides: it also takes magics and `await`, and its Python may be newer.
        return len(lines) == 1 or not lines[-1].strip()


def read_cell() -> str | None:
    """None at the end of the input."""
    lines: list[str] = []
    while not lines or not is_complete(lines):
        try:
            lines.append(input(("... " if lines else ">>> ") if sys.stdin.isatty() else ""))
        except EOFError:
            if sys.stdin.isatty():
                print()
            return "\n".join(lines) or None
    return "\n".join(lines)


def ends_repl(interruption: KeyboardInterrupt) -> bool:
    return isinstance(interruption, status.Stopped) or not sys.stdin.isatty()


def run_cell(watch: Watch, session: Session, code: str, options: Namespace) -> int | None:
    """Returns a status if the cell asked to exit."""
    job = session.start(code, timeout_s=options.timeout or 0, env=dict(options.env))
    ended = watch.follow(job)
    if watch.interruption is not None and ends_repl(watch.interruption):
        raise watch.interruption
    return None if status.exit_argument(ended) is None else status.of(ended)


def converse(client: Client, session: Session, options: Namespace) -> int:
    folder = run.output_folder(options)
    while True:
        try:
            code = read_cell()
            if code is None or code.strip() in FAREWELLS:
                return 0
            if code.strip():
                result = run_cell(Watch(client, folder), session, code, options)
                if result is not None:
                    return result
        except KeyboardInterrupt as interruption:
            if ends_repl(interruption):
                raise
            print("\nKeyboardInterrupt", file=sys.stderr)
        except (InvalidRequestError, TooLargeError) as error:
            terminal.say(error)


def repl(client: Client, options: Namespace) -> int:
    with run.prepared_session(client, options, on_idle="pause") as session:
        if not sys.stdin.isatty():
            return converse(client, session, options)
        print(BANNER, file=sys.stderr)
        if options.session is None:
            print("This session is deleted when you leave. -s NAME keeps one.", file=sys.stderr)
        with line_editing():
            return converse(client, session, options)
