"""What asyncio does differently. _sync/runtime.py has the same names."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec, TypeVar

import httpx

P = ParamSpec("P")
Resource = TypeVar("Resource", bound=AbstractAsyncContextManager[Any, None])

sleep = asyncio.sleep
offload = asyncio.to_thread

_unfinished: set[asyncio.Task[Any]] = set()  # The loop holds its tasks only weakly.


async def notify(callback: Callable[..., object] | None, *arguments: object) -> None:
    if callback is not None and inspect.isawaitable(result := callback(*arguments)):
        await result


async def shielded(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """For cleaning up, which must go on even if the caller is cancelled again."""
    task = asyncio.create_task(work())
    _unfinished.add(task)
    task.add_done_callback(_unfinished.discard)
    await asyncio.shield(task)


def close_with(owner: object, http: httpx.AsyncClient) -> None:
    """Does nothing: a finalizer cannot wait, and the loop's transports close themselves."""


class Opening(Coroutine[Any, Any, Resource]):
    """A coroutine that `async with` also accepts, in place of its result."""

    def __init__(self, work: Coroutine[Any, Any, Resource]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, Resource]:
        return self._work.__await__()

    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._work.throw(*exception)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> Resource:
        self._resource = await self._work
        await self._resource.__aenter__()
        return self._resource

    async def __aexit__(self, *exception: Any) -> None:
        await self._resource.__aexit__(*exception)


def opens(method: Callable[P, Coroutine[Any, Any, Resource]]) -> Callable[P, Opening[Resource]]:
    @functools.wraps(method)
    def opening(*arguments: P.args, **keywords: P.kwargs) -> Opening[Resource]:
        return Opening(method(*arguments, **keywords))

    return opening
