"""The main job, in milliseconds: create, upload a CSV, group it, chart it, download the chart."""

import time
from typing import cast

from .contestant import BenchError, Contestant, Rounds, WithFiles, expect
from .latency import QUIET_S

ROWS = 10_000
CSV = "city,units\n" + "".join(f"city {row % 12},{row % 7}\n" for row in range(ROWS))
CELL = """
import matplotlib.pyplot as plt
import pandas as pd
totals = pd.read_csv("sales.csv").groupby("city")["units"].sum()
totals.plot(kind="bar").figure.savefig("chart.png")
plt.close("all")
int(totals.sum())
"""


def chart_a_file(contestant: Contestant) -> Rounds:
    time_one(contestant)  # Matplotlib lists the fonts once for each home folder.
    while True:
        yield [time_one(contestant)]


def time_one(contestant: Contestant) -> float:
    total = str(sum(row % 7 for row in range(ROWS)))
    time.sleep(QUIET_S)
    contestant.prepare()
    started = time.perf_counter()
    session = cast(WithFiles, contestant.open_session())
    session.upload("sales.csv", CSV)
    expect(session, CELL, total)
    chart = session.download("chart.png")
    elapsed_ms = (time.perf_counter() - started) * 1000
    session.close()
    if not chart.startswith(b"\x89PNG") or len(chart) < 5000:
        raise BenchError(f"the chart is no picture of twelve bars: {chart[:40]!r}")
    return elapsed_ms
