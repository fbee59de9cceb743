"""Pausing and resuming: when each happens, what works in between, and their races."""

import io
import time
import zipfile
from uuid import uuid4

import pytest

from .archives import zip_of
from .containment import FIRST_PROCESS, covers, message_of, processes_of, refusal, the_process
from .executions import (
    command,
    history,
    json_of,
    outcome,
    post_command,
    printed,
    stdout_of,
    submit_cell,
    submit_command,
    watch,
)
from .harness import PATIENCE, wait_until
from .lifecycle import (
    GATE,
    UNSAVEABLE,
    Gate,
    assert_tidy,
    change,
    folder_of,
    ids_listed,
    let_it_arrive,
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

SERVER_FLAGS = ()
pytestmark = pytest.mark.usefixtures("no_trace")

SHORT_S = 0.1
WELL_PAST_S = 3 * SHORT_S


# Idleness


def test_an_idle_session_is_paused_and_then_holds_nothing_but_its_folder(server, bystander):
    session = session_with(server, "x = [1]\n!setsid sleep 600 >/dev/null 2>&1 &")
    assert session.description["on_idle"] == "pause"
    assert bystander.census()["cgroups"] > bystander.usual["cgroups"]
    change(session, idle_timeout_s=SHORT_S)
    wait_for_pause(session)

    wait_until(lambda: bystander.finds_the_usual(but={"folders"}), "it holds nothing")
    assert session.get()["usage"]["memory_mb"] == 0

    reply = session.ok("x.append(2); x")
    assert (reply["result"], reply["kernel_state"]) == ("[1, 2]", "restored")
    assert (reply["execution_count"], reply["stderr"], reply["artifacts"]) == (2, "", [])
    wait_for_pause(session)
    assert look(session, "x") == ([1, 2], "restored")


def test_a_disposable_session_is_deleted_when_idle_unless_its_user_paused_it(server):
    kept = paused_with(server, "x = 1", on_idle="delete")
    change(kept, idle_timeout_s=SHORT_S)
    unused = server.session(on_idle="delete", idle_timeout_s=WELL_PAST_S)
    assert "idle_timeout_s" in wait_for_end(unused)
    assert look(kept, "x") == (1, "restored")
    assert "idle_timeout_s" in wait_for_end(kept)


def test_a_lifetime_runs_out_while_paused(server):
    session = paused_with(server, "x = 1")
    session.client.patch(session.path, json={"max_lifetime_s": SHORT_S})
    assert "max_lifetime_s" in wait_for_end(session)


def test_a_cell_that_arrives_while_an_idle_session_is_saved_keeps_it_live(server):
    session = session_with(server, f"{GATE}\nunsaved = {UNSAVEABLE}")
    gate = Gate(server, session, "save")
    change(session, idle_timeout_s=SHORT_S)
    gate.wait()
    cell = submit_cell(session, "next(unsaved)")
    change(session, idle_timeout_s=900)
    gate.open()
    reply = outcome(session, cell)
    assert (reply["result"], reply["kernel_state"], reply["lost_variables"]) == ("0", "kept", [])
    assert state_of(session) == "idle"


def test_cells_at_every_moment_of_an_idle_pause_lose_nothing(server):
    session = session_with(server, "seen = []", idle_timeout_s=SHORT_S)
    states, delay_s = [], SHORT_S - 0.002
    while states.count("restored") < 3:
        time.sleep(delay_s)
        states.append(session.ok(f"seen.append({len(states)})")["kernel_state"])
        delay_s += 0.001 * len(states)
    assert set(states) <= {"kept", "restored"}
    assert look(session, "seen")[0] == list(range(len(states)))


# While paused


def test_files_history_links_and_settings_work_without_resuming(server):
    session = session_with(server, "x = 1; open('written', 'w').write('down')")
    client, before = session.client, history(session)
    artifact = before[0]["artifacts"][0]["url"]
    pause(session)

    session.upload("uploaded", b"up")
    session.upload("doomed", b"")
    assert client.delete(session.file_url("doomed")).status_code == 204
    assert client.put(f"{session.path}/archive", content=zip_of({"packed": b"in"})).is_success
    entries = json_of(client.get(f"{session.path}/files"))["entries"]
    assert [entry["path"] for entry in entries] == ["packed", "uploaded", "written"]
    archive = client.get(f"{session.path}/archive", params={"format": "zip"}).content
    assert sorted(zipfile.ZipFile(io.BytesIO(archive)).namelist()) == [e["path"] for e in entries]
    assert session.download("written") == b"down"

    link = post(session, "links", path="uploaded").json()["url"]
    assert [server.client_for(None).get(url).text for url in (artifact, link)] == ["down", "up"]
    assert [entry["id"] for entry in history(session)] == [before[0]["id"]]
    assert len(json_of(client.get(f"{session.path}/notebook"))["cells"]) == 1
    assert change(session, metadata={"a": "b"}, limits={"memory_mb": 128})["state"] == "paused"
    assert json_of(post(session, "interrupt"))["state"] == "paused"
    wait_until(lambda: not processes_of(server, session), "it has no process")
    assert state_of(session) == "paused"

    reply = session.ok("x, open('uploaded').read(), open('packed').read()")
    assert (reply["result"], reply["kernel_state"]) == ("(1, 'up', 'in')", "restored")
    assert reply["artifacts"] == []
    assert "128 MiB" in message_of(session.run("b'x' * (400 << 20)"), "out_of_memory")


def test_lists_tell_paused_sessions_from_live_ones(server, bystander):
    session = paused_with(server, "x = 1", name="sleeper", metadata={"team": "a"})
    client = server.client
    assert ids_listed(client, state="paused") == [session.id]
    assert ids_listed(client, state="idle") == [bystander.session.id]
    assert ids_listed(client, **{"name": "sleeper", "metadata.team": "a"}) == [session.id]
    again = json_of(client.post("/v1/sessions", json={"name": "sleeper"}))
    assert (again["id"], again["state"]) == (session.id, "paused")
    session.ok("x")
    assert ids_listed(client, state="paused") == []


def test_a_stream_of_events_lasts_through_a_pause_and_can_start_during_one(server):
    session = session_with(server, "x = 1")
    with watch(session) as early:
        pause(session)
        assert early.next("session") == {"change": "paused"}
        with watch(session) as late:
            assert state_of(session) == "paused"
            session.ok("x")
            for events in (early, late):
                seen = events.until("done")
                assert [e.name for e in seen] == ["session", "queued", "start", "output", "done"]
                assert seen[0].data == {"change": "resumed"}
                assert seen[-1].data["kernel_state"] == "restored"


# Resuming


def ask_command(session):
    assert stdout_of(session, "echo $MINE") == "yes\n"


def ask_variables(session):
    found = json_of(session.client.get(f"{session.path}/variables"))["variables"]
    assert [variable["name"] for variable in found] == ["x"]


@pytest.mark.parametrize("ask", [ask_command, ask_variables])
def test_a_command_or_a_query_resumes_and_leaves_the_news_to_the_next_cell(server, ask):
    session = session_with(server, f"x = 1; unsaved = {UNSAVEABLE}", env={"MINE": "yes"})
    for _ in range(2):
        assert pause(session)["lost_variables"] == ["unsaved"]
        ask(session)
        assert state_of(session) == "idle"
    for state, lost in (("restored", ["unsaved"]), ("kept", [])):
        reply = session.ok("x, 'unsaved' in dir()")
        assert reply["result"] == "(1, False)"
        assert (reply["kernel_state"], reply["lost_variables"]) == (state, lost)
    assert pause(session)["lost_variables"] == []


def test_a_session_that_has_run_nothing_pauses_and_resumes(server):
    session = server.session()
    assert pause(session)["state"] == "paused"
    assert session.ok("1")["execution_count"] == 1


def test_only_the_latest_save_is_kept_and_a_restart_gives_that_up(server):
    session = paused_with(server, "x = 1; open('file', 'w').write('kept')")
    session.ok(f"x = {UNSAVEABLE}; y = 2")
    pause(session)
    assert_tidy(server, session, saves=1)

    restarted = json_of(post(session, "restart"))
    assert (restarted["state"], restarted["lost_variables"]) == ("idle", [])
    assert_tidy(server, session, saves=0)
    pause(session)
    reply = session.ok("'y' in dir(), open('file').read()")
    assert (reply["result"], reply["kernel_state"]) == ("(False, 'kept')", "reset")
    assert (reply["execution_count"], reply["lost_variables"]) == (1, [])


def test_requests_that_resume_at_once_share_one_kernel(server):
    session = paused_with(server, "seen = []")
    cells = [in_background(session.ok, f"seen.append({n})") for n in range(4)]
    commands = [in_background(command, session, "true") for _ in range(2)]
    assert sorted(cell.result()["kernel_state"] for cell in cells) == ["kept"] * 3 + ["restored"]
    assert [future.result()["status"] for future in commands] == ["ok"] * 2
    assert look(session, "sorted(seen)") == ([0, 1, 2, 3], "kept")
    assert the_process(server, session, FIRST_PROCESS)


def test_an_interrupt_during_a_resume_stops_the_cell_and_not_the_restoring(server):
    session = paused_with(server, f"{GATE}\nx = 1")
    gate = Gate(server, session, "restore")
    cell = gate.hold(session.run, "x = 2")
    post(session, "interrupt")
    assert "before it started" in message_of(cell.result(), "interrupted")
    gate.open()
    reply = session.ok("x")
    assert (reply["result"], reply["kernel_state"], reply["lost_variables"]) == (
        "1",
        "restored",
        [],
    )


# Pausing a session that is in use


def test_a_pause_comes_after_earlier_cells_and_before_later_ones(server):
    session = session_with(server, f"{GATE}\nseen = []")
    gate = Gate(server, session, "cell")
    cells = [submit_cell(session, code) for code in ("wait_at('cell')", "seen.append(1)")]
    gate.wait()
    pausing = let_it_arrive(session, pause, session)
    cells.append(submit_cell(session, "seen"))
    assert not pausing.done()
    gate.open()
    pausing.result()
    replies = [outcome(session, cell) for cell in cells]
    assert [reply["kernel_state"] for reply in replies] == ["kept", "kept", "restored"]
    assert [reply["status"] for reply in replies] == ["ok"] * 3
    assert (replies[2]["result"], state_of(session)) == ("[1]", "idle")


def test_a_pause_interrupts_commands_and_keeps_their_output(server):
    session = session_with(server, "x = 1")
    running = submit_command(session, "echo so far; sleep 600")
    printed(session, running)
    assert pause(session)["state"] == "paused"
    reply = outcome(session, running)
    assert "was paused" in message_of(reply, "interrupted")
    assert reply["stdout"] == "so far\n"
    assert look(session, "x") == (1, "restored")


def test_two_pauses_at_once_and_one_more_are_one(server):
    session = session_with(server, f"{GATE}\nx = 1; unsaved = {UNSAVEABLE}")
    gate = Gate(server, session, "save")
    with watch(session) as events:
        pauses = [gate.hold(pause, session), let_it_arrive(session, pause, session)]
        gate.open()
        for paused in (*(future.result() for future in pauses), pause(session)):
            assert (paused["state"], paused["lost_variables"]) == ("paused", ["unsaved"])
        assert look(session, "x") == (1, "restored")
        changes = [
            event.data["change"] for event in events.until("done") if event.name == "session"
        ]
    assert changes == ["paused", "resumed"]


def test_a_pause_during_a_resume_loses_nothing(server):
    session = paused_with(server, f"{GATE}\nx = 1")
    gate = Gate(server, session, "restore")
    cell = gate.hold(session.ok, "x = 2")
    pausing = let_it_arrive(session, pause, session)
    gate.open()
    assert (cell.result()["kernel_state"], pausing.result()["state"]) == ("restored", "paused")
    assert look(session, "x") == (2, "restored")


def test_a_restart_during_a_pause_or_a_resume_wins(server):
    session = session_with(server, GATE)
    gate = Gate(server, session, "save")
    pausing = gate.hold(post, session, "pause")
    assert json_of(post(session, "restart"))["state"] == "idle"
    assert "restarted" in refusal(pausing.result(), 409, "conflict")
    assert look(session, "'gate' in dir()") == (False, "reset")
    assert_tidy(server, session, saves=0)

    session = paused_with(server, GATE)
    cell = Gate(server, session, "restore").hold(session.run, "1")
    json_of(post(session, "restart"))
    assert "restarted" in message_of(cell.result(), "interrupted")
    assert look(session, "'gate' in dir()") == (False, "reset")
    assert_tidy(server, session, saves=0)


def test_a_delete_ends_a_pause_or_a_resume(server):
    saving, waiting = session_with(server, GATE), session_with(server, GATE)
    resuming = paused_with(server, GATE)
    Gate(server, waiting, "cell").hold(waiting.run, "wait_at('cell')")
    pauses = [
        Gate(server, saving, "save").hold(post, saving, "pause"),
        let_it_arrive(waiting, post, waiting, "pause"),
    ]
    cell = Gate(server, resuming, "restore").hold(resuming.run, "1")
    for session in (saving, waiting, resuming):
        session.delete()
    for pausing in pauses:
        assert "deleted" in refusal(pausing.result(), 410, "session_ended")
    assert "session has ended" in message_of(cell.result(), "interrupted")


def test_a_repeated_pause_does_not_pause_again(server):
    session, key = session_with(server, "x = 1"), uuid4().hex
    assert pause(session, key)["state"] == pause(session, key)["state"] == "paused"
    session.ok("x = 2")
    assert pause(session, key)["id"] == session.id
    assert look(session, "x") == (2, "kept")


def test_a_pause_that_is_repeated_while_under_way_gets_the_same_answer(server):
    session, key = session_with(server, f"{GATE}\nunsaved = {UNSAVEABLE}"), uuid4().hex
    gate = Gate(server, session, "save")
    pauses = [gate.hold(pause, session, key), in_background(pause, session, key)]
    time.sleep(SHORT_S)
    gate.open()
    for paused in (future.result() for future in pauses):
        assert (paused["state"], paused["lost_variables"]) == ("paused", ["unsaved"])


# Limits

SMALL = {"limits": {"memory_mb": 100}}


def assert_stays_paused(session, limit, status, code):
    before = history(session)
    for response in (
        session.post_cell("x = 'changed'"),
        post_command(session, "true"),
        session.client.get(f"{session.path}/variables"),
        post(session, "restart"),
    ):
        assert limit in refusal(response, status, code)
    session.upload("still", b"works")
    assert (state_of(session), history(session)) == ("paused", before)


@covers("max_paused")
def test_paused_sessions_have_their_own_limit_and_count_against_no_live_one(new_server):
    flags = ("--max-sessions", 2, "--tenant-max-memory-mb", 500, "--max-paused", 2)
    server = new_server("--pool", 0, *flags).start()
    first = paused_with(server, "x = 1", **SMALL)
    large = session_with(server, "x = 2", limits={"memory_mb": 250})
    assert_stays_paused(first, "tenant_max_memory_mb", 429, "quota_exceeded")
    pause(large)

    stranger = new_tenant(server)
    live = [session_with(stranger, f"{GATE}\nx = 3", **SMALL) for _ in range(2)]
    assert_stays_paused(first, "max_sessions", 503, "server_full")
    assert "max_paused" in refusal(post(live[0], "pause"), 503, "server_full")
    assert pause(first)["state"] == "paused"
    change(live[0], idle_timeout_s=SHORT_S)
    wait_until(lambda: "max_paused" in server.log(), "the idle session has been refused")
    assert look(live[0], "x") == (3, "kept")
    large.delete()
    wait_for_pause(live[0])
    assert look(first, "x") == (1, "restored")

    # There is room for one, and it is taken from when a pause begins.
    gate = Gate(server, live[1], "save")
    pausing = gate.hold(post, live[1], "pause")
    statuses = [post(first, "pause").status_code]
    gate.open()
    assert sorted([*statuses, pausing.result().status_code]) == [200, 503]


@covers("retention_s")
def test_a_paused_session_is_deleted_once_it_has_been_unused_for_the_retention(new_server):
    retention_s = 3 * PATIENCE
    server = new_server("--pool", 0, "--retention-s", retention_s).start()
    live, used = session_with(server, "x = 1"), session_with(server, "x = 2")
    forgotten, idle = server.session(), server.session()
    pause(forgotten)
    pause(used)
    change(idle, idle_timeout_s=SHORT_S)  # So it is paused later than the one that is kept.

    def both_have_ended():
        used.upload("file", b"")
        return ids_listed(server.client) == [live.id, used.id]

    wait_until(both_have_ended, "the unused ones have ended")
    assert look(used, "x") == (2, "restored")
    assert look(live, "x") == (1, "kept")
    for session in (forgotten, idle):
        message = refusal(session.post_cell("1"), 410, "session_ended")
        assert f"paused and unused for {retention_s:g} s (retention_s)" in message
        wait_until(lambda s=session: not folder_of(server, s).exists(), "its files have gone")
