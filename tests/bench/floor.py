"""What would be left of each time with no server and no sandbox at all.

Three parts cannot be tuned away. The client's is its round trips to a program that only sends back
a canned reply. The cell's is what the cell reads on its own clock, which includes copying the pages
that it shares with a template or a twin. The fork's is a bare fork of a warm kernel. They take
turns with the whole measure, and all are medians.
"""

import json
import multiprocessing
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from . import job
from .cells import PANDAS_CELL, run_pandas_cell
from .contestant import Session, expect
from .http_client import HOST, HttpClient
from .latency import QUIET_S, first_result, warm_cell
from .report import markdown_table
from .warmcell import Warmcell, start_warmcell

ROUNDS = 12
THINKING_S = 0.05
HEADERS = 7  # As many as warmcell sends. Parsing them is much of the client's work.

FORKS = """
import ctypes, os, statistics, time
libc, forks, cells, n = ctypes.PyDLL(None), [], [], 0
for _ in range(20):
    started = time.perf_counter()
    if (child := libc._Fork()) == 0:
        libc.pause()
    forked = time.perf_counter()
    exec("n += 1"), repr(eval("n"))
    cells.append(time.perf_counter() - forked)
    forks.append(forked - started)
    os.kill(child, 9), os.waitpid(child, 0)
[statistics.median(times) * 1000 for times in (forks, cells)]
"""

Parts = tuple[float, float, float, float]  # The client's, the cell's, the fork's, and the whole.


def _reply_for_ever(listener: socket.socket) -> None:
    body = json.dumps({f"field {number}": "its value" for number in range(22)})
    headers = "".join(f"Header-{number}: its value\r\n" for number in range(HEADERS - 1))
    reply = f"HTTP/1.1 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()
    connection, _ = listener.accept()
    while received := connection.recv(4096):
        if received.endswith(b"}"):
            connection.sendall(reply)


@contextmanager
def _canned_server() -> Iterator[HttpClient]:
    with socket.create_server((HOST, 0)) as listener:
        process = multiprocessing.Process(target=_reply_for_ever, args=(listener,))
        process.start()
        try:
            with closing(HttpClient(listener.getsockname()[1], "Bearer none")) as client:
                yield client
        finally:
            process.kill()
            process.join()


def _requests(client: HttpClient, count: int = 1, after_s: float = 0) -> float:
    if after_s:
        time.sleep(after_s)
    started = time.perf_counter()
    for _ in range(count):
        client.request("POST", "/", {"code": "n += 1; n"})
    return (time.perf_counter() - started) * 1000


def _on_own_clock(session: Session, code: str) -> float:
    timed = f"import time; t = time.perf_counter(); exec({code!r}); time.perf_counter() - t"
    return float(session.run(timed) or "") * 1000


def _first_cell(server: Warmcell, code: str, upload: str | None = None) -> float:
    time.sleep(QUIET_S)
    server.prepare()
    with closing(server.open_session()) as session:
        if upload:
            session.upload("sales.csv", upload)
        return _on_own_clock(session, code)


def _fork_and_cell(server: Warmcell) -> tuple[float, float]:
    with closing(server.open_session()) as session:
        run_pandas_cell(session)
        fork_ms, cell_ms = json.loads(session.run(FORKS) or "")
        expect(session, "n", "20")
    return fork_ms, cell_ms


def _turns(
    client: HttpClient, usual: Warmcell, unpooled: Warmcell, plain: Warmcell
) -> dict[str, Callable[[], Parts]]:
    def create(server: Warmcell) -> Parts:
        fork_ms = _fork_and_cell(plain)[0] if server is unpooled else 0
        whole = next(first_result(server))[0]
        return _requests(client, 2, QUIET_S), _first_cell(server, PANDAS_CELL), fork_ms, whole

    def chart() -> Parts:
        cell_ms = _first_cell(usual, job.CELL, job.CSV)
        return _requests(client, 4, QUIET_S), cell_ms, 0, job.time_one(usual)

    def warm(rounds: Iterator[list[float]], thinking_s: float = 0, forks: bool = False) -> Parts:
        whole = next(rounds)
        client_ms = statistics.median(_requests(client, 1, thinking_s) for _ in whole)
        if forks:  # The client does its part meanwhile.
            fork_ms, cell_ms = _fork_and_cell(plain)
            return 0, cell_ms, fork_ms, statistics.median(whole)
        with closing(plain.open_session()) as session:
            cells = []
            for _ in range(5):
                if thinking_s:
                    time.sleep(thinking_s)
                cells.append(_on_own_clock(session, "n = 1; n += 1; repr(n)"))
        return client_ms, statistics.median(cells), 0, statistics.median(whole)

    return {
        "First result, pool ready": partial(create, usual),
        "First result, no pool": partial(create, unpooled),
        "The chart": chart,
        "Warm cell, rollback off": partial(warm, warm_cell(plain)),
        "Warm cell, after thinking": partial(warm, warm_cell(usual, THINKING_S), THINKING_S),
        "Warm cell, back to back": partial(warm, warm_cell(usual), forks=True),
    }


def measure_and_print() -> bool:
    rows: list[tuple[str, ...]] = [("Measure", "Client", "Cell", "Fork", "Floor", "Whole", "Share")]
    with (
        _canned_server() as client,
        start_warmcell() as usual,
        start_warmcell(pool=0) as unpooled,
        start_warmcell(rollback=False) as plain,
    ):
        for title, take_turn in _turns(client, usual, unpooled, plain).items():
            for server in usual, unpooled, plain:
                server.prepare()
            turns = [take_turn() for _ in range(ROUNDS)]
            *parts, whole = map(statistics.median, zip(*turns, strict=True))
            times = (f"{ms:.2f} ms" for ms in (*parts, sum(parts), whole))
            rows.append((title, *times, f"{sum(parts) / whole:.0%}"))
    print(f"{markdown_table(rows)}\n")
    return True
