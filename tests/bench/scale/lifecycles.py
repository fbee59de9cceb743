"""Sustained lifecycles: several clients each create, run the pandas cell and delete, over and over.

A delete answers before its sandbox has gone. So a round's clock runs on until the server has
removed the folder of every session, which it does last, or Jupyter has ended every kernel.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..cells import run_pandas_cell
from ..comparison import Series
from ..contestant import Session
from ..http_client import HttpClient
from ..peer_server import JupyterServer, ServerSession, start_jupyter_server
from ..process import wait_until
from ..report import markdown_table
from ..warmcell import Warmcell, WarmcellSession, start_warmcell
from .figures import SPREAD, spread, time_ms

ROUNDS = 3
SECONDS = 3
CLIENTS = 8
POOL = 4


@dataclass
class Side:
    name: str
    server: Warmcell | JupyterServer
    open_session: Callable[[HttpClient], Session]
    is_clean: Callable[[], bool]
    rates: list[float] = field(default_factory=list)
    lifecycles_ms: list[float] = field(default_factory=list)

    def _live_once(self, client: HttpClient) -> None:
        session = self.open_session(client)
        run_pandas_cell(session)
        session.close()

    def _be_client(self, deadline: float) -> list[float]:
        samples = []
        with closing(self.server.new_client()) as client:
            while time.perf_counter() < deadline:
                samples.append(time_ms(partial(self._live_once, client)))
        return samples

    def take_turn(self) -> None:
        self.server.prepare()
        started = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as threads:
            each = list(threads.map(self._be_client, [started + SECONDS] * CLIENTS))
        wait_until(self.is_clean, "the teardown")
        samples = [sample for samples in each for sample in samples]
        self.rates.append(len(samples) / (time.perf_counter() - started))
        self.lifecycles_ms += samples

    def row(self) -> tuple[str, ...]:
        lifecycles = Series(self.name, self.lifecycles_ms)
        rate = f"{statistics.median(self.rates):.1f}"
        return self.name, rate, *spread(lifecycles), str(len(self.lifecycles_ms))


def measure_and_print(rounds: int | None) -> bool:
    """There is no target."""
    with (
        tempfile.TemporaryDirectory(prefix="warmcell-bench-") as state_dir,
        start_warmcell(pool=POOL, state_dir=state_dir) as warmcell,
        start_jupyter_server() as jupyter,
    ):

        def only_the_pool_is_left() -> bool:
            return len(list(Path(state_dir, "sessions").iterdir())) <= POOL

        without_rollback = partial(WarmcellSession, recover_variables=False)
        sides = [
            Side("warmcell, rollback off", warmcell, without_rollback, only_the_pool_is_left),
            Side("warmcell, rollback on", warmcell, WarmcellSession, only_the_pool_is_left),
            Side(jupyter.name, jupyter, ServerSession, lambda: True),  # Its delete waits.
        ]
        for side in sides * (rounds or ROUNDS):
            side.take_turn()

    header = (f"Lifecycles from {CLIENTS} clients", "A second", *SPREAD, "Samples")
    print(f"{markdown_table([header, *(side.row() for side in sides)])}\n")
    return True
