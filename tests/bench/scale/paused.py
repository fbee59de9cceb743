"""A server starts on a state folder with many paused sessions, and lists them all.

The sessions are snapshots of a pandas session, since the E2B door makes those without a sandbox.
Each has a record, folders and a save, like any paused session. Folders of three sizes take
turns. The server answers before its template has imported the libraries, so the time until a first
cell's result is given apart. The files are in the page cache.
"""

import json
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from ..cells import run_pandas_cell
from ..comparison import Series
from ..contestant import BenchError
from ..http_client import HttpClient
from ..latency import QUIET_S
from ..process import wait_until
from ..report import markdown_table
from ..warmcell import Warmcell, start_warmcell
from .figures import cpu_s, spread, status_mib, verdict

ROUNDS = 3
MAKERS = 4
IDLE_S = 2
MOST_MS = 1000
FRAME = "import pandas as pd; df = pd.DataFrame({'a': [1, 2, 3]})"
LISTED = "Start, until all are listed"


def _flags(count: int) -> list[str]:
    return ["--max-paused", str(count + MAKERS)]


def _make_snapshots(server: Warmcell, count: int) -> None:
    with closing(server.new_client()) as client:
        key = {"X-API-Key": client.authorization.split()[1]}
        terms = {"templateID": "code-interpreter-v1", "timeout": 3600}
        source = client.request("POST", "/v2/sandboxes", terms, key)["sandboxID"]
        client.request("POST", f"/v1/sessions/{source}/execute", {"code": FRAME})
        client.request("POST", f"/v1/sessions/{source}/pause")  # Or each would need a save.
        for _ in range(count):
            client.request("POST", f"/sandboxes/{source}/snapshots", {}, key)
        client.request("DELETE", f"/v1/sessions/{source}")


def _populate(state_dir: str, count: int) -> None:
    shares = [len(range(maker, count, MAKERS)) for maker in range(MAKERS)]
    with (
        start_warmcell(flags=_flags(count), state_dir=state_dir) as server,
        ThreadPoolExecutor(MAKERS) as threads,
    ):
        list(threads.map(_make_snapshots, [server] * MAKERS, shares))


def _list_all(client: HttpClient) -> list[str]:
    ids: list[str] = []
    cursor = "0"
    while cursor is not None:
        page = client.request("GET", f"/v1/sessions?state=paused&limit=1000&cursor={cursor}")
        ids += [session["id"] for session in page["sessions"]]
        cursor = page["next"]
    return ids


def _start_once(state_dir: str, count: int, times: dict[str, list[float]], last: bool) -> list[str]:
    """Adds to `times`. On the last turn, returns what the server costs while it is idle."""
    time.sleep(QUIET_S)
    started = time.perf_counter()

    def note(name: str) -> None:
        times[name].append((time.perf_counter() - started) * 1000)

    with (
        start_warmcell(flags=_flags(count), state_dir=state_dir, probe="/v1/sessions") as server,
        closing(server.new_client()) as client,
    ):
        note("Start, until a first page is listed")
        ids = _list_all(client)
        note(LISTED)
        if len(set(ids)) != count:
            raise BenchError(f"{len(set(ids))} paused sessions were listed instead of {count}")
        path = f"/v1/sessions/{ids[count // 2]}"
        reply = client.request("POST", path + "/execute", {"code": "len(df)"})
        note("Start, until one of them has run a cell")
        if reply["result"] != "3":
            raise BenchError(f"a paused session lost its frame: {json.dumps(reply)}")
        client.request("POST", path + "/pause")

        wait_until(lambda: _busy_share(server.pid, QUIET_S) < 0.02, "the tidying of the saves")
        server.prepare()
        for _ in range(10):
            time.sleep(QUIET_S / 4)
            started = time.perf_counter()
            session = server.open_session()
            run_pandas_cell(session)
            note("Create to first result, pool ready")
            session.close()
            server.prepare()
        return _idle_costs(server.pid) if last else []


def _busy_share(pid: int, seconds: float) -> float:
    before_s = cpu_s(pid)
    time.sleep(seconds)
    return (cpu_s(pid) - before_s) / seconds


def _idle_costs(pid: int) -> list[str]:
    time.sleep(1)
    return [f"{_busy_share(pid, IDLE_S):.2%}", f"{status_mib(pid, 'RssAnon'):.1f} MiB"]


def measure_and_print(count: int, rounds: int | None) -> bool:
    sizes = sorted({10, max(count // 10, 10), count})
    times: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in sizes}
    with ExitStack() as stack:
        folders = {
            size: stack.enter_context(tempfile.TemporaryDirectory(prefix="warmcell-bench-"))
            for size in sizes
        }
        for size in sizes:
            _populate(folders[size], size)
        for left in reversed(range(rounds or ROUNDS)):
            costs = [_start_once(folders[size], size, times[size], left == 0) for size in sizes]

    rows = [("Paused sessions: median, p95, p99", *(f"{size:,}" for size in sizes))]
    for name in times[count]:
        rows.append((name, *(", ".join(spread(Series(name, times[n][name]))) for n in sizes)))
    rows += zip(("Idle CPU, the server", "The server's own memory"), *costs, strict=True)
    met = Series(LISTED, times[count][LISTED]).median < MOST_MS
    print(f"{markdown_table(rows)}\n\n- {verdict(f'{LISTED}, under {MOST_MS} ms', met)}\n")
    return met
