"""What sessions keep when the server is stopped or killed. A start is slow, so each does much."""

import os
import signal
import time
from uuid import uuid4

import pytest

from .containment import (
    covers,
    message_of,
    processes_of,
    refusal,
    sandbox_cgroups,
    serving,
    start_upload,
    unfinished_uploads,
)
from .executions import fetch, history, json_of, printed, submit_command
from .harness import LAUNCH_PREFIX, PATIENCE, Session, read_proc, wait_until
from .lifecycle import (
    EARLIER_SAVE,
    GATE,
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
    start_again,
)
from .raw_http import Connection, cell_request, head
from .running_cells import in_background

SLEEP = "open('cell-reached', 'w').close(); time.sleep(600)"
IGNORE_SIGINT = "signal.signal(signal.SIGINT, signal.SIG_IGN)"
MANY_FILES = "for n in range(500): open(f'{n}', 'w').close()"
HELD_CELL = {"code": "print('held', file=open('log', 'a'), flush=True); wait_at('cell')"}
QUEUED_CELL = {"code": "print('queued', file=open('log', 'a'), flush=True)", "background": True}


def start_sleeping(server, session, code, **fields):
    """Returns the future reply of a cell that runs `code`, and then does not end by itself."""
    return Gate(server, session, "cell").hold(session.run, f"{code}\n{SLEEP}", **fields)


def begin_to_stop(server, session):
    """It takes no new connections then, and no new work on those that it has."""

    def answer(request):
        connection.send(request)
        return connection.reply()

    with Connection(server) as connection:
        assert answer(head("GET", "/healthz")).status == 200
        server.process.terminate()
        wait_until(lambda: answer(head("GET", "/healthz")).status == 503, "the server is stopping")
        refused = answer(cell_request(session, "x = 'late'"))
    assert (refused.status, refused.json()["error"]["code"]) == (503, "unavailable")


def assert_exits_cleanly(server):
    assert server.process.wait(60 * PATIENCE) == 0, server.log()


def lasting(description):
    """Of a session or an execution, whose artifacts get new links whenever it is read."""
    passing = {"state", "last_used_at", "artifacts"}
    return {name: description[name] for name in description.keys() - passing}


def test_an_upgrade_costs_nothing_whatever_each_session_was_doing(new_server):
    server = new_server("--pool", 1, "--drain-s", 600, "--max-paused", 2).start()
    tenant = new_tenant(server)
    settings = {"name": "a", "env": {"A": "b"}, "metadata": {"k": "v"}, "limits": {"cpus": 0.75}}
    idle = session_with(tenant, "x = 'idle'; open('made', 'w').write('down')", **settings)
    idle.upload("given", b"up")
    links = history(idle)[0]["artifacts"][0], post(idle, "links", path="given").json()
    links = [link["url"].removeprefix(server.url) for link in links]
    sessions = {
        "idle": idle,
        "lossy": session_with(server, f"x = 'lossy'; unsaved = {UNSAVEABLE}"),
        "paused": paused_with(server, "x = 'paused'"),
        "disposable": session_with(server, "x = 'disposable'", on_idle="delete"),
        "twinless": session_with(server, "x = 'twinless'", recover_variables=False),
        "busy": session_with(server, GATE),
        "pausing": session_with(server, f"{GATE}\nx = 'pausing'"),
        "forking": session_with(server, f"{GATE}\nx = 'forking'"),
    }
    busy, pausing, forking = (sessions[name] for name in ("busy", "pausing", "forking"))
    before = listed(tenant), history(idle)

    gates = [Gate(server, *at) for at in ((busy, "cell"), (pausing, "save"), (forking, "save"))]
    cell = gates[0].hold(busy.ok, "wait_at('cell'); x = 'busy'; print('finished')")
    queued = let_it_arrive(busy, busy.run, "x = 'queued'")
    paused, forked = gates[1].hold(pause, pausing), gates[2].hold(fork, forking)

    begin_to_stop(server, busy)
    assert "before it started" in message_of(queued.result(), "interrupted")
    for gate in gates:
        gate.open()
    assert cell.result()["stdout"] == "finished\n"
    assert paused.result()["state"] == "paused"
    [child] = forked.result()
    assert_exits_cleanly(server)

    start_again(server, child, *sessions.values())
    assert [each["state"] for each in listed(server.client)] == ["paused"] * 8
    assert list(map(lasting, listed(idle.client))) == list(map(lasting, before[0]))
    assert list(map(lasting, history(idle))) == list(map(lasting, before[1]))
    assert [entry["status"] for entry in history(busy)] == ["ok", "ok", "interrupted"]
    assert idle.download("given") == b"up"
    assert [server.client_for(None).get(link).text for link in links] == ["down", "up"]
    assert sessions["lossy"].get()["lost_variables"] == ["unsaved"]
    assert child.get()["parent_id"] == forking.id

    for name, session in (*sessions.items(), ("forking", child)):
        assert_tidy(server, session, saves=1)
        reply = session.ok("x")
        assert (reply["result"], reply["kernel_state"]) == (repr(name), "restored")
        assert reply["lost_variables"] == (["unsaved"] if name == "lossy" else [])
        assert (reply["stderr"], reply["artifacts"]) == ("", [])
    reply = idle.ok("import os; os.environ['A']")
    assert (reply["result"], reply["kernel_state"], reply["execution_count"]) == ("'b'", "kept", 3)


