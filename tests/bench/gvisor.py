"""What gVisor costs, beside the namespace back end. They take turns, and the figures are medians.

A gVisor sandbox takes seconds to start, so there are few samples of whatever needs a new one.
"""

import shutil
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from .cells import run_pandas_cell
from .contestant import BenchError, expect
from .memory import MIB, settled_bytes_in_use
from .overhead import TIMING, WORK
from .report import markdown_table
from .warmcell import Warmcell, WarmcellSession, start_warmcell

STARTS = 3
ROUNDS = 5
THINKING_S = 0.3


def _timed_ms(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


class Side:
    def __init__(self, stack: ExitStack, *flags: str) -> None:
        self.pooled = stack.enter_context(start_warmcell(pool=1, flags=flags, probe="/readyz"))
        self.unpooled = stack.enter_context(
            start_warmcell(pool=0, rollback=False, flags=flags, probe="/readyz")
        )
        self.sessions: dict[Warmcell, WarmcellSession] = {}

    def _first_result(self, server: Warmcell) -> None:
        self.sessions[server] = server.open_session()
        run_pandas_cell(self.sessions[server])

    def create(self, *, pooled: bool) -> float:
        """Its session stays open."""
        server = self.pooled if pooled else self.unpooled
        self.pooled.prepare()
        server.prepare()
        took_ms = _timed_ms(partial(self._first_result, server))
        self.pooled.prepare()  # The refill must not slow the other side.
        return took_ms

    def warm_cell(self, *, rollback: bool) -> float:
        server = self.pooled if rollback else self.unpooled
        server.prepare()
        samples = []
        for number in range(3 if rollback else 100):
            time.sleep(THINKING_S if rollback else 0)
            cell = partial(expect, self.sessions[server], f"{number} + 1", str(number + 1))
            samples.append(_timed_ms(cell))
        return statistics.median(samples)

    def pandas_work(self) -> float:
        self.unpooled.prepare()
        return float(self.sessions[self.unpooled].run(f"{WORK['pandas']}{TIMING}ms") or "")

    def memory(self) -> float:
        before = settled_bytes_in_use(self.unpooled)
        for _ in range(2):
            self._first_result(self.unpooled)
        return (settled_bytes_in_use(self.unpooled) - before) / 2 / MIB


MEASURES: tuple[tuple[str, str, int, Callable[[Side], float]], ...] = (
    ("Create to first pandas result, pool ready", "ms", STARTS, partial(Side.create, pooled=True)),
    ("Create to first pandas result, --pool 0", "ms", STARTS, partial(Side.create, pooled=False)),
    ("Host memory per live pandas session, rollback off", "MiB", 1, Side.memory),
    ("Warm cell, rollback off", "ms", ROUNDS, partial(Side.warm_cell, rollback=False)),
    (
        f"Warm cell, rollback on, after {THINKING_S} s of thinking",
        "ms",
        ROUNDS,
        partial(Side.warm_cell, rollback=True),
    ),
    ("Sort, group and merge a million rows", "ms", ROUNDS, Side.pandas_work),
)


def measure_and_print() -> bool:
    """It has no targets."""
    runsc = shutil.which("runsc") or shutil.which("build/runsc/usr/bin/runsc")
    if runsc is None:
        raise BenchError("runsc is not on the PATH, and could not be fetched")
    rows: list[tuple[str, ...]] = [("Measure", "gVisor", "Namespaces")]
    with ExitStack() as stack:
        sides = Side(stack, "--isolation", "gvisor", "--runsc", runsc), Side(stack)
        for title, unit, rounds, method in MEASURES:
            turns = [[method(side) for side in sides] for _ in range(rounds)]
            medians = map(statistics.median, zip(*turns, strict=True))
            rows.append((title, *(f"{median:.2f} {unit}" for median in medians)))
    print(f"{markdown_table(rows)}\n\nWith {runsc}\n")
    return True
