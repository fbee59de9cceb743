"""Taking and writing down the figures that several of these measures share."""

import re
import time
from collections.abc import Callable
from pathlib import Path

from ..comparison import Series
from ..contestant import BenchError
from ..memory import MIB, read_meminfo

LEAST_AVAILABLE_MIB = 3072
SPREAD = ("Median", "p95", "p99")


def time_ms(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def milliseconds(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} ms"


def spread(series: Series) -> tuple[str, ...]:
    return tuple(map(milliseconds, (series.median, series.p95, series.percentile(99))))


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'NOT met'}"


def has_room(wanted_mib: float) -> bool:
    return read_meminfo()["MemAvailable"] / MIB - wanted_mib >= LEAST_AVAILABLE_MIB


def check_room(wanted_mib: float, flag: str) -> None:
    if not has_room(wanted_mib):
        raise BenchError(f"that would leave the host under {LEAST_AVAILABLE_MIB} MiB; lower {flag}")


def status_mib(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+) kB$", status, re.MULTILINE)[0]) / 1024


def cpu_s(pid: int) -> float:
    """Of all its threads, and finer than the hundredths in /proc/PID/stat."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
