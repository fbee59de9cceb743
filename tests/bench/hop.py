"""What a cluster adds to a request: the proxy's hop, and a node's passing it on to another.

It starts the cluster of `./run cluster`, and reaches one session in three ways, in turns: at its
node, through HAProxy, and through a node that does not have it. All is on loopback, so a real
network adds its round trip to each hop. A create is timed to its first result, and carries an
Idempotency-Key as the SDK's do; at the node it is told to stay there.
"""

import os
import shlex
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from deploy.nomad.local import BUILD, Cluster, ClusterError

from .comparison import Series
from .contestant import BenchError
from .http_client import HttpClient
from .report import markdown_table

CELLS = 1000
CREATES = 40
DOWNLOADS = 5
FILE_MB = 100
REFILL_S = 0.1  # For the pool.
WAYS = ("At the node", "Through the proxy", "Through another node")


def _run(client: HttpClient, session: str, code: str) -> str:
    reply = client.request("POST", f"/v1/sessions/{session}/execute", {"code": code})
    if reply["status"] != "ok":
        raise BenchError(f"the cell failed: {reply['error']}")
    return str(reply["stdout"]).strip()


def _create(client: HttpClient, node: str | None) -> str:
    headers = {"Idempotency-Key": uuid.uuid4().hex} | ({"Warmcell-Node": node} if node else {})
    return str(client.request("POST", "/v1/sessions", {"recover_variables": False}, headers)["id"])


def _take_turns(
    clients: list[HttpClient], rounds: int, step: Callable[[HttpClient], float]
) -> list[Series]:
    all_series = [Series(way) for way in WAYS]
    for _ in range(rounds):
        for series, client in zip(all_series, clients, strict=True):
            series.samples.append(step(client))
    return all_series


def _since_ms(started: float) -> float:
    return (time.perf_counter() - started) * 1000


def _measure(clients: list[HttpClient], node: str) -> dict[str, list[Series]]:
    session = _create(clients[0], node)
    _run(clients[0], session, f"open('large', 'wb').write(bytes({FILE_MB} * 10**6))")

    def cell(client: HttpClient) -> float:
        started = time.perf_counter()
        if _run(client, session, "print(6 * 7)") != "42":
            raise BenchError("the cell printed something else")
        return _since_ms(started)

    def create(client: HttpClient) -> float:
        time.sleep(REFILL_S)
        started = time.perf_counter()
        made = _create(client, node if client is clients[0] else None)
        _run(client, made, "1 + 2")
        taken_ms = _since_ms(started)
        client.request("DELETE", f"/v1/sessions/{made}")
        return taken_ms

    def download(client: HttpClient) -> float:
        started = time.perf_counter()
        if len(client.download(f"/v1/sessions/{session}/files/large")) != FILE_MB * 10**6:
            raise BenchError("the download was cut short")
        return _since_ms(started)

    return {
        "Warm cell, rollback off": _take_turns(clients, CELLS, cell),
        "Create to first result": _take_turns(clients, CREATES, create),
        f"Download of {FILE_MB} MB": _take_turns(clients, DOWNLOADS, download),
    }


def _measure_cluster() -> dict[str, list[Series]]:
    prefix = shlex.split(os.environ.get("WARMCELL_LAUNCH_PREFIX", ""))
    binary = os.environ.get("WARMCELL_BINARY", str(BUILD / "release/warmcell"))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        cluster = Cluster(Path(folder) / "cluster", [*prefix, binary, "serve"])
        stack.callback(cluster.remove)
        cluster.start()
        (node, port), (_, other_port), _ = cluster.ports_of_nodes().items()
        clients = [
            stack.enter_context(closing(HttpClient(one, f"Bearer {cluster.token}")))
            for one in (port, cluster.port, other_port)
        ]
        return _measure(clients, node)


def measure_and_print() -> bool:
    """There is no target, so this returns True."""
    try:
        results = _measure_cluster()
    except ClusterError as error:
        raise BenchError(str(error)) from error
    rows: list[tuple[str, ...]] = [("Median (p95)", *WAYS)]
    for title, all_series in results.items():
        rows.append((title, *(f"{one.median:.2f} ms ({one.p95:.2f})" for one in all_series)))
    print(f"{markdown_table(rows)}\n")
    return True
