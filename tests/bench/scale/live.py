"""One server fills up with live pandas sessions, with rollback off, and is measured on the way.

The machine's speed drifts meanwhile, so at each size the warm cell takes turns with one on a second
server, which keeps to ten sessions. What slows the whole host shows in that one's column. Memory is
counted as in memory.py. At the end every session must still have its frame, and the server stops,
which pauses them all.
"""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..cells import check_frame_is_kept, run_pandas_cell
from ..comparison import Series
from ..contestant import Session, expect
from ..memory import MIB, settled_bytes_in_use
from ..report import markdown_table
from ..warmcell import Warmcell, start_warmcell
from .figures import cpu_s, has_room, milliseconds, spread, status_mib, time_ms, verdict

FEW = 10
TURNS = 10
CELLS_PER_TURN = 100
IDLE_S = 6
SETTLE_S = 4  # The server counts the files of a session that has just run.
MOST_RATIO = 1.5
MOST_IDLE_PERCENT = 1


@dataclass(frozen=True)
class Reading:
    count: int
    create: Series
    warm_cell: Series
    beside: Series
    idle_percent: float
    all_idle_percent: float
    server_mib: float
    session_mib: float

    @property
    def ratio(self) -> float:
        return self.warm_cell.median / self.beside.median

    def column(self) -> dict[str, str]:
        return {
            "Live sessions": f"{self.count:,}",
            "Warm cell: median, p95, p99": ", ".join(spread(self.warm_cell)),
            f"The same on a server with {FEW}": ", ".join(spread(self.beside)),
            "Ratio of the medians": f"{self.ratio:.2f}",
            "Create to first result, back to back": ", ".join(spread(self.create)),
            "Idle CPU, the server": f"{self.idle_percent:.2f}%",
            "Idle CPU, with all its processes": f"{self.all_idle_percent:.2f}%",
            "The server's own memory": f"{self.server_mib:.1f} MiB",
            "Host memory for each session": f"{self.session_mib:.2f} MiB",
        }


def _fill(server: Warmcell, sessions: list[Session], count: int) -> Series:
    """Stops early if the host runs low on memory. Returns the times of the last hundred."""

    def add() -> None:
        sessions.append(server.open_session())
        run_pandas_cell(sessions[-1])

    server.prepare()
    samples = [time_ms(add)]
    while len(sessions) < count and has_room(64):
        samples.append(time_ms(add))
    return Series("create", samples[-100:])


def _warm_cells(session: Session) -> list[float]:
    expect(session, "n = 0; n", "0")
    return [
        time_ms(partial(expect, session, "n += 1; n", str(count)))
        for count in range(1, CELLS_PER_TURN + 1)
    ]


def _family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(found for child in children for found in _family(int(child)))]


def _idle_percent(pid: int) -> tuple[float, float]:
    """Of one core: the server's, and that of all its processes."""
    time.sleep(SETTLE_S)
    others = _family(pid)[1:]
    others_s, own_s = sum(map(cpu_s, others)), cpu_s(pid)
    time.sleep(IDLE_S)
    own_s, others_s = cpu_s(pid) - own_s, sum(map(cpu_s, others)) - others_s
    return own_s / IDLE_S * 100, (own_s + others_s) / IDLE_S * 100


def _read(
    server: Warmcell, sessions: list[Session], count: int, other: Warmcell, reference: Session
) -> Reading:
    had, had_bytes = len(sessions), settled_bytes_in_use(server)
    create = _fill(server, sessions, count)
    session_mib = (settled_bytes_in_use(server) - had_bytes) / MIB / (len(sessions) - had)
    idle = _idle_percent(server.pid)
    server.prepare()
    other.prepare()
    warm_cell, beside = Series("many"), Series("few")
    for _ in range(TURNS):
        warm_cell.samples.extend(_warm_cells(sessions[-1]))
        beside.samples.extend(_warm_cells(reference))
    server_mib = status_mib(server.pid, "RssAnon")
    return Reading(len(sessions), create, warm_cell, beside, *idle, server_mib, session_mib)


def measure_and_print(count: int) -> bool:
    sizes = sorted({FEW, max(count // 10, FEW), count})
    with start_warmcell(rollback=False) as other:
        few: list[Session] = []
        _fill(other, few, FEW)
        with start_warmcell(rollback=False, flags=["--max-sessions", str(count + 2)]) as server:
            sessions: list[Session] = []
            readings = [_read(server, sessions, size, other, few[-1]) for size in sizes]
            rounds = Series("each", [time_ms(partial(check_frame_is_kept, s)) for s in sessions])
            stopping = time.perf_counter()
        stop_ms = (time.perf_counter() - stopping) * 1000

    columns = [reading.column() for reading in readings]
    print(markdown_table([(name, *(column[name] for column in columns)) for name in columns[0]]))
    last = readings[-1]
    targets = {
        f"{count:,} sessions, within the host's memory": last.count >= count,
        f"A warm cell within {MOST_RATIO} times": last.ratio <= MOST_RATIO,
        f"The idle server under {MOST_IDLE_PERCENT}%": last.idle_percent < MOST_IDLE_PERCENT,
    }
    print(f"\n- A cell in each session in turn: {', '.join(spread(rounds))}")
    print(f"- Stopping the server: {milliseconds(stop_ms)}")
    print(*(f"- {verdict(target, met)}" for target, met in targets.items()), "", sep="\n")
    return all(targets.values())
