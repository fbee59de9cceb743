"""Many clients each ask for a session at the same moment, and run the pandas cell in it.

A burst lasts until the last of them has its result. Both servers have their default settings, so
warmcell has a pool of four, and rollback is on. One burst of Jupyter's takes most of a minute, so
it has three of warmcell's on either side. A client of Jupyter's that fails is counted, and its time
ends there, which favours Jupyter. The percentiles are of all the clients' times.
"""

import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from websocket import WebSocketException

from ..cells import run_pandas_cell
from ..comparison import Series
from ..contestant import BenchError, Session
from ..http_client import HttpClient
from ..peer_server import JupyterServer, ServerSession, start_jupyter_server
from ..report import markdown_table
from ..warmcell import Warmcell, WarmcellSession, start_warmcell
from .figures import SPREAD, check_room, milliseconds, spread, verdict

ROUNDS = 1
OURS_IN_A_ROW = 3
TARGET = 40
JUPYTER_SESSION_MIB = 80
QUIET_S = 1.5  # For Linux to free the last burst's namespaces.


@dataclass
class Side:
    server: Warmcell | JupyterServer
    open_session: Callable[[HttpClient], Session]
    bursts_ms: list[float] = field(default_factory=list)
    results_ms: list[float] = field(default_factory=list)
    failures: list[Exception] = field(default_factory=list)

    def burst(self, count: int) -> None:
        began: list[float] = []
        gate = threading.Barrier(count, lambda: began.append(time.perf_counter()))
        sessions: list[Session] = []

        def be_client(client: HttpClient) -> float:
            gate.wait()
            try:
                session = self.open_session(client)
                sessions.append(session)
                run_pandas_cell(session)
            except (BenchError, OSError, WebSocketException) as error:
                self.failures.append(error)
            return (time.perf_counter() - began[0]) * 1000

        time.sleep(QUIET_S)
        self.server.prepare()
        with ExitStack() as stack, ThreadPoolExecutor(count) as threads:
            clients = [stack.enter_context(closing(self.server.new_client())) for _ in range(count)]
            results_ms = list(threads.map(be_client, clients))
            for client in clients:
                client.close()  # The server may have dropped it by now. It opens again when used.
            list(threads.map(lambda session: session.close(), sessions))
        self.bursts_ms.append(max(results_ms))
        self.results_ms += results_ms

    def row(self) -> tuple[str, ...]:
        return (
            self.server.name,
            *spread(Series(self.server.name, self.results_ms)),
            milliseconds(statistics.median(self.bursts_ms)),
            milliseconds(max(self.bursts_ms)),
            str(len(self.bursts_ms)),
            str(len(self.failures)),
        )


def measure_and_print(count: int, rounds: int | None) -> bool:
    check_room(count * JUPYTER_SESSION_MIB, "--burst")
    flags = ["--max-sessions", str(count)]
    with start_warmcell(flags=flags) as warmcell, start_jupyter_server() as jupyter:
        ours, peer = Side(warmcell, WarmcellSession), Side(jupyter, ServerSession)
        for side in ours, peer:
            Side(side.server, side.open_session).burst(1)  # To fill the page cache.
        row = [ours] * OURS_IN_A_ROW
        for side in [*row, peer] * (rounds or ROUNDS) + row:
            side.burst(count)
        if ours.failures:
            raise BenchError(f"{len(ours.failures)} clients failed, the first: {ours.failures[0]}")

    ratio = statistics.median(peer.bursts_ms) / statistics.median(ours.bursts_ms)
    columns = ("Last result, median", "Slowest burst", "Bursts", "Failures", "Ratio", "Target")
    rows = [
        (f"{count} creates at once", *SPREAD, *columns),
        (*ours.row(), f"{ratio:.1f}x", verdict(f"{TARGET}x", ratio >= TARGET)),
        (*peer.row(), "", ""),
    ]
    print(f"{markdown_table(rows)}\n")
    return ratio >= TARGET
