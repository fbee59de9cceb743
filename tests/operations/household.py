"""One of each thing that a state folder keeps, and the check that all of it is there."""

import platform
from contextlib import contextmanager

from tests.api.containment import refusal
from tests.api.executions import history, json_of
from tests.api.harness import Session
from tests.api.lifecycle import fork, look, pause
from tests.network.index import Index

from .support import tenant_of

TENANT = "Łódź & 東京"
NOTEBOOK = {"cells": [], "metadata": {"title": "kept"}}
VARIABLES = """
import numpy as np, pandas as pd, tiny
plain = {"text": "é", "numbers": [1, 2.5]}
same = plain
array = np.arange(4)
table = pd.DataFrame({"city": ["Oslo", "Lima"], "sales": [3, 4]})
def double(x): return 2 * x
open("/tmp/scratch", "w").write("scratch")
print("made")
"""
DATA = "plain, same is plain, array.tolist(), table.to_dict('list'), tiny.VERSION"
DATA_VALUE = (
    {"text": "é", "numbers": [1, 2.5]},
    True,
    [0, 1, 2, 3],
    {"city": ["Oslo", "Lima"], "sales": [3, 4]},
    "1.0",
)
PYTHON = ".".join(platform.python_version_tuple()[:2])


@contextmanager
def package_index():
    """Gives the flags for a server that can install `tiny`."""
    with Index() as index:
        index.add("tiny")
        yield ("--package-index", index.url("/simple"), "--pin-hosts", "data.test=127.0.0.1")


def furnish(server):
    """Returns the facts that `check` needs, as JSON."""
    client = tenant_of(server, TENANT)
    revoked = json_of(server.client.post("/v1/keys", json={"tenant": TENANT}), 201)
    server.client.delete(f"/v1/keys/{revoked['id']}").raise_for_status()
    ended = client.session()
    ended.delete()

    created = client.post(
        "/v1/sessions",
        json={"name": "kept", "env": {"A": "b"}, "metadata": {"c": "d"}},
        headers={"Idempotency-Key": "first"},
    )
    session = Session(client, json_of(created, 201))
    session.upload("data/sales é.csv", b"a,b\r\n")
    client.put(f"{session.path}/document", json=NOTEBOOK, headers={"If-None-Match": "*"})
    installed = client.post(f"{session.path}/packages", json={"requirements": ["tiny"]})
    assert json_of(installed)["status"] == "ok", installed.text
    session.ok(VARIABLES)
    session.run("1 / 0")
    pause(session)
    (child,) = fork(session)
    pause(child)
    narrow = client.post("/v1/keys", json={"may": ["read"], "session_id": session.id})
    return {
        "keys": {"full": client.key, "narrow": narrow.json()["key"], "revoked": revoked["key"]},
        "sessions": {"kept": session.id, "child": child.id, "ended": ended.id},
        "actions": actions_of(client),
        "python": PYTHON,
    }


def actions_of(client):
    records = json_of(client.get("/v1/audit", params={"limit": 1000}))["records"]
    return [record["action"] for record in records]


def check(server, facts):
    client, narrow, revoked = (server.client_for(key) for key in facts["keys"].values())
    session, child, ended = (Session(client, {"id": one}) for one in facts["sessions"].values())
    assert actions_of(client) == facts["actions"] != []

    refusal(revoked.get("/v1/sessions"), 401, "unauthorized")
    refusal(narrow.get(child.path), 404, "session_not_found")
    refusal(client.get(ended.path), 410, "session_ended")
    described = json_of(narrow.get(session.path))
    assert described.items() >= {"name": "kept", "metadata": {"c": "d"}, "state": "paused"}.items()
    assert child.get()["parent_id"] == session.id
    reused = client.post("/v1/sessions", json={}, headers={"Idempotency-Key": "first"})
    refusal(reused, 409, "idempotency_conflict")

    installed, made, failed = history(session)
    assert (installed["kind"], made["code"], made["stdout"]) == ("packages", VARIABLES, "made\n")
    assert failed["error"]["name"] == "ZeroDivisionError"

    for one in (session, child):
        assert one.download("data/sales é.csv") == b"a,b\r\n"
        assert json_of(client.get(f"{one.path}/document")) == NOTEBOOK
        assert look(one, DATA) == (DATA_VALUE, "restored")
        surroundings = "__import__('os').environ['A'], open('/tmp/scratch').read()"
        assert look(one, surroundings)[0] == ("b", "scratch")
    if facts["python"] == PYTHON:  # A function is bytecode, which is one version's.
        assert look(session, "double(2)")[0] == 4
