"""Forking: what children inherit, that they are independent, and that they are all made or none."""

import os
import time
from uuid import uuid4

import pytest

from .containment import as_flags, covers, message_of, processes_of, refusal, too_much
from .executions import (
    cancel,
    fetch,
    history,
    json_of,
    outcome,
    printed,
    stdout_of,
    submit_cell,
    submit_command,
)
from .harness import Session, wait_until
from .lifecycle import (
    GATE,
    OUTGOING,
    UNSAVEABLE,
    Gate,
    assert_tidy,
    fork,
    ids_listed,
    let_it_arrive,
    listed,
    look,
    new_tenant,
    pause,
    paused_with,
    post,
    session_with,
    state_of,
    wait_for_end,
    wait_for_pause,
)
from .running_cells import in_background

SERVER_FLAGS = as_flags(
    {
        "max_fork_count": 3,
        "max_sessions": 8,
        "tenant_max_sessions": 6,
        "memory_mb": 128,
        "tenant_max_memory_mb": 2048,
    }
)
pytestmark = pytest.mark.usefixtures("no_trace")

OWN_FIELDS = {"id", "name", "parent_id", "state", "created_at", "last_used_at"}


@pytest.fixture
def tenant(server):
    """A client of a new tenant, whose sessions are deleted afterwards."""
    client = new_tenant(server)
    yield client
    for description in listed(client):
        Session(client, description).delete()


def settings_of(session):
    return {name: value for name, value in session.description.items() if name not in OWN_FIELDS}


def test_children_start_as_their_parent_was_and_then_go_their_own_ways(tenant):
    parent = session_with(tenant, "items = [0]; alias = items; open('log', 'w').write('0')")
    children = fork(parent, count=3)
    family = [parent, *children]
    assert ids_listed(tenant) == [session.id for session in family]
    assert [session.get()["parent_id"] for session in family] == [None, *[parent.id] * 3]
    assert [history(child) for child in children] == [[]] * 3

    for n, session in enumerate(family, 1):
        reply = session.ok(f"items.append({n}); print({n}, end='', file=open('log', 'a'))")
        assert reply["kernel_state"] == ("kept" if session is parent else "restored")
        assert (reply["execution_count"], reply["lost_variables"]) == (2, [])
        assert [(a["path"], a["change"]) for a in reply["artifacts"]] == [("log", "modified")]
    for n, session in enumerate(family, 1):
        assert look(session, "alias, open('log').read()") == (([0, n], f"0{n}"), "kept")


def test_a_session_that_has_run_nothing_forks_and_the_body_is_optional(tenant):
    parent = tenant.session()
    parent.upload("data", b"mine")
    [description] = json_of(tenant.post(f"{parent.path}/fork"), 201)["sessions"]
    assert Session(tenant, description).ok("open('data').read()")["result"] == "'mine'"
    assert parent.ok("1")["kernel_state"] == "kept"


def test_settings_are_inherited_unless_the_fork_gives_others(tenant):
    parent = session_with(
        tenant,
        "import os; os.environ['FROM_CELL'] = 'cell'",
        env={"A": "a", "B": "b"},
        metadata={"team": "x", "run": "1"},
        limits={"memory_mb": 200, "cpus": 0.5, "processes": 50, "disk_mb": 30},
        recover_variables=False,
        idle_timeout_s=700,
        on_idle="delete",
        max_lifetime_s=800,
    )
    inherited = settings_of(parent)
    [same] = fork(parent)
    [other] = fork(
        parent,
        env={"B": "new", "C": "c"},
        metadata={"run": "2"},
        limits={"memory_mb": 100},
        recover_variables=True,
        on_idle="pause",
    )
    assert settings_of(same) == inherited
    assert settings_of(other) == inherited | {
        "env": ["A", "B", "C"],
        "metadata": {"team": "x", "run": "2"},
        "limits": inherited["limits"] | {"memory_mb": 100},
        "recover_variables": True,
        "on_idle": "pause",
    }
    assert parent.get().items() >= inherited.items()

    env = "[os.getenv(name) for name in ('A', 'B', 'C', 'FROM_CELL')]"
    assert look(parent, env)[0] == look(same, env)[0] == ["a", "b", None, "cell"]
    assert look(other, env)[0] == ["a", "new", "c", "cell"]
    assert stdout_of(other, "echo $A $B $C") == "a new c\n"
    same.ok("len(b'x' * (140 << 20))")
    assert "100 MiB" in message_of(other.run(f"len({too_much(140)})"), "out_of_memory")


