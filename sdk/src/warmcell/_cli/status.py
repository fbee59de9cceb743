"""How wcell ends. Where Linux or timeout(1) has a number for something, that one is used."""

import re

from warmcell import Execution

FAILED = 125
CLOSED_PIPE = 141
BY_STATUS = {"ok": 0, "out_of_disk": 122, "timeout": 124, "interrupted": 130, "out_of_memory": 137}
KERNEL_END = re.compile(r"The kernel (?:exited with status (\d+)|was killed by signal (\d+))")


class Problem(Exception):
    """A failure of wcell's own, as a sentence for the user."""


class Stopped(KeyboardInterrupt):
    """A signal that asks us to end, and is cleaned up after as Ctrl-C is."""

    def __init__(self, number: int) -> None:
        self.number = number


def exit_argument(run: Execution) -> str | None:
    """What a cell that failed gave to sys.exit(), if that is how it failed."""
    if run.status == "error" and run.error is not None and run.error.name == "SystemExit":
        return run.error.message
    return None


def is_number(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,30}", text) is not None


def of(run: Execution) -> int:
    if run.status in BY_STATUS:
        return BY_STATUS[run.status]
    if run.status == "error":
        argument = exit_argument(run) or ""
        return int(argument) % 256 if is_number(argument) else run.exit_code or 1
    if run.error is not None and (end := KERNEL_END.match(run.error.message)):
        return int(end[1]) if end[1] else 128 + int(end[2])
    return FAILED
