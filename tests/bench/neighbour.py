"""A warm cell's time while another session on the same server floods one resource.

The flooding session repeats its cell for the whole measurement, and each must end as its limit
dictates. Every flood is bounded by its own code too. The neighbour thinks for a moment between
cells, so that each one has to win a processor back, as an agent's would.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from .cells import run_pandas_cell
from .comparison import Series
from .contestant import BenchError, expect
from .report import markdown_table
from .warmcell import Warmcell, WarmcellSession, start_warmcell

SECONDS = 8
THINKING_S = 0.005
TARGET_P99_MS = 20
LIMITS = {"memory_mb": 1024, "disk_mb": 512}


@dataclass(frozen=True)
class Flood:
    name: str
    code: str
    status: str
    timeout_s: float = 2


FLOODS = (
    Flood("Nothing", "import time; time.sleep(1)", "ok"),
    Flood(
        "CPU: 32 busy processes",
        "import os\nfor _ in range(5): os.fork()\nwhile True: pass",
        "timeout",
    ),
    Flood(
        "Memory: up to the kill",
        "blocks = [b'x' * (16 << 20) for _ in range(128)]",
        "out_of_memory",
        timeout_s=30,
    ),
    Flood(
        "Processes: a fork bomb",
        "import os, time\nfor _ in range(10):\n"
        "    try: os.fork()\n    except OSError: pass\n"
        "while True:\n"
        "    try: os.wait() if os.fork() else os._exit(0)\n    except OSError: pass",
        "timeout",
    ),
    Flood(
        "Disk: writing past the limit",
        "import glob, os\nfor name in glob.glob('/tmp/part*'): os.remove(name)\n"
        "for n in range(128):\n"
        "    with open(f'/tmp/part{n}', 'wb') as part: part.write(b'x' * (16 << 20))",
        "out_of_disk",
        timeout_s=30,
    ),
    Flood("Output: printing for ever", "while True: print('x' * 1000)", "timeout"),
)


def _flood_until(server: Warmcell, flood: Flood, deadline: float) -> None:
    with closing(server.new_client()) as client:
        session = WarmcellSession(client, limits=LIMITS)
        while time.monotonic() < deadline:
            reply = session.execute(flood.code, timeout_s=flood.timeout_s)
            if reply["status"] != flood.status:
                raise BenchError(f"{flood.name} ended as {reply['status']}: {reply['error']}")
        session.close()


def _measure(server: Warmcell, flood: Flood) -> Series:
    server.prepare()
    neighbour = server.open_session()
    run_pandas_cell(neighbour)
    expect(neighbour, "n = 0; n", "0")
    series = Series(flood.name)
    with ThreadPoolExecutor(1) as thread:
        flooding = thread.submit(_flood_until, server, flood, time.monotonic() + SECONDS)
        while not flooding.done():
            time.sleep(THINKING_S)
            started = time.perf_counter()
            expect(neighbour, "n += 1; n", str(len(series.samples) + 1))
            series.samples.append((time.perf_counter() - started) * 1000)
        flooding.result()
    neighbour.close()
    return series


def measure_and_print(rollback: bool) -> bool:
    """Returns whether the target was met under every flood."""
    with start_warmcell(rollback=rollback) as server:
        results = [_measure(server, flood) for flood in FLOODS]

    met = [series.percentile(99) < TARGET_P99_MS for series in results]
    rows: list[tuple[str, ...]] = [
        ("The other session floods", "Neighbour's median", "p99", "Slowest", "Samples", "Target")
    ]
    for series, within in zip(results, met, strict=True):
        times = (f"{series.percentile(percent):.2f} ms" for percent in (50, 99, 100))
        verdict = f"p99 under {TARGET_P99_MS} ms: {'met' if within else 'NOT met'}"
        rows.append((series.contestant, *times, str(len(series.samples)), verdict))
    print(f"The neighbour has rollback {'on' if rollback else 'off'}.\n\n{markdown_table(rows)}\n")
    return all(met)
