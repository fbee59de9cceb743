"""Keeps the collector away from the template's heap."""

import gc


def settle() -> None:
    # The collector writes to each object that it visits, which would copy the heap in every fork.
    gc.collect()
    gc.freeze()
