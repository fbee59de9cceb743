"""Background executions, waiting and cancelling, and the history that they leave."""

import signal
import sqlite3
from contextlib import closing

import nbformat
import pytest

from .containment import covers, message_of, refusal
from .executions import (
    cancel,
    command,
    fetch,
    history,
    history_page,
    json_of,
    outcome,
    printed,
    submit_cell,
    submit_command,
)
from .harness import Session, wait_until
from .running_cells import in_background, until_file

HELD = f"print('begun')\n{until_file('go')}"

VARIED_CELLS = [
    "print('é\\0\"'); import sys; print('warning', file=sys.stderr); 6 * 7",
    "from IPython.display import HTML, JSON, display\ndisplay(HTML('<b>'), JSON({'a': [1]}))",
    "shown = display('old', display_id=True); print('between'); shown.update('new')",
    "open('made.txt', 'w').write('x'); raise ValueError('two\\nlines')",
    "print('x' * 30000)",
    "",
]


def comparable(execution):
    """Without what differs by design: the source, and links, which are signed afresh."""
    rest = {name: value for name, value in execution.items() if name not in ("code", "command")}
    return rest | {"artifacts": [each | {"url": None} for each in execution["artifacts"]]}


def run_varied(session):
    return [*map(session.run, VARIED_CELLS), command(session, "echo out; exit 3")]


def notebook_of(session):
    response = session.client.get(f"{session.path}/notebook")
    assert response.headers["Content-Type"].startswith("application/x-ipynb+json")
    notebook = json_of(response)
    nbformat.validate(notebook)
    return notebook


def codes_of(page):
    return [each["code"] for each in page["executions"]]


# Background, waiting and cancelling


def test_a_background_cell_can_be_followed_from_the_queue_to_its_end(session):
    first = json_of(session.post_cell(f"{HELD}'first'", background=True), 202)
    second = json_of(session.post_cell("'second'", background=True), 202)
    assert first["status"] in ("queued", "running")
    assert (second["status"], second["execution_count"], second["error"]) == ("queued", None, None)
    assert printed(session, first["id"]) == "begun\n"
    assert fetch(session, first["id"], wait_s=0.05)["status"] == "running"
    assert [each["status"] for each in history(session)] == ["running", "queued"]

    waiters = [in_background(outcome, session, each["id"]) for each in (first, first, second)]
    session.upload("go", b"")
    assert [each.result()["result"] for each in waiters] == ["'first'", "'first'", "'second'"]


def test_cancelling_a_queued_cell_touches_no_other(session):
    ids = [submit_cell(session, code) for code in (f"ran = [1]\n{HELD}", "ran += [2]", "ran + [3]")]
    printed(session, ids[0])
    reply = cancel(session, ids[1])
    assert "before it started" in message_of(reply, "interrupted")
    assert reply["execution_count"] is None
    session.upload("go", b"")
    last = outcome(session, ids[2])
    assert (last["result"], last["execution_count"]) == ("[1, 3]", 2)
    assert [(each["id"], each["status"]) for each in history(session)] == list(
        zip(ids, ["ok", "interrupted", "ok"], strict=True)
    )


def test_cancelling_a_running_cell_again_and_again_never_stops_the_next(session):
    first, second = submit_cell(session, f"answer = 42\n{HELD}"), submit_cell(session, HELD)
    printed(session, first)
    replies = [each.result() for each in [in_background(cancel, session, first) for _ in range(4)]]
    assert (replies[0]["status"], replies[0]["stdout"]) == ("interrupted", "begun\n")
    printed(session, second)
    assert replies == [cancel(session, first)] * 4
    session.upload("go", b"")
    assert outcome(session, second)["status"] == "ok"
    assert session.ok("answer")["result"] == "42"


def test_a_cancel_that_races_with_the_end_of_its_cell_never_stops_the_next(session):
    for step in range(30):
        racing = submit_cell(session, f"import time; time.sleep({step * 0.0003})")
        following = submit_cell(session, "import time; time.sleep(0.01)")
        reply = cancel(session, racing)
        assert reply["status"] in ("ok", "interrupted")
        assert reply["kernel_state"] == "kept"
        assert outcome(session, following)["status"] == "ok"


def test_an_execution_is_found_only_through_its_own_session(session, new_session):
    running = submit_cell(session, HELD)
    other = new_session()
    path = f"{other.path}/executions/{running}"
    refusal(other.client.get(path), 404, "execution_not_found")
    refusal(other.client.post(f"{path}/cancel"), 404, "execution_not_found")
    assert history(other) == []
    session.upload("go", b"")
    assert outcome(session, running)["status"] == "ok"
    refusal(other.client.get(path), 404, "execution_not_found")


def test_bad_parameters_are_named(session):
    one = f"executions/{session.ok('1')['id']}"
    for path, name, values in [
        (one, "wait_s", ["-1", "soon", "", "nan", "1e99"]),
        (one, "max_output_chars", ["0", "1.5", "99999999999"]),
        ("executions", "limit", ["0", "1001"]),
        ("executions", "cursor", ["nonsense"]),
    ]:
        for value in values:
            response = session.client.get(f"{session.path}/{path}", params={name: value})
            assert name in refusal(response, 400, "invalid_request")


def test_a_one_shot_cell_in_the_background_can_be_fetched_after_its_session_has_ended(server):
    body = {"code": "print(6 * 7)", "background": True}
    accepted = json_of(server.client.post("/v1/execute", json=body), 202)
    session = Session(server.client, {"id": accepted["session_id"]})
    reply = outcome(session, accepted["id"])
    assert reply["stdout"] == "42\n"
    refusal(session.post_cell("1"), 410, "session_ended")
    assert history(session) == [reply]