@covers("drain_s")
def test_what_still_runs_after_the_drain_is_stopped_and_loses_no_variables(new_server):
    drain_s = 0.5
    server = new_server("--pool", 0, "--drain-s", drain_s, "--grace-s", 0.5).start()
    willing, stubborn = (session_with(server, f"{GATE}\nx = 1") for _ in range(2))
    twinless = session_with(server, f"{GATE}\nx = 1", recover_variables=False)
    job = submit_command(willing, "echo so far; sleep 600")
    printed(willing, job)
    cells = [
        start_sleeping(server, willing, "x = 2"),
        start_sleeping(server, stubborn, f"x = 2; {IGNORE_SIGINT}"),
        start_sleeping(server, twinless, f"x = 2; {IGNORE_SIGINT}"),
    ]

    signalled = time.monotonic()
    server.process.terminate()
    cells[0].result()
    assert time.monotonic() - signalled >= drain_s
    for cell, state in zip(cells, ("kept", "rolled_back", "reset"), strict=True):
        assert "server is stopping" in message_of(cell.result(), "interrupted")
        assert cell.result()["kernel_state"] == state
    assert_exits_cleanly(server)

    start_again(server, willing, stubborn, twinless)
    assert "server is stopping" in message_of(fetch(willing, job), "interrupted")
    assert fetch(willing, job)["stdout"] == "so far\n"
    assert (look(willing, "x"), look(stubborn, "x")) == ((2, "restored"), (1, "restored"))
    assert look(twinless, "'x' in dir()")[0] is False


def test_a_second_signal_ends_the_drain_and_a_third_the_saving(new_server):
    server = new_server("--pool", 0, "--drain-s", 600).start()
    busy, stuck = session_with(server, GATE), paused_with(server, f"{GATE}\nx = 1")
    stuck.ok("x = 2")
    cell = start_sleeping(server, busy, "x = 2")
    saving = Gate(server, stuck, "save")

    begin_to_stop(server, stuck)
    saving.wait()
    assert not cell.done()
    server.process.send_signal(signal.SIGINT)
    assert "server is stopping" in message_of(cell.result(), "interrupted")
    wait_until(lambda: not processes_of(server, busy), "the session has been paused")
    assert server.process.poll() is None
    server.process.terminate()
    server.process.wait(60 * PATIENCE)
    saving.open()

    start_again(server, busy, stuck)
    assert look(busy, "x") == (2, "restored")
    reply = stuck.ok("x")
    assert (reply["result"], reply["kernel_state"]) == ("1", "restored")
    assert EARLIER_SAVE in reply["stderr"]
    assert_tidy(server, stuck, saves=1)


def has_pending_signal(pid):
    return "ShdPnd:\t0000000000000000" not in read_proc(pid, "status")


