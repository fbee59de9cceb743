"""Times as the client sees them, in milliseconds."""

import time

from .cells import run_pandas_cell
from .contestant import Contestant, Rounds, expect

# Long enough for the teardown of the previous session, of either side, to leave the processors.
QUIET_S = 0.2
WARM_UP_CELLS = 20
CELLS_PER_ROUND = 100


def first_result(contestant: Contestant) -> Rounds:
    """From asking for a session to holding the result of its first pandas cell."""
    while True:
        time.sleep(QUIET_S)
        contestant.prepare()
        started = time.perf_counter()
        session = contestant.open_session()
        run_pandas_cell(session)
        elapsed_ms = (time.perf_counter() - started) * 1000
        session.close()
        yield [elapsed_ms]


def warm_cell(contestant: Contestant) -> Rounds:
    """One small cell after another, each building on the last, in a session that has pandas."""
    contestant.prepare()
    session = contestant.open_session()
    run_pandas_cell(session)
    while True:
        time.sleep(QUIET_S)
        contestant.prepare()
        expect(session, "n = 0; n", "0")
        samples = []
        for count in range(1, WARM_UP_CELLS + CELLS_PER_ROUND + 1):
            started = time.perf_counter()
            expect(session, "n += 1; n", str(count))
            samples.append((time.perf_counter() - started) * 1000)
        yield samples[WARM_UP_CELLS:]