def test_a_child_keeps_its_own_time(tenant):
    parent = session_with(tenant, "x = 1")
    [sleepy], [brief] = fork(parent, idle_timeout_s=0.1), fork(parent, max_lifetime_s=0.1)
    wait_for_pause(sleepy)
    assert "max_lifetime_s" in wait_for_end(brief)
    assert (look(sleepy, "x"), look(parent, "x")) == ((1, "restored"), (1, "kept"))


def test_a_name_is_not_inherited_and_is_for_one_new_session(tenant):
    parent = tenant.session(name="parent")
    [nameless], [named] = fork(parent), fork(parent, name="child")
    assert [child.description["name"] for child in (nameless, named)] == [None, "child"]
    assert json_of(tenant.post("/v1/sessions", json={"name": "child"}))["id"] == named.id
    for name in ("parent", "child"):
        assert "`name`" in refusal(post(parent, "fork", name=name), 409, "conflict")
    assert "`count`" in refusal(post(parent, "fork", name="two", count=2), 400, "invalid_request")
    assert len(listed(tenant)) == 3


@covers("max_fork_count")
def test_a_bad_field_is_named(tenant):
    parent = tenant.session()
    for body, named in (
        ({"count": 4}, "count"),
        ({"count": 0}, "count"),
        ({"count": 1.5}, "count"),
        ({"count": "2"}, "count"),
        ({"colour": "red"}, "colour"),
        ({"template": "absent"}, "template"),
        ({"limits": {"memory_mb": 1 << 30}}, "limits.memory_mb"),
    ):
        assert named in refusal(post(parent, "fork", **body), 400, "invalid_request")
    assert len(listed(tenant)) == 1
    assert [len(fork(parent, count=count)) for count in (3.0, None)] == [3, 1]


def test_a_fork_that_would_pass_a_quota_makes_no_session(server, tenant):
    def assert_refused(session, limit, status, code, **body):
        before = ids_listed(session.client)
        assert limit in refusal(post(session, "fork", **body), status, code)
        assert ids_listed(session.client) == before

    parent, large = session_with(tenant, "x = 1"), {"memory_mb": 384}
    assert_refused(parent, "tenant_max_memory_mb", 429, "quota_exceeded", count=3, limits=large)
    first, _ = fork(parent, count=2, limits=large)
    pause(first)
    fork(parent, count=2)
    assert_refused(parent, "tenant_max_sessions", 429, "quota_exceeded", count=2)
    fork(parent)

    neighbour = server.session()  # With the bystander, the seventh that is live.
    assert_refused(neighbour, "max_sessions", 503, "server_full", count=2)
    fork(neighbour)
    assert look(parent, "x") == (1, "kept")


def test_a_paused_parent_stays_paused(server, tenant):
    parent = paused_with(tenant, f"x = [1]; unsaved = {UNSAVEABLE}")
    parent.upload("late", b"too")
    [child] = fork(parent)
    assert (child.description["state"], child.description["lost_variables"]) == (
        "idle",
        ["unsaved"],
    )
    assert look(child, "x.pop(), open('late').read()") == ((1, "too"), "restored")
    wait_until(lambda: not processes_of(server, parent), "the parent has no process")
    assert state_of(parent) == "paused"
    assert look(parent, "x") == ([1], "restored")


def test_what_cannot_be_saved_is_lost_to_the_children_and_not_to_the_parent(tenant):
    parent = session_with(tenant, f"x = 1; unsaved = {UNSAVEABLE}")
    for child in fork(parent, count=2):
        assert child.description["lost_variables"] == ["unsaved"]
        reply = child.ok("x, 'unsaved' in dir()")
        assert (reply["result"], reply["lost_variables"]) == ("(1, False)", ["unsaved"])
        assert child.get()["lost_variables"] == []
    assert parent.get()["lost_variables"] == []
    reply = parent.ok("next(unsaved)")
    assert (reply["result"], reply["kernel_state"], reply["lost_variables"]) == ("0", "kept", [])


def test_a_child_with_too_little_memory_is_told_what_it_lacks(tenant):
    parent = session_with(tenant, f"x = 1; large = {too_much(100)}", limits={"memory_mb": 800})
    [child] = fork(parent, limits={"memory_mb": 64})
    reply = child.ok("x, 'large' in dir()")
    assert (reply["result"], reply["kernel_state"]) == ("(1, False)", "restored")
    assert reply["lost_variables"] == ["large"]


def test_a_busy_parent_is_forked_after_its_earlier_cells_and_its_commands_run_on(server, tenant):
    parent = session_with(tenant, f"{GATE}\nseen = []")
    job = submit_command(parent, "echo; sleep 600")
    printed(parent, job)
    gate = Gate(server, parent, "cell")
    gate.hold(parent.ok, "wait_at('cell'); seen.append('earlier')")
    forking = let_it_arrive(parent, fork, parent)
    later = submit_cell(parent, "seen.append('later'); open('later', 'w').close()")
    assert (forking.done(), ids_listed(tenant)) == (False, [parent.id])
    gate.open()

    [child] = forking.result()
    assert look(child, "seen, os.path.exists('later')") == ((["earlier"], False), "restored")
    assert outcome(parent, later)["kernel_state"] == "kept"
    assert look(parent, "seen") == (["earlier", "later"], "kept")
    assert fetch(parent, job)["status"] == "running"
    cancel(parent, job)


