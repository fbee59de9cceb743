"""A small client for commands, history and event streams."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from .harness import PATIENCE, wait_until

STREAMED = {"Accept": "text/event-stream"}


def json_of(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def post_command(session, what, **fields):
    """`what` is shell text, or a list of arguments."""
    body = {"command" if isinstance(what, str) else "argv": what, **fields}
    return session.client.post(f"{session.path}/commands", json=body)


def command(session, what, **fields):
    return json_of(post_command(session, what, **fields))


def stdout_of(session, what, **fields):
    reply = command(session, what, **fields)
    assert (reply["status"], reply["exit_code"]) == ("ok", 0), (reply["error"], reply["stderr"])
    return reply["stdout"]


def shell_until_file(path):
    return f"until [ -e {path} ]; do sleep 0.01; done"


def submit_cell(session, code, **fields):
    """Returns the id of a background cell."""
    return json_of(session.post_cell(code, background=True, **fields), 202)["id"]


def submit_command(session, what, **fields):
    return json_of(post_command(session, what, background=True, **fields), 202)["id"]


def fetch(session, execution_id, **query):
    return json_of(session.client.get(f"{session.path}/executions/{execution_id}", params=query))


def outcome(session, execution_id):
    return fetch(session, execution_id, wait_s=30 * PATIENCE)


def printed(session, execution_id):
    """Returns the stdout of an execution as soon as it has a whole line."""
    wait_until(lambda: "\n" in fetch(session, execution_id)["stdout"], "it has printed a line")
    return fetch(session, execution_id)["stdout"]


def cancel(session, execution_id):
    return json_of(session.client.post(f"{session.path}/executions/{execution_id}/cancel"))


def history_page(session, **query):
    return json_of(session.client.get(f"{session.path}/executions", params=query))


def history(session):
    return history_page(session, limit=1000)["executions"]


@dataclass
class Event:
    name: str
    id: str | None
    data: dict | None


class Events:
    """Server-sent events. A comment is given as an event with its text for a name."""

    def __init__(self, response):
        self.response = response
        self.last_id = None
        self.events = self.parse()

    def blocks(self):
        pending = b""
        for piece in self.response.iter_bytes():
            *whole, pending = (pending + piece).split(b"\n\n")
            yield from map(bytes.decode, whole)
        assert pending == b""

    def parse(self):
        for block in self.blocks():
            fields = dict(line.split(": ", 1) for line in block.split("\n"))
            self.last_id = fields.get("id", self.last_id)
            if "" in fields:
                yield Event(fields[""], None, None)
            elif "data" in fields:
                yield Event(fields["event"], fields.get("id"), json.loads(fields["data"]))

    def until(self, name):
        """The events up to and with the next of this name, less other heartbeats."""
        seen = []
        for event in self.events:
            if event.name == name or event.name != "heartbeat":
                seen.append(event)
            if event.name == name:
                return seen
        raise AssertionError(f"the stream ended with no {name}, after {seen}")

    def next(self, name):
        return self.until(name)[-1].data

    def rest(self):
        return [event for event in self.events if event.name != "heartbeat"]


@contextmanager
def streaming(client, method, path, headers=None, **options):
    with client.stream(method, path, headers=STREAMED | (headers or {}), **options) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["Content-Type"].startswith("text/event-stream")
        yield Events(response)


def stream_cell(session, code, **fields):
    body = {"code": code, **fields}
    return streaming(session.client, "POST", f"{session.path}/execute", json=body)


def watch(session, last_id=None):
    headers = {} if last_id is None else {"Last-Event-ID": last_id}
    return streaming(session.client, "GET", f"{session.path}/events", headers)


def text_of(events, stream="stdout"):
    outputs = [event.data.get("output", event.data) for event in events if event.name == "output"]
    return "".join(output["text"] for output in outputs if output.get("name") == stream)
