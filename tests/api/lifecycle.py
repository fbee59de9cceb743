"""What the tests of pausing, forking and restarting the server share."""

import os
import time
from ast import literal_eval
from contextlib import suppress
from uuid import uuid4

from .executions import json_of
from .harness import Session, wait_until
from .running_cells import in_background

# Where a kernel writes its save, and where it finds the last one.
OUTGOING = "/tmp/.warmcell-variables"
SAVES = "/opt/warmcell/saves"

# What its imports make in /tmp, where a forked kernel's were made in the template.
COLD_KERNELS_FOLDERS = {".cache", ".config", ".ipython"}

UNSAVEABLE = "(n for n in range(3))"

# From the notice that a save has come back, but not what cells did after it.
EARLIER_SAVE = "at the last pause or fork"

# A variable whose saving or restoring waits while a file exists. It keeps out the timer with which
# the kernel would give up on it.
GATE = """
import os, signal, time
def wait_at(gate):
    if os.path.exists(f"/home/user/{gate}-closed"):
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})
        try:
            open(f"/home/user/{gate}-reached", "w").close()
            while os.path.exists(f"/home/user/{gate}-closed"): time.sleep(0.01)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
class Gate:
    def __reduce__(self):
        wait_at("save")
        return Gate, (), True
    def __setstate__(self, _):
        wait_at("restore")
gate = Gate()
"""


class Gate:
    """Holds up the "save" or "restore" of a session that has run GATE, or a cell's `wait_at`.

    It is watched and opened from the host, which is not a use of the session, and which works
    while the server stops.
    """

    def __init__(self, server, session, name):
        self.closed = folder_of(server, session) / f"home/{name}-closed"
        self.reached = self.closed.with_name(f"{name}-reached")
        self.reached.unlink(missing_ok=True)
        session.upload(self.closed.name, b"")

    def wait(self):
        wait_until(self.reached.exists, f"there is {self.reached.name}")

    def hold(self, function, *arguments, **keywords):
        """Returns the future of a call, once that has come to the gate."""
        future = in_background(function, *arguments, **keywords)
        wait_until(lambda: self.reached.exists() or future.done(), "it has come to the gate")
        assert self.reached.exists(), future.result()
        return future

    def open(self):
        self.closed.unlink()


def session_with(client, code, **settings):
    session = client.session(**settings)
    session.ok(code)
    return session


def paused_with(client, code, **settings):
    session = session_with(client, code, **settings)
    assert pause(session)["state"] == "paused"
    return session


def post(session, route, key=None, **body):
    headers = {} if key is None else {"Idempotency-Key": key}
    return session.client.post(f"{session.path}/{route}", json=body, headers=headers)


def pause(session, key=None):
    return json_of(post(session, "pause", key))


def fork(session, key=None, **body):
    children = json_of(post(session, "fork", key, **body), 201)["sessions"]
    return [Session(session.client, child) for child in children]


def change(session, **settings):
    return json_of(session.client.patch(session.path, json=settings))


def look(session, expression):
    """A literal's value, with the `kernel_state` of the cell that gave it."""
    reply = session.ok(expression)
    return literal_eval(reply["result"]), reply["kernel_state"]


def let_it_arrive(session, function, *arguments):
    """Returns the future of a request that will have to wait, once the server has it."""
    time.sleep(0.002)  # Times are in milliseconds.
    before = session.get()["last_used_at"]
    future = in_background(function, *arguments)
    wait_until(lambda: session.get()["last_used_at"] != before, "the request has arrived")
    return future


def state_of(session):
    return session.get()["state"]


def wait_for_pause(session):
    """It reads `paused` a moment before its kernel goes, and a cell would then still find that."""

    def is_paused():
        description = session.get()
        return (description["state"], description["usage"]["processes"]) == ("paused", 0)

    wait_until(is_paused, "the session is paused")


def wait_for_end(session):
    """Returns the reason."""
    wait_until(lambda: session.client.get(session.path).status_code != 200, "the session ends")
    return json_of(session.client.get(session.path), 410)["error"]["message"]


def listed(client, **filters):
    return json_of(client.get("/v1/sessions", params=filters))["sessions"]


def ids_listed(client, **filters):
    return [description["id"] for description in listed(client, **filters)]


def new_tenant(server):
    """A client for it."""
    made = json_of(server.client.post("/v1/keys", json={"tenant": uuid4().hex}), 201)
    return server.client_for(made["key"])


def start_again(server, *sessions):
    """Also gives those sessions clients for the new port, with the keys that they had."""
    server.start()
    clients = {}
    for session in sessions:
        key = session.client.headers["Authorization"].removeprefix("Bearer ")
        session.client = clients[key] = clients.get(key) or server.client_for(key)


def folder_of(server, session):
    return server.state / "sessions" / session.id


def saves_of(server, session):
    return list(folder_of(server, session).glob("saves/*"))


def assert_tidy(server, session, saves):
    """Waits until it has that many saves, and nothing in its /tmp."""
    folder = folder_of(server, session)

    def found():
        left = set(os.listdir(folder / "tmp")) - COLD_KERNELS_FOLDERS
        return len(saves_of(server, session)), sorted(left)

    with suppress(AssertionError):
        wait_until(lambda: found() == (saves, []), "it is tidy", 15)
    assert found() == (saves, []), found()
