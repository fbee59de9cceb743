"""The results and the machine that they came from, as Markdown."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from .comparison import SHARED_LIBRARIES, Comparison, Series
from .memory import read_meminfo

COLUMNS = (
    "Measure",
    "warmcell median",
    "p95",
    "p99",
    "Peer",
    "Peer median",
    "p95",
    "p99",
    "Samples",
    "Ratio",
    "Target",
)
PEER_LIBRARIES = ("jupyter_server", "jupyter_client", "ipykernel")


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    cores = len(os.sched_getaffinity(0))
    memory_gib = read_meminfo()["MemTotal"] / 1024**3
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    cgroup = "v2" if Path("/sys/fs/cgroup/cgroup.controllers").exists() else "v1"
    return (
        f"- Machine: {processor}, {cores} cores, {memory_gib:.0f} GiB, "
        f"load average {os.getloadavg()[0]:.2f} at the start\n"
        f"- System: {system}, Linux {platform.release()}, cgroup {cgroup}\n"
        f"- Both sides: Python {platform.python_version()}, {_versions(SHARED_LIBRARIES)}\n"
        f"- Peer: {_versions(PEER_LIBRARIES)}"
    )


def format_table(comparisons: Sequence[Comparison]) -> str:
    return markdown_table([COLUMNS, *map(_row, comparisons)])


def markdown_table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _row(comparison: Comparison) -> tuple[str, ...]:
    measure = comparison.measure
    verdict = "met" if comparison.target_met else "NOT met"
    return (
        measure.title,
        *_figures(comparison.ours, measure.unit),
        comparison.peer.contestant,
        *_figures(comparison.peer, measure.unit),
        str(len(comparison.ours.samples)),
        "too noisy" if comparison.ratio is None else f"{comparison.ratio:.1f}x",
        f"{measure.target:g}x: {verdict}" if measure.target else "",
    )


def _figures(series: Series, unit: str) -> tuple[str, ...]:
    return tuple(
        f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"
        for value in (series.median, series.p95, series.percentile(99))
    )


def _versions(libraries: Sequence[str]) -> str:
    return ", ".join(f"{library} {version(library)}" for library in libraries)