def test_a_hang_up_stops_it_and_never_hurries_it(new_server):
    prefix = [*LAUNCH_PREFIX, "env", "--default-signal=HUP"]  # The tests may run under nohup.
    server = new_server("--pool", 0, "--drain-s", 600, prefix=prefix).start()
    sessions = [session_with(server, GATE) for _ in range(2)]
    gates = [Gate(server, session, "cell") for session in sessions]
    cells = [
        gate.hold(session.ok, "wait_at('cell'); x = 1")
        for gate, session in zip(gates, sessions, strict=True)
    ]
    # A terminal that is closed sends more than one, and the end of a login adds a SIGTERM.
    for number in signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGHUP:
        server.process.send_signal(number)
        wait_until(lambda: not has_pending_signal(server.pid), "the server has heard")
    # The round that pauses the first would have interrupted the second.
    gates[0].open()
    wait_until(lambda: not processes_of(server, sessions[0]), "the first has been paused")
    gates[1].open()
    assert [cell.result()["status"] for cell in cells] == ["ok", "ok"]
    assert_exits_cleanly(server)
    start_again(server, *sessions)
    assert [look(session, "x") for session in sessions] == [(1, "restored")] * 2


def test_under_nohup_a_hang_up_changes_nothing(new_server):
    server = new_server("--pool", 0, prefix=[*LAUNCH_PREFIX, "nohup"]).start()
    session = session_with(server, "x = 1")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: not has_pending_signal(server.pid), "the server has heard")
    assert look(session, "x") == (1, "kept")


class Wreck:
    """A server that was killed with one session in the middle of each thing, and started again."""

    def __init__(self, server):
        self.server = server
        self.keys = {name: uuid4().hex for name in ("cell", "queued", "fork", "create")}
        self.sessions = sessions = {
            "idle": session_with(server, "x = 'unsaved'; open('file', 'w').write('old')"),
            "paused": paused_with(server, f"x = 'saved'; unsaved = {UNSAVEABLE}"),
            "doomed": paused_with(server, MANY_FILES),
            "copied": paused_with(server, f"x = 'saved'\n{MANY_FILES}"),
        }
        for name in ("busy", "first-pause", "forking"):
            sessions[name] = session_with(server, f"{GATE}\nx = 'unsaved'")
        for name in ("outdated", "pausing", "resuming", "restarted"):
            sessions[name] = paused_with(server, f"{GATE}\nx = 'saved'")
        for name in ("outdated", "pausing"):
            sessions[name].ok("x = 'unsaved'")
        self.cgroups = sandbox_cgroups(server, sessions["idle"]).values()

        self.hold_at_gates()
        with start_upload(server, sessions["idle"], "file"):
            self.kill_amid_the_rest()
        for request in self.requests:
            request.exception()
        wait_until(
            lambda: not any(path.parent.exists() for path in self.cgroups), "no cgroup is left"
        )
        for gate in self.gates:
            gate.open()
        start_again(server, *sessions.values())

    def hold_at_gates(self):
        self.gates, self.requests = [], []
        for name, at, route, key, body in (
            ("busy", "cell", "execute", self.keys["cell"], HELD_CELL),
            ("first-pause", "save", "pause", None, {}),
            ("pausing", "save", "pause", None, {}),
            ("forking", "save", "fork", self.keys["fork"], {"count": 2}),
            ("resuming", "restore", "execute", None, {"code": "x = 'unsaved'"}),
        ):
            session = self.sessions[name]
            self.gates.append(Gate(self.server, session, at))
            self.requests.append(self.gates[-1].hold(post, session, route, key, **body))
        busy = self.sessions["busy"]
        self.queued = json_of(post(busy, "execute", self.keys["queued"], **QUEUED_CELL), 202)["id"]
        self.job = submit_command(busy, "echo; sleep 600")
        printed(busy, self.job)

    def create(self):
        headers = {"Idempotency-Key": self.keys["create"]}
        return self.server.client.post("/v1/sessions", json={"name": "new"}, headers=headers)

    def kill_amid_the_rest(self):
        def begin(function, *arguments, **keywords):
            folders = set(os.listdir(server.state / "sessions"))
            self.requests.append(in_background(function, *arguments, **keywords))
            wait_until(lambda: set(os.listdir(server.state / "sessions")) - folders, "it has begun")

        server = self.server
        json_of(post(self.sessions["restarted"], "restart"))
        [template] = server.processes("warmcell-templ")
        os.kill(template, signal.SIGSTOP)
        begin(self.create)
        begin(post, self.sessions["copied"], "fork", count=3)
        self.sessions["doomed"].delete()
        assert server.stop(signal.SIGKILL) == -signal.SIGKILL

    def children_of(self, name):
        client, parent = self.server.client, self.sessions[name]
        return [Session(client, each) for each in listed(client) if each["parent_id"] == parent.id]


