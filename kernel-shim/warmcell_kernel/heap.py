"""Leaves the template's heap in a state that is cheap to share."""

import gc
import sys

_SMALL_SIZES = range(48, 513, 16)  # Python's own allocator serves these, each from its own pools.
_POOL_BYTES = 16384
_EMPTY_BYTES = sys.getsizeof(b"")

_plugs: list[bytes] = []


def settle() -> None:
    # The collector writes to each object that it visits, which would copy the heap in every fork.
    gc.collect()
    gc.freeze()
    for size in _SMALL_SIZES:
        _plug_holes(size)


def _plug_holes(size: int) -> None:
    """Fills the gaps between old objects, where each new one would cost a kernel a whole page.

    Addresses that follow one another for most of a pool mean that no gaps are left.
    """
    run = previous = 0
    for _ in range(100_000):
        plug = bytes(size - _EMPTY_BYTES)
        _plugs.append(plug)
        run = run + 1 if id(plug) - previous == size else 0
        previous = id(plug)
        if run * size > _POOL_BYTES * 7 // 8:
            return
