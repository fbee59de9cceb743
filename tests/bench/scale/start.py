"""From starting a server on an empty state folder to the result of a first pandas cell.

Each side starts once beforehand, so that its files are in the page cache.
"""

import time

from ..cells import run_pandas_cell
from ..comparison import Series
from ..contestant import Starter
from ..latency import QUIET_S
from ..peer_server import start_jupyter_server
from ..report import markdown_table
from ..warmcell import start_warmcell
from .figures import SPREAD, spread, verdict

ROUNDS = 5


def _first_result_ms(start: Starter) -> float:
    time.sleep(QUIET_S)
    started = time.perf_counter()
    with start() as server:
        run_pandas_cell(server.open_session())
        return (time.perf_counter() - started) * 1000


def measure_and_print(rounds: int | None) -> bool:
    turns = [
        (_first_result_ms(start_warmcell), _first_result_ms(start_jupyter_server))
        for _ in range(1 + (rounds or ROUNDS))
    ][1:]
    ours = Series("warmcell", [turn[0] for turn in turns])
    peer = Series("Jupyter Server", [turn[1] for turn in turns])
    ratio = peer.median / ours.median
    rows = [
        ("Server start to first result", *SPREAD, "Ratio", "Target"),
        (ours.contestant, *spread(ours), f"{ratio:.1f}x", verdict("1x", ratio >= 1)),
        (peer.contestant, *spread(peer), "", ""),
    ]
    print(f"{markdown_table(rows)}\n")
    return ratio >= 1
