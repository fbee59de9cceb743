"""Pausing and resuming a session that holds a 1 GiB frame, beside plain pickling to disk.

The plain side is the sessions' Python outside any sandbox, with the same frame: `pickle.dump` with
the newest protocol, then `fsync`, because a pause waits for the disk too; and `pickle.load`. Both
sides read from the page cache. A resume is timed to the result of a cell that reads the last value.
"""

import statistics
import subprocess
import sys
import tempfile
import time

from .contestant import expect
from .warmcell import WarmcellSession, start_warmcell

ROUNDS = 5
TARGET = 1.5
QUIET_S = 1.0

_MAKE = """
import numpy as np, pandas as pd
df = pd.DataFrame(np.arange(2**27, dtype=float).reshape(8, -1).T, copy=False)
"""
_LAST, _LAST_VALUE = "int(df.iat[-1, -1])", str(2**27 - 1)
_PLAIN = f"""{_MAKE}
import os, pickle, time
started = time.perf_counter()
with open("frame", "wb") as file:
    pickle.dump(df, file, pickle.HIGHEST_PROTOCOL)
    file.flush()
    os.fsync(file.fileno())
print(time.perf_counter() - started)
del df
time.sleep({QUIET_S})
started = time.perf_counter()
with open("frame", "rb") as file:
    df = pickle.load(file)
assert {_LAST} == {_LAST_VALUE}
print(time.perf_counter() - started)
"""


def _plain_round() -> list[float]:
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as folder:
        output = subprocess.check_output([sys.executable, "-c", _PLAIN], cwd=folder, text=True)
    return [float(seconds) for seconds in output.split()]


def _our_round(session: WarmcellSession) -> list[float]:
    session.run(_MAKE)
    started = time.perf_counter()
    session.pause()
    pause_s = time.perf_counter() - started
    time.sleep(QUIET_S)
    started = time.perf_counter()
    expect(session, _LAST, _LAST_VALUE)
    resume_s = time.perf_counter() - started
    session.close()
    return [pause_s, resume_s]


def measure_and_print(rounds: int | None) -> bool:
    ours, plain = [], []
    with start_warmcell() as warmcell:
        for _ in range(rounds or ROUNDS):
            time.sleep(QUIET_S)
            plain.append(_plain_round())
            time.sleep(QUIET_S)
            warmcell.prepare()
            ours.append(_our_round(warmcell.open_session()))

    print("| A 1 GiB frame | warmcell | Plain pickling | Ratio | Target |\n|---|---|---|---|---|")
    met = True
    for step, title in enumerate(("Pause", "Resume")):
        our_s, plain_s = (
            statistics.median(times[step] for times in side) for side in (ours, plain)
        )
        met &= our_s <= TARGET * plain_s
        print(f"| {title} | {our_s:.2f} s | {plain_s:.2f} s | {our_s / plain_s:.2f} | {TARGET} |")
    print()
    return met