@pytest.fixture(scope="module")
def wreck(tmp_path_factory):
    with serving(tmp_path_factory) as server:
        yield Wreck(server)


def test_a_kill_leaves_no_stray_folder_or_temporary_file(wreck):
    server, sessions = wreck.server, wreck.sessions
    wait_until(
        lambda: set(os.listdir(server.state / "sessions")) == set(ids_listed(server.client)),
        "only sessions have folders",
    )
    assert unfinished_uploads(server) == []
    assert sessions["idle"].download("file") == b"old"
    assert "deleted" in refusal(server.client.get(sessions["doomed"].path), 410, "session_ended")
    for name, saves in (("first-pause", 0), ("forking", 0), ("pausing", 1), ("resuming", 1)):
        assert_tidy(server, sessions[name], saves)


@pytest.mark.parametrize(
    ("name", "x", "state"),
    [
        ("idle", None, "reset"),
        ("first-pause", None, "reset"),
        ("restarted", None, "reset"),
        ("paused", "saved", "restored"),
        ("resuming", "saved", "restored"),
        ("outdated", "saved", "restored"),
        ("pausing", "saved", "restored"),
    ],
)
def test_after_a_kill_a_session_has_its_last_whole_save_and_is_told(wreck, name, x, state):
    session = wreck.sessions[name]
    reply = session.ok("[globals().get('x')]")
    assert (reply["result"], reply["kernel_state"]) == (repr([x]), state)
    assert (EARLIER_SAVE in reply["stderr"]) == (name in ("outdated", "pausing"))
    assert reply["lost_variables"] == (["unsaved"] if name == "paused" else [])
    assert session.ok("1")["kernel_state"] == "kept"


def test_executions_that_a_kill_cut_short_read_crashed_and_do_not_run_again(wreck):
    busy = wreck.sessions["busy"]
    assert [entry["status"] for entry in history(busy)] == ["ok", *["crashed"] * 3]
    repeat = json_of(post(busy, "execute", wreck.keys["cell"], **HELD_CELL))
    assert "server was killed" in message_of(repeat, "crashed")
    assert (repeat["id"], repeat["kernel_state"]) == (history(busy)[1]["id"], "reset")
    assert post(busy, "execute", wreck.keys["queued"], **QUEUED_CELL).json()["id"] == wreck.queued
    assert fetch(busy, wreck.job)["status"] == "crashed"
    assert look(busy, "open('log').read()") == ("held\n", "reset")


def test_a_fork_that_a_kill_cut_short_made_all_or_none_and_can_be_repeated(wreck):
    children = wreck.children_of("copied")
    assert len(children) in (0, 3)
    for session in (wreck.sessions["copied"], *children):
        assert look(session, "import os; x, len(os.listdir())") == (("saved", 500), "restored")

    assert wreck.children_of("forking") == []
    for child in fork(wreck.sessions["forking"], wreck.keys["fork"], count=2):
        assert look(child, "'x' in dir()") == (False, "reset")
    assert len(wreck.children_of("forking")) == 2


def test_a_create_that_a_kill_cut_short_can_be_repeated(wreck):
    client = wreck.server.client
    assert listed(client, name="new") == []
    assert look(Session(client, json_of(wreck.create(), 201)), "1") == (1, "kept")
