"""Makes libraries in a twin forget their lost helpers, so that they start new ones on demand."""

import contextlib
import os
import selectors
import signal
import sys
import time
from typing import Any

from . import twin_census, twin_threads
from .twin_census import fields

LOOP = "asyncio.selector_events.BaseSelectorEventLoop"

# Of what libraries mean to wait for, here or in a process that a later cell forks.
_REGISTRIES = (
    ("subprocess", "_active"),
    ("multiprocessing.process", "_children"),
    ("concurrent.futures.thread", "_threads_queues"),
    ("concurrent.futures.process", "_threads_wakeups"),
    ("joblib.externals.loky.process_executor", "_threads_wakeups"),
)

# Where libraries keep a helper process, its pipe and its id.
_HELPERS = (
    ("multiprocessing.resource_tracker", "_resource_tracker", "_fd", "_pid"),
    ("joblib.externals.loky.backend.resource_tracker", "_resource_tracker", "_fd", "_pid"),
    ("multiprocessing.forkserver", "_forkserver", "_forkserver_alive_fd", "_forkserver_pid"),
)
_HELPER_PATIENCE_S = 0.5


def repair(census: dict[str, list[Any]]) -> None:
    _abandon_imports()
    _forget_helpers()
    _renew_tqdm()
    for loop in census[LOOP]:
        if fields(loop).get("_csock") is not None and fields(loop)["_thread_id"] is None:
            _renew_loop(loop)


def _globals(module: str) -> dict[str, Any]:
    return fields(sys.modules.get(module))


def _abandon_imports() -> None:
    """As if those that lost threads were in the middle of had failed."""
    machinery = _globals("_frozen_importlib")
    lost = {fields(thread)["_ident"] for thread in twin_threads.others}
    for name, reference in list(machinery["_module_locks"].items()):
        if fields(reference()).get("owner") in lost:
            del machinery["_module_locks"][name]
            sys.modules.pop(name, None)


def _forget_helpers() -> None:
    for module, name in _REGISTRIES:
        _globals(module).get(name, {}).clear()
    _globals("joblib.externals.loky.reusable_executor").update(
        _executor=None, _executor_kwargs=None
    )
    for module, name, pipe, pid in _HELPERS:
        helper = fields(_globals(module).get(name))
        if helper.get(pipe) is not None:
            with contextlib.suppress(OSError):
                os.close(helper[pipe])
        if helper.get(pid) is not None:
            _let_finish(helper[pid])
        helper.update({pipe: None, pid: None})


def _let_finish(pid: int) -> None:
    """As it ends it complains, and deletes shared memory by name. The next cell needs neither."""
    deadline = time.monotonic() + _HELPER_PATIENCE_S
    while os.path.exists(f"/proc/{pid}") and time.monotonic() < deadline:
        time.sleep(0.002)


def _renew_tqdm() -> None:
    """Its lock is shared between processes, and the failed cell may have died holding it."""
    default_lock = _globals("tqdm.std").get("TqdmDefaultWriteLock")
    if default_lock is None:
        return
    if "mp_lock" in vars(default_lock):
        del default_lock.mp_lock
    for bar in twin_census.family("tqdm.std.tqdm"):
        if "_lock" in vars(bar):
            type.__setattr__(bar, "_lock", default_lock())
        if "monitor" in vars(bar):
            type.__setattr__(bar, "monitor", None)


def _renew_loop(loop: Any) -> None:
    """Its tasks and timers carry on. Whatever waited for a descriptor runs once, and fails."""
    loop._selector, old = selectors.DefaultSelector(), loop._selector
    for key in old.get_map().values():
        if key.fd != loop._ssock.fileno():
            loop._ready.extend(filter(None, key.data))
    old.close()
    loop._close_self_pipe()
    loop._make_self_pipe()
    if loop._signal_handlers:
        signal.set_wakeup_fd(loop._csock.fileno())
