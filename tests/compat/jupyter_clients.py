"""A plain client for Jupyter's kernel API, which hides nothing of what is on the wire."""

import json
import uuid
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.api.harness import ADMIN_KEY, PATIENCE, Session

WAIT_S = 60 * PATIENCE

# For cells: waits until a test has uploaded a file of that name.
WAIT_FOR = "while not __import__('os').path.exists({!r}): __import__('time').sleep(0.005)\n".format


def request(kind, channel="shell", **content):
    header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "tests", "version": "5.3"}
    return {"header": header, "parent_header": {}, "channel": channel, "content": content}


def is_idle(message):
    return message["content"].get("execution_state") == "idle"


class Answer(list):
    """The messages that answer one request, from `busy` to `idle`."""

    def kinds(self):
        """Without the two at the ends, and with one entry for each run of streams."""
        kinds = [message["msg_type"] for message in self[1:-1]]
        return [k for i, k in enumerate(kinds) if k != "stream" or kinds[i - 1 : i] != [k]]

    def all(self, kind):
        return [message["content"] for message in self if message["msg_type"] == kind]

    def one(self, kind):
        (content,) = self.all(kind)
        return content

    def text(self, name="stdout"):
        return "".join(piece["text"] for piece in self.all("stream") if piece["name"] == name)

    @property
    def reply(self):
        (content,) = (m["content"] for m in self if m["channel"] in ("shell", "control"))
        return content

    @property
    def result(self):
        assert self.reply["status"] == "ok", self.reply
        return self.one("execute_result")["data"]["text/plain"]


class Channel:
    def __init__(self, socket):
        self.socket = socket
        self.seen = []

    def send(self, kind, channel="shell", **content):
        message = request(kind, channel, **content)
        self.socket.send(json.dumps(message))
        return message["header"]["msg_id"]

    def start(self, code, **content):
        return self.send("execute_request", code=code, **content)

    def receive(self):
        self.seen.append(json.loads(self.socket.recv(WAIT_S)))
        return self.seen[-1]

    def until(self, parent, condition):
        """The first such message with that parent, which may have come already."""

        def fits(message):
            return message["parent_header"].get("msg_id") == parent and condition(message)

        found = next(filter(fits, self.seen), None)
        while found is None:
            found = self.seen[-1] if fits(self.receive()) else None
        return found

    def until_kind(self, parent, kind):
        return self.until(parent, lambda message: message["msg_type"] == kind)["content"]

    def answer(self, parent):
        self.until(parent, is_idle)
        return Answer(m for m in self.seen if m["parent_header"].get("msg_id") == parent)

    def ask(self, kind, channel="shell", **content):
        return self.answer(self.send(kind, channel, **content))

    def run(self, code, **content):
        return self.answer(self.start(code, **content))

    def closing(self):
        """Reads until the server closes the connection, and returns its code and reason."""
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                self.receive()
        assert closed.value.rcvd, "the server sent no closing frame"
        return closed.value.rcvd.code, closed.value.rcvd.reason


class Kernel(ExitStack):
    """A new one, or the one that has `id`. Leaving closes its connections and deletes it."""

    def __init__(self, server, key=ADMIN_KEY, id=None, **body):
        super().__init__()
        self.server, self.key = server, key
        self.client = server.client if key == ADMIN_KEY else server.client_for(key)
        if id is None:
            response = self.client.post("/api/kernels", json=body)
            assert response.status_code == 201, response.text
            id = response.json()["id"]
        self.id = id
        self.path = f"/api/kernels/{id}"
        self.session = Session(self.client, {"id": id.replace("-", "")})
        self.callback(lambda: self.client.is_closed or self.client.delete(self.path))

    def model(self):
        response = self.client.get(self.path)
        assert response.status_code == 200, response.text
        return response.json()

    def connect(self, query="", **options):
        options.setdefault("additional_headers", {"Authorization": f"token {self.key}"})
        options.setdefault("max_queue", None)
        url = f"ws://127.0.0.1:{self.server.port}{self.path}/channels?{query}"
        socket = connect(
            url, proxy=None, max_size=None, open_timeout=WAIT_S, ping_interval=None, **options
        )
        return Channel(self.enter_context(socket))