def test_descendants_outlive_whatever_becomes_of_their_ancestors(server, tenant):
    parent = session_with(tenant, "line = ['parent']")
    child, sleeper = fork(parent, count=2)
    pause(sleeper)
    child.ok("line.append('child')")
    [grandchild] = fork(child)
    [copy] = fork(grandchild)  # Of one that has run nothing itself.
    pause(copy)
    assert [s.description["parent_id"] for s in (grandchild, copy)] == [child.id, grandchild.id]

    json_of(post(child, "restart"))
    parent.delete()
    grandchild.delete()
    assert_tidy(server, child, saves=0)
    wait_until(lambda: len(os.listdir(server.state / "sessions")) == 4, "the two have gone")
    assert look(sleeper, "line") == (["parent"], "restored")
    assert look(copy, "line") == (["parent", "child"], "restored")
    assert sleeper.get()["parent_id"] == parent.id
    refusal(post(parent, "fork"), 410, "session_ended")


def test_a_parent_that_holds_its_save_open_cannot_change_what_its_children_get(server, tenant):
    keep_open = f"""
import os, sys
class Keeper:
    def __reduce__(self):
        sys.kept = os.open({OUTGOING!r}, os.O_WRONLY)
        return int, ()
x, keeper = 1, Keeper()
"""
    parent = session_with(tenant, keep_open)
    [child] = fork(parent)
    pause(child)
    parent.run("os.ftruncate(sys.kept, 0)")
    assert look(child, "[globals().get('x')]") == ([1], "restored")


def test_a_delete_or_a_restart_of_the_parent_ends_a_fork_with_no_children(server, tenant):
    parent = session_with(tenant, GATE)
    forking = Gate(server, parent, "save").hold(post, parent, "fork", count=2)
    json_of(post(parent, "restart"))
    assert "restarted" in refusal(forking.result(), 409, "conflict")
    assert ids_listed(tenant) == [parent.id]

    parent.ok(GATE)
    forks = [Gate(server, parent, "save").hold(post, parent, "fork", count=2)]
    forks.append(let_it_arrive(parent, post, parent, "fork"))
    parent.delete()
    for forking in forks:
        assert "deleted" in refusal(forking.result(), 410, "session_ended")
    assert listed(tenant) == []


def test_a_parent_that_is_deleted_while_its_files_are_copied_leaves_whole_children(server, tenant):
    parent = paused_with(tenant, "x = 1\nfor n in range(300): open(f'{n}', 'w').close()")
    forking = in_background(post, parent, "fork", count=3)
    wait_until(lambda: len(os.listdir(server.state / "sessions")) > 2, "the copying has begun")
    parent.delete()
    status, children = forking.result().status_code, listed(tenant)
    assert (status, len(children)) in ((201, 3), (410, 0))
    for description in children:
        found = look(Session(tenant, description), "import os; x, len(os.listdir())")
        assert found == ((1, 300), "restored")


def test_a_repeated_fork_gives_the_same_children(server, tenant):
    parent, key = session_with(tenant, GATE), uuid4().hex
    gate = Gate(server, parent, "save")
    forks = [gate.hold(fork, parent, key, count=2), in_background(fork, parent, key, count=2)]
    time.sleep(0.05)
    gate.open()
    answers = [*(forking.result() for forking in forks), fork(parent, key, count=2)]
    assert [[child.id for child in answer] for answer in answers] == [ids_listed(tenant)[1:]] * 3
    refusal(post(parent, "fork", key, count=1), 409, "idempotency_conflict")

    first, second = answers[0]
    first.delete()
    assert [child.id for child in fork(parent, key, count=2)] == [second.id]
    second.delete()
    refusal(post(parent, "fork", key, count=2), 410, "session_ended")
    assert ids_listed(tenant) == [parent.id]


def test_another_tenant_can_neither_fork_a_session_nor_see_its_children(server, tenant):
    parent = session_with(tenant, "x = 1")
    [child] = fork(parent)
    stranger = new_tenant(server)
    for session in (parent, child):
        for route in ("fork", "pause"):
            refusal(stranger.post(f"{session.path}/{route}"), 404, "session_not_found")
    assert (listed(stranger), ids_listed(tenant)) == ([], [parent.id, child.id])
    assert look(parent, "x") == (1, "kept")
