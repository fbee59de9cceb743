"""The Python side of rollback: what surrounds the twin's fork, and what it does when woken.

A twin has all of the kernel's memory, but none of its threads, children, connections or locks.
Whatever stood for one of those is repaired, or else made to raise and named as lost.
"""

import _random
import ast
import gc
import random
from functools import partial

from ..shell import Shell
from . import twin_holders, twin_losses, twin_repairs, twin_threads

# Python reseeds `random` in any forked child. A twin reads it first, when only C code may run.
_generator = vars(random)["_inst"]
read_random = partial(_random.Random.getstate, _generator)

_random_state: tuple[int, ...] = ()
_next_gaussian: float | None = None
_was_collecting = True


def before_fork(was_collecting: int) -> bool:
    """Returns whether to run libraries' fork handlers. The collector is off until the fork."""
    global _next_gaussian, _was_collecting
    _was_collecting = bool(was_collecting)
    _next_gaussian = _generator.gauss_next
    return twin_threads.prepare()


def after_fork(is_idle: int) -> None:
    twin_threads.others.clear()
    if is_idle:  # For the pages that new objects go to, which hot_pages.c cannot know.
        compile(ast.parse("a += 1; a"), "", "exec")


def after_waking(random_state: tuple[int, ...]) -> None:
    global _random_state
    _random_state = random_state


def take_over() -> dict[str, object]:
    try:
        lost, fragile = _settle_losses()
    except Exception:  # Saving names what it cannot take along, so that way out is still honest.
        lost, fragile = [], True
    _generator.setstate((_generator.VERSION, _random_state, _next_gaussian))
    twin_threads.start_afresh(fragile)
    if _was_collecting:
        gc.enable()
    return {"lost": lost, "fragile": fragile}


def _settle_losses() -> tuple[list[str], bool]:
    shell = Shell.instance()
    variables = shell.variables()
    losses = twin_losses.Losses()
    gone, damaged = twin_holders.cut_out(losses, variables)
    twin_repairs.repair(losses.census)
    for name in gone:
        del shell.user_ns[name]
    return sorted(gone + damaged), losses.fragile
