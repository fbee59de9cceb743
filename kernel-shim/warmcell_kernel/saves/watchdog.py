"""Stops the saving or loading of a variable once it has made no progress for some seconds.

It counts ticks of a timer rather than time. Python handles them only between bytecodes, so a long
call into C counts as one tick, and so does a long wait for a processor.
"""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType

from .. import interrupts

_TICK_S = 0.1
_MOST_IDLE_TICKS = 50

_armed = False
_idle_ticks = 0
_module_count = 0


class Stuck(BaseException):
    """Not an Exception, which the loop that is stuck might catch."""


def note_progress() -> None:
    global _idle_ticks
    _idle_ticks = 0


def _on_tick(_number: int, _frame: FrameType | None) -> None:
    global _idle_ticks, _module_count
    _idle_ticks += 1
    if _module_count != len(sys.modules):  # A large library is being imported.
        _module_count = len(sys.modules)
        note_progress()
    if _armed and _idle_ticks > _MOST_IDLE_TICKS:
        raise Stuck


@contextlib.contextmanager
def ticking() -> Iterator[None]:
    """Borrows SIGALRM and its timer."""
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    handler = signal.signal(signal.SIGALRM, _on_tick)
    signal.setitimer(signal.ITIMER_REAL, _TICK_S, _TICK_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def failure_of(work: Callable[..., object], *args: object) -> type[BaseException] | None:
    """Calls `work`, and returns the class of what it raised. Only a real interrupt gets out."""
    global _armed
    note_progress()
    failure = None
    try:
        try:
            _armed = True
            work(*args)
        finally:
            _armed = False
    except BaseException as error:
        failure = type(error)
    if interrupts.was_received():
        raise KeyboardInterrupt
    return failure
