"""Giving input to a cell or a command while it runs."""

import hashlib

import pytest

from .containment import message_of
from .executions import cancel, fetch, outcome, printed, submit_cell, submit_command
from .harness import error_of, wait_until


@pytest.fixture(scope="module")
def session(new_module_session):
    return new_module_session()


def give(session, execution, **body):
    return session.client.post(f"{session.path}/executions/{execution}/input", json=body)


def prompt_of(session, execution):
    return wait_until(lambda: fetch(session, execution)["prompt"], "it asks")


def test_a_cell_asks_and_is_answered(session):
    code = "import getpass\nname = input('Имя? ')\nname, len(getpass.getpass())"
    cell = submit_cell(session, code, allow_input=True)
    assert prompt_of(session, cell) == {"text": "Имя? ", "password": False}
    assert session.client.patch(session.path, json={"limits": {"cpus": 1}}).status_code == 200
    assert give(session, cell, text="世界").status_code == 204
    assert prompt_of(session, cell)["password"]
    give(session, cell, text="secret")
    reply = outcome(session, cell)
    assert (reply["result"], reply["prompt"]) == ("('世界', 6)", None)
    assert reply["stdout"].startswith("Имя? 世界\nPassword: ") and "secret" not in reply["stdout"]
    assert session.ok("import os; os.environ['OMP_NUM_THREADS']")["result"] == "'1'"


def test_a_prompt_can_be_closed_interrupted_or_left_to_time_out(session):
    cell = submit_cell(session, "input()", allow_input=True)
    prompt_of(session, cell)
    give(session, cell, close=True)
    assert outcome(session, cell)["error"]["name"] == "EOFError"

    cell = submit_cell(session, "input()", allow_input=True)
    prompt_of(session, cell)
    cancel(session, cell)
    assert outcome(session, cell)["kernel_state"] == "kept"
    message_of(session.run("input()", allow_input=True, timeout_s=0.1), "timeout")


def test_input_that_nothing_waits_for_is_refused(session):
    cell = submit_cell(session, "import time; print(1); time.sleep(600)", allow_input=True)
    closed = submit_command(session, "echo 1; sleep 600")
    for execution, why in (cell, "not waiting"), (closed, "closed"):
        printed(session, execution)
        assert why in error_of(give(session, execution, text="x"), 409)["message"]
        cancel(session, execution)
        error_of(give(session, execution, text="x"), 409)


def test_a_command_reads_all_that_it_is_given(session):
    piece = "é\r\n" * 100_000
    command = submit_command(session, "echo ready; sha256sum", allow_input=True, stdin="first")
    printed(session, command)
    for _ in range(3):
        assert give(session, command, text=piece).status_code == 204
    give(session, command, close=True)
    digest = hashlib.sha256(("first" + piece * 3).encode()).hexdigest()
    assert digest in outcome(session, command)["stdout"]


def test_a_command_that_does_not_read_holds_only_so_much(session):
    command = submit_command(session, "echo ready; sleep 600", allow_input=True)
    printed(session, command)
    statuses = [give(session, command, text="x" * (3 << 20)).status_code for _ in range(3)]
    assert statuses == [204, 204, 429]
    assert cancel(session, command)["status"] == "interrupted"
    assert session.ok("1")["kernel_state"] == "kept"
