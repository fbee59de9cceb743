"""Runs cells that use `await` at the top level.

The loop lasts as long as the kernel, so tasks and connections carry over from cell to cell. It
runs only during such cells, which leaves the others free to call asyncio.run.
"""

import asyncio
import contextlib
from collections.abc import Coroutine

from IPython.core.async_helpers import get_asyncio_loop

_UNWIND_S = 0.1  # For an interrupted cell's `finally` blocks. Well within the server's grace.

_Outcome = tuple[object, BaseException | None]


def run(coroutine: Coroutine[object, object, object]) -> object:
    try:
        return _run(coroutine)
    finally:
        # However it was interrupted, the cell must not resume during a later one.
        with contextlib.suppress(RuntimeError):
            coroutine.close()


def _run(coroutine: Coroutine[object, object, object]) -> object:
    loop: asyncio.AbstractEventLoop = get_asyncio_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(_capture(coroutine))
    try:
        task.add_done_callback(lambda _: loop.stop())
        # Unlike run_until_complete, this shrugs off a stop left over from an interrupted cell.
        while not task.done():
            loop.run_forever()
    except BaseException as interruption:
        _abandon(task, interruption)
        raise

    value, error = task.result()
    if error is not None:
        raise error
    return value


async def _capture(coroutine: Coroutine[object, object, object]) -> _Outcome:
    """Keeps the loop's frames out of the traceback, and SystemExit out of the loop."""
    try:
        return await coroutine, None
    except BaseException as error:
        return None, error


def _abandon(task: asyncio.Task[_Outcome], interruption: BaseException) -> None:
    """Cancels an interrupted cell, and gives it a moment to unwind."""
    loop = task.get_loop()
    if task.cancel() and not loop.is_running():
        timer = loop.call_later(_UNWIND_S, loop.stop)
        loop.run_forever()
        timer.cancel()

    # Where the cell was waiting says more than where the loop was.
    if task.done() and not task.cancelled() and not task.exception():
        _, cancellation = task.result()
        if cancellation is not None:
            interruption.__traceback__ = cancellation.__traceback__
