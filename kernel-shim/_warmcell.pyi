"""What the embedding program offers to the shell. Implemented in module.c.

In the template, which has no session, `begin` and `publish` do nothing and `write` goes to the
server's log. In a process that a cell forked, `begin` and `publish` do nothing.
"""

from typing import Literal

from _typeshed import ReadableBuffer

def write(fd: Literal[1, 2], data: ReadableBuffer, /) -> int:
    """Writes all of `data`, after whatever went to the other descriptor has been collected."""

def begin() -> None:
    """Says that SIGINT would now interrupt the cell. None is sent before this call."""

def publish(
    kind: Literal["display_data", "update_display_data", "execute_result"],
    display_id: bytes,
    metadata: bytes,
    parts: list[tuple[bytes, bool, bytes]],
    is_last: bool,
    /,
) -> None:
    """Sends one rich output, in order with what was written. Size limits are applied here.

    `display_id` may be empty. `metadata` is a strict JSON object. Each part is
    (MIME type, whether the body is strict JSON rather than text, UTF-8 body). With `is_last`
    it leaves with the execution's end, which must be about to follow.
    """

def clear(wait: bool, /) -> None:
    """Drops the cell's output so far: at once, or with `wait` when the next output arrives."""

def ask(prompt: bytes, hidden: bool, /) -> bytes | None:
    """Waits for the client's answer, which is None for end-of-file. Main thread only."""

def dead_descriptors() -> list[int]:
    """In a twin that has just been woken: those that are now sockets connected to nothing."""

def count_libraries() -> int:
    """The shared libraries that are loaded. It takes no lock, so there must be no other thread."""
