"""What the sandbox costs a cell: beside the same Python outside, and in a large workspace.

The two sides of each row take turns. Computation is timed by the code itself, and warm cells by the
client. The figures are medians.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from .contestant import Session, expect
from .report import markdown_table
from .warmcell import Warmcell, start_warmcell

ROUNDS = 25
FILES = 100_000
MOST_RATIO = 1.05

WORK = {
    "Pure Python": (
        "def work():\n"
        "    counts = {}\n"
        "    for n in range(1_000_000):\n"
        "        counts[str(n % 1000)] = counts.get(str(n % 1000), 0) + n\n"
        "    assert sum(counts.values()) == 499_999_500_000\n"
    ),
    "numpy": (
        "import numpy as np\n"
        "def work():\n"
        "    a = np.random.default_rng(0).random((1200, 1200))\n"
        "    assert round(float(np.sort(np.sqrt(a @ a).ravel()).mean())) == 17\n"
    ),
    "pandas": (
        "import numpy as np, pandas as pd\n"
        "def work():\n"
        "    n = np.arange(1_000_000)\n"
        "    df = pd.DataFrame({'key': n % 1000, 'value': n[::-1]}).sort_values('value')\n"
        "    totals = df.groupby('key').sum().reset_index()\n"
        "    assert df.merge(totals, on='key')['value_x'].sum() == 499_999_500_000\n"
    ),
}
TIMING = "import timeit\nwork()\nms = timeit.timeit(work, 'gc.enable()', number=1) * 1000\n"

Sample = Callable[[], float]


def _inside(session: Session, work: str) -> float:
    return float(session.run(f"{work}{TIMING}ms") or "")


def _outside(work: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", f"{work}{TIMING}print(ms)"]))


def _warm_cell(session: Session) -> float:
    samples = []
    for number in range(200):
        started = time.perf_counter()
        expect(session, f"{number} + 1", str(number + 1))
        samples.append((time.perf_counter() - started) * 1000)
    return statistics.median(samples)


def _pairs(server: Warmcell) -> dict[str, tuple[Sample, Sample]]:
    empty, full = server.open_session(), server.open_session()
    make_files = (
        f"import os\nfor n in range({FILES}):\n"
        "    os.makedirs(f'd{n // 1000}', exist_ok=True)\n"
        "    open(f'd{n // 1000}/{n}', 'w').close()\n"
        "sum(len(files) for _, _, files in os.walk('.'))"
    )
    expect(full, make_files, str(FILES))
    os.sync()  # Or Linux would write them out in the middle of some other row.
    return {
        **{
            f"{name}, against the same Python outside": (
                partial(_inside, empty, work),
                partial(_outside, work),
            )
            for name, work in WORK.items()
        },
        f"Warm cell with {FILES:,} files, against none": (
            partial(_warm_cell, full),
            partial(_warm_cell, empty),
        ),
    }


def measure_and_print() -> bool:
    """Returns whether every target was met."""
    rows: list[tuple[str, ...]] = [("Measure", "Time", "Against", "Ratio", "Target")]
    all_met = True
    with start_warmcell(rollback=False) as server:
        for title, (measured, reference) in _pairs(server).items():
            turns = [(measured(), reference()) for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            met = ours <= theirs * MOST_RATIO
            all_met &= met
            verdict = f"at most {MOST_RATIO}: {'met' if met else 'NOT met'}"
            rows.append(
                (title, f"{ours:.2f} ms", f"{theirs:.2f} ms", f"{ours / theirs:.2f}", verdict)
            )
    print(f"{markdown_table(rows)}\n")
    return all_met
