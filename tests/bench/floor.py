"""What would be left of each time if warmcell itself took none.

The client's part is its round trips to a program that only sends back a canned reply. The cell's is
what the cell reads on its own clock, which includes copying the pages that it shares with a
template or a twin. The fork's is a bare fork of a warm kernel.

With no pool, the cell's part is that of a bare `os.fork` child, which reseeds and then runs it with
`exec`. The namespaces' part is bubblewrap's time to make them, less that to load its program and
the child's. Bubblewrap makes no cgroups or folders here, and applies neither seccomp nor Landlock.

All take turns with the whole measure, and all are medians.
"""

import json
import multiprocessing
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

from . import job
from .cells import PANDAS_CELL, run_pandas_cell
from .contestant import BenchError, Session, expect
from .http_client import HOST, HttpClient
from .latency import QUIET_S, first_result, warm_cell
from .peer_bubblewrap import CONFINEMENT, require_bubblewrap
from .report import markdown_table
from .warmcell import Warmcell, start_warmcell

ROUNDS = 20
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

FIRST_CELL_OF_A_FORK = f"""
import numpy, os, ssl, time
reading, writing = os.pipe()
time.sleep({QUIET_S})
if os.fork() == 0:
    numpy.random.seed(numpy.frombuffer(os.urandom(32), numpy.uint32))
    ssl.RAND_add(os.urandom(32), 32)
    exec({PANDAS_CELL!r})
    os.write(writing, b"x"), os._exit(0)
started = time.perf_counter()
os.close(writing)
assert os.read(reading, 1)
(time.perf_counter() - started) * 1000
"""


class Parts(NamedTuple):
    whole: float
    client: float = 0
    cell: float = 0
    fork: float = 0
    namespaces: float = 0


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


def _first_cell_of_a_fork(server: Warmcell) -> float:
    with closing(server.open_session()) as session:
        return float(session.run(FIRST_CELL_OF_A_FORK) or "")


def _until_it_prints(*argv: str) -> float:
    time.sleep(QUIET_S)
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        started = time.perf_counter()
        if not (process.stdout and process.stdout.read(1)):
            raise BenchError(f"{argv} printed nothing")
        return (time.perf_counter() - started) * 1000


def _namespaces() -> float:
    loading = _until_it_prints("bwrap", "--version") + _until_it_prints("/usr/bin/echo")
    return _until_it_prints(*CONFINEMENT, "/usr/bin/echo") - loading


def _turns(
    client: HttpClient, usual: Warmcell, unpooled: Warmcell, plain: Warmcell
) -> dict[str, Callable[[], Parts]]:
    def create_pooled() -> Parts:
        whole = next(first_result(usual))[0]
        return Parts(whole, _requests(client, 2, QUIET_S), _first_cell(usual, PANDAS_CELL))

    def create_unpooled() -> Parts:
        fork_ms, cell_ms = _fork_and_cell(plain)[0], _first_cell_of_a_fork(plain)
        whole = next(first_result(unpooled))[0]
        return Parts(whole, _requests(client, 2, QUIET_S), cell_ms, fork_ms, _namespaces())

    def chart() -> Parts:
        cell_ms = _first_cell(usual, job.CELL, job.CSV)
        return Parts(job.time_one(usual), _requests(client, 4, QUIET_S), cell_ms)

    def warm(rounds: Iterator[list[float]], thinking_s: float = 0, forks: bool = False) -> Parts:
        whole = next(rounds)
        client_ms = statistics.median(_requests(client, 1, thinking_s) for _ in whole)
        if forks:  # The client does its part meanwhile.
            fork_ms, cell_ms = _fork_and_cell(plain)
            return Parts(statistics.median(whole), cell=cell_ms, fork=fork_ms)
        with closing(plain.open_session()) as session:
            cells = []
            for _ in range(5):
                if thinking_s:
                    time.sleep(thinking_s)
                cells.append(_on_own_clock(session, "n = 1; n += 1; repr(n)"))
        return Parts(statistics.median(whole), client_ms, statistics.median(cells))

    return {
        "First result, pool ready": create_pooled,
        "First result, no pool": create_unpooled,
        "The chart": chart,
        "Warm cell, rollback off": partial(warm, warm_cell(plain)),
        "Warm cell, after thinking": partial(warm, warm_cell(usual, THINKING_S), THINKING_S),
        "Warm cell, back to back": partial(warm, warm_cell(usual), forks=True),
    }


def measure_and_print() -> bool:
    require_bubblewrap()
    rows = [("Measure", *map(str.title, Parts._fields[1:]), "Their sum", "Whole", "Share")]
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
            whole, *parts = map(statistics.median, zip(*turns, strict=True))
            times = (f"{ms:.2f} ms" for ms in (*parts, sum(parts), whole))
            rows.append((title, *times, f"{sum(parts) / whole:.0%}"))
    print(f"{markdown_table(rows)}\n")
    return True
