"""Makes SIGINT raise KeyboardInterrupt inside a cell and do nothing outside one.

The handler is never Python's default one. Where it finds that, asyncio.run swaps in a handler of
its own, which cannot stop a coroutine that does not yield.
"""

import _signal  # type: ignore[import-not-found]  # Making enums is most of what `signal` costs.
import _thread
import sys
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec, TypeVar

import _warmcell

_P = ParamSpec("_P")
_T = TypeVar("_T")

_armed = False
_received = False


def _on_sigint(_number: int, _frame: FrameType | None) -> None:
    global _received
    if _armed:
        _received = True
        raise KeyboardInterrupt


def _on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """An interrupt that lands in a finalizer cannot leave it, so it is sent again."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    # After a plain call, the handler would run here and be lost too. Unpacking does not check.
    (_,) = map(_thread.interrupt_main, (_signal.SIGINT,))


def install() -> None:
    sys.unraisablehook = _on_unraisable
    _reclaim()


def _reclaim() -> None:
    """Undoes whatever was done to SIGINT. One that was pending is delivered here, to no effect."""
    _signal.signal(_signal.SIGINT, _on_sigint)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, (_signal.SIGINT,))


def allowing(work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Calls `work`, during which alone SIGINT raises."""
    global _armed, _received
    _reclaim()
    _received = False
    try:
        _armed = True
        _warmcell.begin()
        return work(*args, **kwargs)
    finally:
        # CPython runs handlers at calls and backward jumps, so none can get ahead of this store.
        _armed = False
        _reclaim()


def was_received() -> bool:
    """Whether the current cell has been interrupted, even if the exception was then caught."""
    return _received
