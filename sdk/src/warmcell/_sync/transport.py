# Generated from _async/transport.py by generate_sync.py. Do not edit.
"""Requests, with their retries."""

import json
import ssl
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx

from .._endpoint import Endpoint
from .._errors import APIError, ConnectionFailedError, describe_stranger, error_from
from .._keepalive import keep_alive
from .._models import Event
from .._wire import Backoff, EventParser, given
from . import runtime

CONNECT_S = 10.0
QUIET_STREAM_S = 45.0  # Three heartbeats.
RETRIED_STATUSES = (429, 502, 503, 504)
BROKEN = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError, httpx.ProxyError)
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


@dataclass
class Call:
    """One request, through all its attempts."""

    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    headers: dict[str, str] = field(default_factory=dict)
    content: Callable[[], Iterator[bytes]] | None = None
    patient: bool = False  # The server may rightly be silent for any length of time.
    in_doubt: bool = False  # An attempt may have taken effect, and its reply has not been seen.
    attempts: int = 0

    def __post_init__(self) -> None:
        if self.method == "POST":
            self.headers["Idempotency-Key"] = uuid.uuid4().hex
        if self.body is not None:
            self.headers["Content-Type"] = "application/json"
        self.encoded = None if self.body is None else json.dumps(self.body, default=plain).encode()


def plain(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def trace(silence_s: float, event: str, details: Mapping[str, Any]) -> None:
    """Stands in for httpx's `socket_options`, which would turn off the environment's proxies."""
    if event.endswith(".connect_tcp.complete"):
        keep_alive(details["return_value"].get_extra_info("socket"), silence_s)


class Transport:
    def __init__(self, endpoint: Endpoint, silence_s: float, retry_for_s: float) -> None:
        self.endpoint = endpoint
        self.silence_s = silence_s
        self.retry_for_s = retry_for_s
        self.poll_s = min(silence_s / 2, 25)
        self._reached = False
        # Loading certificates is slow. With none loaded, a context trusts nobody.
        needs_no_tls = endpoint.is_local and endpoint.url.startswith("http:")
        tls = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if needs_no_tls else httpx.create_ssl_context()
        )
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {endpoint.token}", "Accept-Encoding": "identity"},
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            verify=tls,
            trust_env=not endpoint.is_local,
        )
        runtime.close_with(self, self._http)

    def close(self) -> None:
        self._http.close()

    def backoff(self) -> Backoff:
        return Backoff(self.retry_for_s)

    def recover(self, error: Exception, backoff: Backoff) -> None:
        """Waits until it is time for another attempt, or raises."""
        if isinstance(error, APIError):
            delay_s = backoff.next_delay_s(error.retry_after_s or 0)
            if delay_s is None or error.status not in RETRIED_STATUSES:
                raise error
        elif isinstance(error, NEVER_SENT) and not self._reached:
            raise ConnectionFailedError(
                f"cannot reach {self.endpoint.url} ({error}); check that the server is running"
            ) from error
        elif (delay_s := backoff.next_delay_s()) is None:
            cause = str(error) or type(error).__name__
            raise ConnectionFailedError(
                f"lost the connection to {self.endpoint.url} ({cause}), "
                f"and gave up after {self.retry_for_s:g} s"
            ) from error
        runtime.sleep(delay_s)

    def _attempt(self, call: Call, stream: bool) -> httpx.Response:
        is_feed = call.headers.get("Accept") == "text/event-stream"
        read_s = max(self.silence_s, QUIET_STREAM_S) if is_feed else self.silence_s
        self.endpoint.refresh()
        request = self._http.build_request(
            call.method,
            self.endpoint.url + call.path,
            params=given(**call.query) or None,
            headers=call.headers,
            content=call.content() if call.content else call.encoded,
            timeout=httpx.Timeout(
                self.silence_s, connect=CONNECT_S, read=None if call.patient else read_s
            ),
            extensions={"trace": partial(trace, self.silence_s)},
        )
        call.attempts += 1
        was_in_doubt, call.in_doubt = call.in_doubt, True
        try:
            response = self._http.send(request, stream=stream)
        except NEVER_SENT:
            call.in_doubt = was_in_doubt
            raise
        except BROKEN:
            self._reached = True
            raise
        self._reached = True
        if response.is_success:
            return response
        with closing(response):
            response.read()
        if was_in_doubt and call.method == "DELETE" and response.status_code == 404:
            return response
        error = error_from(response)
        call.in_doubt = was_in_doubt or not error.code
        raise error

    def send(
        self, call: Call, backoff: Backoff | None = None, *, stream: bool = False
    ) -> httpx.Response:
        """A successful response. With `stream`, the caller reads and closes it."""
        backoff = backoff or self.backoff()
        while True:
            try:
                return self._attempt(call, stream)
            except (APIError, *BROKEN) as error:
                self.recover(error, backoff)

    def json(self, call: Call, backoff: Backoff | None = None) -> dict[str, Any]:
        response = self.send(call, backoff)
        try:
            if isinstance(reply := response.json(), dict):
                return reply
        except ValueError:
            pass
        raise APIError(describe_stranger(response), "", response.status_code)

    def items(
        self, path: str, plural: str, /, **query: Any
    ) -> Generator[dict[str, Any], None, None]:
        while True:
            page = self.json(Call("GET", path, query))
            if nodes := ", ".join(page.get("unavailable_nodes", ())):
                lack = f"the list lacks the {plural} of nodes that are not answering: {nodes}"
                warnings.warn(lack, RuntimeWarning, stacklevel=3)
            for item in page[plural]:
                yield item
            if page["next"] is None:
                return
            query["cursor"] = page["next"]

    def events(self, path: str, after: str | None = None) -> Generator[Event, None, None]:
        """Never ends. Each new connection resumes, and begins with an event of type `open`."""
        backoff = self.backoff()
        while True:
            headers = given(**{"Accept": "text/event-stream", "Last-Event-ID": after})
            response = self.send(Call("GET", path, headers=headers), backoff, stream=True)
            parser = EventParser()
            try:
                with closing(response):
                    yield Event(type="open", data={}, id=None)
                    for chunk in response.iter_bytes():
                        for event in parser.feed(chunk):
                            after = event.id or after
                            backoff.reset()
                            yield event
                        if chunk.startswith(b":"):
                            backoff.reset()
                raise httpx.RemoteProtocolError("the stream ended early")
            except BROKEN as error:
                self.recover(error, backoff)
