"""Cells in bash."""

import pytest

from tests.api.harness import wait_until
from tests.compat.e2b_cells import events, ok, printed


@pytest.fixture
def context(shared):
    context = shared.create_code_context(language="bash")
    yield context
    shared.remove_code_context(context)


@pytest.fixture
def bash(shared, context):
    return lambda code, **options: printed(shared, code, context=context, **options)


def test_state_lasts_between_cells(bash):
    bash(
        """
mkdir -p "a b" && cd "a b"
plain=$'two\\nlines \\xff'; export exported=é; unset HOME
list=(1 "2 3"); declare -A map=([a b]=c); declare -i number=3
shopt -s extglob; set -o pipefail; umask 077
pick() { case $1 in +(a)) echo picked;; esac; }
alias hi='echo hello'
"""
    )
    assert bash('pwd; echo "$plain"; printenv exported; echo ${HOME-none}') == (
        "/home/user/a b\ntwo\nlines \ufffd\né\nnone\n"
    )
    assert bash('number+=1; echo "${list[1]}" ${map[a b]} $number') == "2 3 c 4\n"
    assert bash("pick aa; hi; umask; false | true || echo failed") == (
        "picked\nhello\n0077\nfailed\n"
    )


def test_a_failing_status_is_an_error(shared, context, bash):
    execution = shared.run_code("echo out\nno-such-program", context=context)
    assert (execution.error.name, execution.error.value) == ("CommandFailed", "127")
    assert "".join(execution.logs.stdout) == "out\n"
    assert "line 2: no-such-program: command not found" in "".join(execution.logs.stderr)
    assert bash("false; echo fine") == "fine\n"


@pytest.mark.parametrize(
    ("code", "status", "after"),
    [
        ("x=new; exit 3; x=never", "3", "new"),
        ("x=new\nif then", "2", "new"),
        ("x=new\necho 'unclosed", "2", "new"),
        ("x=new; set -e; false; x=never", "1", "new"),
        ("x=new; trap 'echo bye' EXIT; false", "1", "new"),
        ("x=new; exec 3>&1 10>&1 >/dev/null 2>&1; cat; false", "1", "new"),
        ("x=new; kill -9 $$", "137", "old"),
    ],
)
def test_no_ending_harms_the_next_cell(shared, code, status, after):
    ok(shared, "set +e; x=old", language="bash")
    assert shared.run_code(code, language="bash").error.value == status
    assert printed(shared, "echo $x", language="bash") == f"{after}\n"


def test_scripts_from_elsewhere_just_work(bash):
    assert bash("\ufeff#!/bin/bash\r\nif true; then\r\n  echo 漢\r\nfi\r\n") == "漢\n"
    assert bash(f"x={'a' * 300_000}; echo ${{#x}}") == "300000\n"
    assert bash("echo ${#x}") == "300000\n"


def test_a_calls_environment_lasts_for_that_call(bash):
    bash("A=mine")
    assert bash("printenv A B", envs={"A": "it's", "B": "$b"}) == "it's\n$b\n"
    assert bash("echo $A ${B-none}") == "mine none\n"


def test_a_deleted_folder_is_not_swapped_for_another(bash):
    bash("touch precious; mkdir doomed; cd doomed; rmdir ../doomed")
    assert bash("rm -f *; cd; ls precious") == "precious\n"


def interrupt(traffic, context, code):
    body = {"code": f"{code}; echo ready; while :; do :; done", "context_id": context.id}
    with traffic.stream("POST", "/execute", json=body) as response:
        next(event for event in events(response) if event["type"] == "stdout")


def test_an_interrupt_stops_that_cells_processes_only(traffic, context, bash):
    bash("sleep 3600 & echo $! >earlier")
    interrupt(traffic, context, "setsid sleep 3600 & echo $! >own")
    alive = "for p in earlier own; do grep -qs '^State:.[RS]' /proc/$(<$p)/status && echo $p; done"
    assert bash(f"{alive}; true") == "earlier\n"


def test_an_interrupt_keeps_what_the_cell_had_done(traffic, context, bash):
    def is_kept():
        interrupt(traffic, context, "x=new")
        return bash("echo $x") == "new\n"

    wait_until(is_kept, "the shell gets to write within the grace")
