"""Times as the client sees them, in milliseconds."""

import time
from typing import cast

from .cells import check_frame_is_kept, run_pandas_cell
from .contestant import Contestant, Restartable, Rounds, expect
from .warmcell import WarmcellSession

# Long enough for the teardown of the previous session, of either side, to leave the processors.
QUIET_S = 0.2
WARM_UP_CELLS = 20
CELLS_PER_ROUND = 100


def first_result(contestant: Contestant, quiet_s: float = QUIET_S) -> Rounds:
    """From asking for a session to holding the result of its first pandas cell."""
    while True:
        time.sleep(quiet_s)
        contestant.prepare()
        started = time.perf_counter()
        session = contestant.open_session()
        run_pandas_cell(session)
        elapsed_ms = (time.perf_counter() - started) * 1000
        session.close()
        yield [elapsed_ms]


def warm_cell(contestant: Contestant, thinking_s: float = 0) -> Rounds:
    """One small cell after another, each building on the last, in a session that has pandas."""
    contestant.prepare()
    session = contestant.open_session()
    run_pandas_cell(session)
    while True:
        time.sleep(QUIET_S)
        contestant.prepare()
        expect(session, "n = 0; n", "0")
        samples = []
        for count in range(
            1, WARM_UP_CELLS + (CELLS_PER_ROUND // 5 if thinking_s else CELLS_PER_ROUND) + 1
        ):
            if thinking_s and count > WARM_UP_CELLS:
                time.sleep(thinking_s)
            started = time.perf_counter()
            expect(session, "n += 1; n", str(count))
            samples.append((time.perf_counter() - started) * 1000)
        yield samples[WARM_UP_CELLS:]


def recovery(contestant: Contestant) -> Rounds:
    """From sending a cell that segfaults, or asking for a restart, to the next cell's result."""
    contestant.prepare()
    session = cast(Restartable, contestant.open_session())
    run_pandas_cell(session)
    while True:
        time.sleep(QUIET_S)
        contestant.prepare()
        started = time.perf_counter()
        session.crash_and_recover()
        yield [(time.perf_counter() - started) * 1000]


def resume(contestant: Contestant) -> Rounds:
    """A cell that uses a paused session's frame. Jupyter starts a kernel and runs `1 + 2`."""
    contestant.prepare()
    session = contestant.open_session()
    run_pandas_cell(session)
    while True:
        if isinstance(session, WarmcellSession):
            session.pause()
        else:
            session.close()
        time.sleep(QUIET_S)
        contestant.prepare()
        started = time.perf_counter()
        if isinstance(session, WarmcellSession):
            check_frame_is_kept(session)
        else:
            session = contestant.open_session()
            expect(session, "1 + 2", "3")
        yield [(time.perf_counter() - started) * 1000]