# The history


def test_the_history_holds_each_reply_as_it_was_with_its_source(session):
    replies = run_varied(session)
    listed = history(session)
    assert list(map(comparable, listed)) == list(map(comparable, replies))
    assert [each["code"] for each in listed[:-1]] == VARIED_CELLS
    assert listed[-1]["command"] == "echo out; exit 3"
    for reply in replies:
        assert comparable(fetch(session, reply["id"])) == comparable(reply)


def test_pages_give_everything_once_in_the_order_of_arrival(session):
    ids = [submit_command(session, "sleep 600")]
    ids += [session.ok(str(n))["id"] for n in range(6)]
    ids += [submit_cell(session, HELD), submit_cell(session, "1")]
    for limit in (1, 2, 3, 9):
        pages = [history_page(session, limit=limit)]
        while pages[-1]["next"] is not None:
            pages.append(history_page(session, limit=limit, cursor=pages[-1]["next"]))
        assert [[each["id"] for each in page["executions"]] for page in pages] == [
            ids[start : start + limit] for start in range(0, 9, limit)
        ]


def test_more_of_a_truncated_output_is_given_on_request(session):
    whole = "".join(f"{n}\n" for n in range(5000))
    reply = session.ok("for n in range(5000): print(n)\n'r' * 500", max_output_chars=100)
    assert reply["truncated"]
    more = fetch(session, reply["id"], max_output_chars=1000)
    assert more["truncated"]
    assert len(reply["stdout"]) < len(more["stdout"]) < 1100
    everything = fetch(session, reply["id"], max_output_chars=len(whole))
    assert (everything["stdout"], everything["result"]) == (whole, repr("r" * 500))
    assert not everything["truncated"]
    assert history_page(session, max_output_chars=len(whole))["executions"] == [everything]


def test_a_history_of_many_megabytes_is_paged_and_exported_whole(session):
    ids = [session.ok(f"print('{n}' * 900000)", max_output_chars=10**6)["id"] for n in range(7)]
    first = history_page(session)
    second = history_page(session, cursor=first["next"])
    assert [each["id"] for each in first["executions"] + second["executions"]] == ids
    assert [cell["outputs"][0]["text"] for cell in notebook_of(session)["cells"]] == [
        f"{n}" * 900000 + "\n" for n in range(7)
    ]


def test_the_notebook_is_valid_and_holds_what_ran(session):
    assert notebook_of(session)["cells"] == []
    replies = run_varied(session)
    printed(session, submit_cell(session, HELD))
    submit_cell(session, "'queued'")
    cells = notebook_of(session)["cells"]
    sources = [*VARIED_CELLS, "%%bash\necho out; exit 3", HELD, "'queued'"]
    assert [cell["source"] for cell in cells] == sources
    assert [cell["outputs"] for cell in cells[:-2]] == [reply["outputs"] for reply in replies]
    assert [cell["execution_count"] for cell in cells[:3]] == [1, 2, 3]


def stored_executions(server):
    [path] = server.state.glob("history.*db")
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as store:
        return store.execute("SELECT count(*) FROM executions").fetchone()[0]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_the_history_survives_the_server_and_goes_with_its_session(new_server, stop):
    server = new_server("--pool", 0, "--drain-s", 0).start()
    session = server.session()
    run_varied(session)
    before = history(session)
    unfinished = submit_cell(session, HELD)
    printed(session, unfinished)
    server.stop(stop)

    session.client = server.start().client
    latest = session.ok("1")
    after = history(session)
    assert list(map(comparable, after[: len(before)])) == list(map(comparable, before))
    assert [each["code"] for each in after[: len(VARIED_CELLS)]] == VARIED_CELLS
    assert after[-1]["id"] == latest["id"]
    assert not {"queued", "running"} & {each["status"] for each in after}
    if stop == signal.SIGTERM:
        assert "server is stopping" in message_of(fetch(session, unfinished), "interrupted")

    assert stored_executions(server) == len(after)
    session.delete()
    for route in ("executions", f"executions/{latest['id']}", "notebook"):
        refusal(session.client.get(f"{session.path}/{route}"), 410, "session_ended")
    wait_until(lambda: stored_executions(server) == 0, "the stored history has gone")


@covers("max_history_entries", "max_history_bytes")
def test_the_oldest_are_dropped_and_counted(new_server):
    flags = "--max-history-entries", 3, "--max-history-bytes", 100_000
    server = new_server("--pool", 0, *flags).start()
    session = server.session()
    oldest, *_ = [session.ok(code) for code in "123"]
    page = history_page(session)
    assert (codes_of(page), page["dropped"]) == (["1", "2", "3"], 0)
    session.ok("4")
    page = history_page(session)
    assert (codes_of(page), page["dropped"]) == (["2", "3", "4"], 1)
    assert notebook_of(session)["metadata"]["warmcell"]["dropped"] == 1
    response = session.client.get(f"{session.path}/executions/{oldest['id']}")
    assert "dropped" in refusal(response, 404, "execution_not_found")

    for size, kept in [(49_000, 2), (50_001, 1), (200_000, 1)]:
        session = server.session()
        ids = [session.ok("#" * size)["id"], session.ok(f"print('x' * {size})")["id"]]
        page = history_page(session)
        assert [each["id"] for each in page["executions"]] == ids[-kept:]
        assert page["dropped"] == 2 - kept
