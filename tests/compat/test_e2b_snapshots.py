"""Forks and snapshots."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from e2b import SandboxException, SandboxNotFoundException, Template
from e2b_code_interpreter import Sandbox

from tests.api.running_cells import in_background
from tests.compat.e2b_cells import start
from tests.compat.e2b_clients import all_of, value_of

OWN_ID = "__import__('os').environ['E2B_SANDBOX_ID']"


def test_forks_start_alike_and_go_their_own_ways(new_sandbox):
    parent = new_sandbox(metadata={"a": "b"}, lifecycle={"on_timeout": "pause"})
    value_of(parent, "x = [1]; open('file', 'w').write('parent')")
    first, second = parent.fork(count=2, timeout=1000)
    with first, second:
        value_of(first, "x.append(2); open('file', 'w').write('first')")
        for other in (parent, second):
            assert value_of(other, "x, open('file').read()") == "([1], 'parent')"
            assert value_of(other, OWN_ID) == other.sandbox_id
        info = second.get_info()
        assert (info.metadata, info.lifecycle["on_timeout"]) == ({"a": "b"}, "pause")
        assert (info.end_at - info.started_at).total_seconds() >= 1000


def test_the_time_of_a_fork_starts_when_it_does(server, sandbox):
    cell = start(server, sandbox, "while not os.path.exists('go'): time.sleep(0.01)\nx = 1")
    forks = in_background(sandbox.fork, timeout=1000)
    sandbox.get_metrics()  # Takes long enough for the fork to be waiting, as a rule.
    released = datetime.now(UTC) - timedelta(milliseconds=1)
    sandbox.files.write("go", "")
    assert cell.result().error is None
    with forks.result()[0] as fork:
        assert fork.get_info().end_at >= released + timedelta(seconds=1000)
        assert value_of(fork, "x") == "1"


def test_a_snapshot_outlives_its_sandbox_and_never_changes(server, new_sandbox):
    source = new_sandbox(metadata={"of": "source"}, envs={"A": "1", "B": "1"})
    value_of(source, "x = 1; open('file', 'w').write('then')")
    snapshot = source.create_snapshot()
    assert value_of(source, "x = 2; open('file', 'w').write('later'); x") == "2"
    source.kill()

    for _ in range(2):
        copy = new_sandbox(snapshot.snapshot_id, envs={"B": "2"})
        assert value_of(copy, "x, open('file').read()") == "(1, 'then')"
        assert value_of(copy, "import os; os.environ['A'] + os.environ['B']") == "12"
        assert value_of(copy, OWN_ID) == copy.sandbox_id
        value_of(copy, "x = 3; open('file', 'w').write('copy')")
    assert (copy.get_info().metadata, copy.get_info().template_id) == ({}, snapshot.snapshot_id)

    natively = {"metadata.e2b_snapshot": snapshot.snapshot_id}
    (session,) = server.client.get("/v1/sessions", params=natively).json()["sessions"]
    assert session["state"] == "paused"
    assert session["id"] not in [info.sandbox_id for info in all_of(Sandbox.list())]
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect(session["id"])

    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match="not found"):
        new_sandbox(snapshot.snapshot_id)
    assert value_of(copy, "x") == "3"


def test_a_snapshot_of_the_files_alone(sandbox, new_sandbox):
    value_of(sandbox, "x = 1; open('file', 'w').write('kept')")
    snapshot = sandbox.create_snapshot(mode="filesystem")
    copy = new_sandbox(snapshot.snapshot_id)
    assert value_of(copy, "'x' in dir(), open('file').read()") == "(False, 'kept')"
    assert value_of(sandbox, "x") == "1"
    Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_a_name_means_the_latest_snapshot_that_was_given_it(shared, new_sandbox):
    name = f"team/données {uuid.uuid4()}"
    assert not Template.exists(name)
    shared.files.write("version", "1")
    shared.create_snapshot(name)
    tagged = shared.create_snapshot(f"{name}:v1")
    shared.files.write("version", "2")
    latest = shared.create_snapshot(name)
    unnamed = shared.create_snapshot()
    assert (latest.names, unnamed.names) == ([f"{name}:default"], [])
    assert Template.exists(name) and Template.alias_exists("code-interpreter-v1")

    copy = new_sandbox(name)
    assert copy.files.read("version") == "2"
    assert new_sandbox(f"{name}:v1").files.read("version") == "1"
    assert all_of(shared.list_snapshots(limit=1)) == [unnamed, latest, tagged]
    assert all_of(copy.list_snapshots()) == []
    assert all_of(Sandbox.list_snapshots(name=name)) == [latest, tagged]
    assert all_of(Sandbox.list_snapshots(name=f"{name}:v1")) == [tagged]

    assert Template.delete(name)
    assert all_of(shared.list_snapshots()) == [unnamed, tagged]
    with pytest.raises(SandboxException, match="a template of this server's"):
        shared.create_snapshot("base")
    for left in (unnamed, tagged):
        Sandbox.delete_snapshot(left.snapshot_id)
