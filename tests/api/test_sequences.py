"""Cells that depend on the one before, and the tags by which a client knows its own."""

import pytest

from .executions import cancel, command, fetch, outcome, printed, submit_cell
from .harness import error_of

UNTIL_GO = "import os, time\nprint(1)\nwhile not os.path.exists('go'): time.sleep(0.01)\n"


@pytest.mark.parametrize(("ending", "ran"), [("pass", "[1, 2, 3]"), ("1 / 0", "[3]")])
def test_a_failure_skips_the_cells_that_depend_on_it_and_no_others(session, ending, ran):
    first = submit_cell(session, f"ran = []\n{UNTIL_GO}{ending}")
    second = submit_cell(session, "ran.append(1)", after=first)
    third = submit_cell(session, "ran.append(2)", after=second)
    unrelated = submit_cell(session, "ran.append(3); ran")
    session.upload("go", b"")
    assert outcome(session, unrelated)["result"] == ran
    last = fetch(session, third)
    if ending != "pass":
        assert (last["status"], last["error"]["name"]) == ("interrupted", "Skipped")
        assert last["execution_count"] is None


def test_a_cell_can_depend_on_one_that_has_long_ended(session):
    good, bad = session.ok("1")["id"], session.run("1 / 0")["id"]
    session.client.get(f"{session.path}/executions")  # Which waits until both are stored.
    assert session.ok("2", after=good)["result"] == "2"
    for unmet in bad, "0" * 32, "none":
        assert session.run("2", after=unmet)["error"]["name"] == "Skipped"


def test_cancelling_a_queued_cell_skips_those_after_it(session):
    running = submit_cell(session, UNTIL_GO)
    printed(session, running)
    queued = submit_cell(session, "1")
    dependent = submit_cell(session, "2", after=queued)
    cancel(session, queued)
    session.upload("go", b"")
    assert outcome(session, dependent)["error"]["name"] == "Skipped"


def test_a_tag_comes_back_from_the_history(session):
    tag = 'cell "一"'
    for reply in session.ok("1", tag=tag), command(session, "true", tag=tag):
        session.client.get(f"{session.path}/executions")
        assert reply["tag"] == fetch(session, reply["id"])["tag"] == tag
    assert session.ok("1")["tag"] is None
    assert "`tag`" in error_of(session.post_cell("1", tag="x" * 257), 400)["message"]
