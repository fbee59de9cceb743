"""What blocking code does differently. _async/runtime.py has the same names."""

import time
import weakref
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import httpx

P = ParamSpec("P")
T = TypeVar("T")

sleep = time.sleep


def offload(function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    return function(*arguments, **keywords)


def notify(callback: Callable[..., object] | None, *arguments: object) -> None:
    if callback is not None:
        callback(*arguments)


def shielded(work: Callable[[], None]) -> None:
    work()


def close_with(owner: object, http: httpx.Client) -> None:
    # Not at exit, when the user's own handlers may still have sessions to delete.
    weakref.finalize(owner, http.close).atexit = False


def opens(method: T) -> T:
    return method
