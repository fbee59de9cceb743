"""The Python side of rollback: what surrounds the twin's fork, and what it does when woken."""

import _imp
import random

_random_state: tuple[object, ...] = ()


def before_fork() -> bool:
    global _random_state
    _imp.acquire_lock()  # As os.fork does. The twin expects to find it held.
    _random_state = random.getstate()
    return True


def after_fork() -> None:
    _imp.release_lock()


def take_over() -> dict[str, object]:
    random.setstate(_random_state)
    return {"lost": [], "fragile": False}
