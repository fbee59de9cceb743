"""How time and the server's memory grow at ten times the usual output, files and history.

Each size has a server of its own, with rollback off, and the two take turns. Memory is the peak of
the server's own resident memory, from its start to the end of the row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..comparison import Series
from ..contestant import BenchError, expect
from ..http_client import HttpClient
from ..report import markdown_table
from ..warmcell import WarmcellSession, start_warmcell
from .figures import spread, status_mib, time_ms

ROUNDS = 5


@dataclass(frozen=True)
class Subject:
    client: HttpClient
    session: WarmcellSession
    size: int


def _check(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what} was {found!r} instead of {wanted!r}")


def _print_lines(subject: Subject) -> None:
    reply = subject.session.execute(f"for n in range({subject.size}): print(f'{{n:99}}')")
    _check("the last line", reply["stdout"].split()[-1], str(subject.size - 1))


def _make_files(subject: Subject) -> None:
    code = (
        f"import os\nfor n in range({subject.size}):\n"
        "    os.makedirs(f'd{n // 1000}', exist_ok=True)\n"
        "    open(f'd{n // 1000}/{n}', 'w').close()\n"
        "sum(len(files) for _, _, files in os.walk('.'))"
    )
    expect(subject.session, code, str(subject.size))


def _write_file(subject: Subject) -> None:
    reply = subject.session.execute("open('d0/0', 'a').write('more')")
    _check("the artifacts", [artifact["path"] for artifact in reply["artifacts"]], ["d0/0"])


def _list_files(subject: Subject) -> None:
    page = subject.client.request("GET", f"{subject.session.path}/files?recursive=true&limit=100")
    _check("a page's length", len(page["entries"]), 100)


def _pause_and_resume(subject: Subject) -> None:
    subject.session.pause()
    expect(subject.session, "n + 1", str(subject.size))


def _make_history(subject: Subject) -> None:
    for number in range(subject.size):
        expect(subject.session, str(number), str(number))


def _warm_cell(subject: Subject) -> None:
    expect(subject.session, "1 + 2", "3")


def _read_history(subject: Subject) -> None:
    page = subject.client.request("GET", f"{subject.session.path}/executions?limit=100")
    _check("a page's length", len(page["executions"]), 100)


def _export_history(subject: Subject) -> None:
    notebook = subject.client.request("GET", f"{subject.session.path}/notebook")
    _check("whether every cell was exported", len(notebook["cells"]) >= subject.size, True)


Step = Callable[[Subject], None]


@dataclass(frozen=True)
class Growth:
    things: str
    usual: int
    prepare: Step
    steps: dict[str, Step]


GROWTHS = (
    Growth("lines of 100 bytes", 20_000, _warm_cell, {"A cell that prints them": _print_lines}),
    Growth(
        "files",
        5000,
        _make_files,
        {
            "A cell that writes one": _write_file,
            "Listing a page": _list_files,
            "A pause, and the next cell": _pause_and_resume,
        },
    ),
    Growth(
        "cells of history",
        1000,
        _make_history,
        {
            "A warm cell": _warm_cell,
            "Reading a page": _read_history,
            "Exporting all as a notebook": _export_history,
        },
    ),
)


def _measure(growth: Growth, rounds: int) -> list[tuple[str, ...]]:
    rows = []
    with start_warmcell(rollback=False) as small, start_warmcell(rollback=False) as large:
        subjects = []
        for server, size in (small, growth.usual), (large, growth.usual * 10):
            client = server.new_client()
            subjects.append(Subject(client, WarmcellSession(client, recover_variables=False), size))
            growth.prepare(subjects[-1])
        for title, step in growth.steps.items():
            usual, tenfold = sides = Series("usual"), Series("tenfold")
            for _ in range(rounds):
                for subject, side in zip(subjects, sides, strict=True):
                    subject.client.reconnect()
                    side.samples.append(time_ms(partial(step, subject)))
            rows.append(
                (
                    f"{growth.usual:,} {growth.things}",
                    title,
                    ", ".join(spread(usual)),
                    ", ".join(spread(tenfold)),
                    f"{tenfold.median / usual.median:.1f}",
                    *(f"{status_mib(server.pid, 'VmHWM'):.1f} MiB" for server in (small, large)),
                )
            )
    return rows


def measure_and_print(rounds: int | None) -> bool:
    """There is no target."""
    header = ("Usual", "Measure", "Median, p95, p99", "At ten times", "Ratio", "Memory", "At ten")
    rows = [row for growth in GROWTHS for row in _measure(growth, rounds or ROUNDS)]
    print(f"{markdown_table([header, *rows])}\n")
    return True
