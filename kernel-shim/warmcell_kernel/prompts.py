"""Sends `input` and `getpass` to a client that listens. For any other, stdin is empty."""

import builtins
import functools
import getpass
import sys
import threading
from typing import TextIO

import _warmcell

from . import manner, streams
from .encoding import to_utf8

_plain_input = builtins.input
_plain_getpass = getpass.getpass


def _can_ask() -> bool:
    return (
        bool(manner.current & manner.LISTENS)
        and sys.stdin is sys.__stdin__
        and threading.current_thread() is threading.main_thread()
    )


def _ask(prompt: str, hidden: bool) -> str:
    streams.flush()
    answer = _warmcell.ask(to_utf8(prompt), hidden)
    if answer is None:
        raise EOFError("EOF when reading a line")
    text = answer.decode(errors="replace")
    if manner.current & manner.ECHOES:
        print(prompt + ("········" if hidden else text))
    return text


@functools.wraps(_plain_input)
def _input(prompt: object = "", /) -> str:
    return _ask(str(prompt), hidden=False) if _can_ask() else _plain_input(prompt)


@functools.wraps(_plain_getpass)
def _getpass(prompt: str = "Password: ", stream: TextIO | None = None) -> str:
    return _ask(str(prompt), hidden=True) if _can_ask() else _plain_getpass(prompt, stream)


def install() -> None:
    builtins.input = _input
    getpass.getpass = _getpass
