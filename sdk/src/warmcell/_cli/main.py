"""Chooses the command, and turns whatever ends it into an exit status."""

import io
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from warmcell import Client, WarmcellError

from . import arguments, bridge, files, repl, run, sessions, status, terminal

COMMANDS: dict[str, Callable[[Client, Namespace], int | None]] = {
    "run": run.run_python,
    "sh": run.run_command,
    "repl": repl.repl,
    "ls": files.list_files,
    "cp": files.copy,
    "fork": sessions.fork,
    "pause": sessions.pause,
    "rm": sessions.delete,
}


def stop(number: int, frame: object) -> NoReturn:
    raise status.Stopped(number)


def prepare() -> None:
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, stop)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed before we started.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")


def dispatch() -> int:
    parser = arguments.build()
    options = parser.parse_args()
    if getattr(options, "words", [])[:1] == ["--"]:
        del options.words[0]
    if options.command is None:
        parser.print_help(sys.stderr)
        return status.FAILED
    if options.command == "mcp":
        bridge.bridge(options)
        return 0
    with Client() as client:
        return COMMANDS[options.command](client, options) or 0


def drop_output() -> None:
    """Python would try once more to write it as it exits, and complain."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def main() -> int:
    try:
        prepare()
        try:
            return dispatch()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        drop_output()
        return status.CLOSED_PIPE
    except (status.Problem, WarmcellError, OSError, ValueError) as error:
        with suppress(OSError):
            terminal.say(terminal.explain(error))
        drop_output()
        return status.FAILED
    except KeyboardInterrupt as interruption:
        number = interruption.number if isinstance(interruption, status.Stopped) else signal.SIGINT
        if os.name == "posix":  # A shell leaves its loop only if we die of the signal.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        return 128 + number
