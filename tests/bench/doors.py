"""From a create to the first pandas result, through each protocol of one server.

The target is for the rows that use the same lean client, and so show the server's share. The last
row adds what E2B's own SDK costs.
"""

import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.metadata import version

from e2b_code_interpreter import Sandbox

from .cells import run_pandas_cell
from .comparison import Series
from .contestant import BenchError, Session
from .http_client import HOST, HttpClient
from .latency import QUIET_S
from .peer_server import ServerSession
from .report import markdown_table
from .warmcell import WarmcellSession, start_warmcell

ROUNDS = 30
MOST_RATIO = 2


def _key_of(client: HttpClient) -> str:
    return client.authorization.split()[1]


class PlainSandbox:
    """Sends what E2B's SDKs send."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._key = {"X-API-Key": _key_of(client)}
        body = {"templateID": "code-interpreter-v1"}
        made = json.loads(client.send("POST", "/v2/sandboxes", body, self._key))
        self._id = made["sandboxID"]
        self._token = {"E2b-Sandbox-Id": self._id, "X-Access-Token": made["envdAccessToken"]}

    def run(self, code: str) -> str | None:
        result = None
        for line in self._client.send("POST", "/execute", {"code": code}, self._token).splitlines():
            event = json.loads(line)
            if event["type"] == "error":
                raise BenchError(f"the cell raised {event['name']}: {event['value']}")
            if event.get("is_main_result"):
                result = str(event["text"])
        return result

    def close(self) -> None:
        self._client.send("DELETE", f"/sandboxes/{self._id}", None, self._key)


class SdkSandbox:
    def __init__(self, client: HttpClient) -> None:
        url = f"http://{HOST}:{client.port}"
        self._sandbox = Sandbox.create(
            api_url=url, sandbox_url=url, api_key=_key_of(client), domain="localhost", debug=False
        )

    def run(self, code: str) -> str | None:
        return self._sandbox.run_code(code).text

    def close(self) -> None:
        self._sandbox.kill()


def _first_result_ms(open_session: Callable[[], Session]) -> float:
    started = time.perf_counter()
    with closing(open_session()) as session:
        run_pandas_cell(session)
        return (time.perf_counter() - started) * 1000


DOORS: dict[str, Callable[[HttpClient], Session]] = {
    "Native API": WarmcellSession,
    "E2B": PlainSandbox,
    "Jupyter": ServerSession,
    f"E2B, through e2b-code-interpreter {version('e2b-code-interpreter')}": SdkSandbox,
}


def _take_turns(rounds: int) -> list[Series]:
    all_series = [Series(name) for name in DOORS]
    with start_warmcell() as server, closing(server.new_client()) as client:
        for _ in range(1 + rounds):
            for series in all_series:
                time.sleep(QUIET_S)
                server.prepare()
                client.reconnect()
                series.samples.append(_first_result_ms(partial(DOORS[series.contestant], client)))
    return [Series(series.contestant, series.samples[1:]) for series in all_series]  # Warm ones.


def measure_and_print(rounds: int | None) -> bool:
    """Returns whether every target was met."""
    rows: list[tuple[str, ...]] = [
        ("Create to first pandas result", "Median", "p95", "Against native", "Target")
    ]
    all_met = True
    all_series = _take_turns(rounds or ROUNDS)
    for series in all_series:
        ratio = series.median / all_series[0].median
        verdict = ""
        if DOORS[series.contestant] in (PlainSandbox, ServerSession):
            all_met &= ratio <= MOST_RATIO
            verdict = f"at most {MOST_RATIO}: {'met' if ratio <= MOST_RATIO else 'NOT met'}"
        times = (f"{series.median:.1f} ms", f"{series.p95:.1f} ms")
        rows.append((series.contestant, *times, f"{ratio:.2f}", verdict))
    print(f"{markdown_table(rows)}\n")
    return all_met
