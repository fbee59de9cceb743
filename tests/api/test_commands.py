"""Commands: what they are given, how they end, and what they may do."""

import json
import os
import signal

import pytest

from .containment import covers, message_of, processes_of, refusal
from .executions import (
    cancel,
    command,
    fetch,
    history,
    outcome,
    post_command,
    printed,
    shell_until_file,
    stdout_of,
    submit_cell,
    submit_command,
)
from .harness import PATIENCE, wait_until
from .running_cells import in_background, until_file, wait_for_file

LINGER = "echo begun; sleep 600"


@pytest.fixture(scope="module")
def shell(new_module_session):
    """A session for the tests that leave nothing in it that matters."""
    return new_module_session(env={"FROM_SESSION": "session", "FROM_BOTH": "session"})


def is_alive(session, pid):
    return command(session, f"kill -0 {int(pid)}")["exit_code"] == 0


def test_shell_text_is_run_by_bash_and_its_streams_are_kept_apart(shell):
    reply = command(shell, "echo {1..3} | tr ' ' +; echo é >&2")
    assert (reply["kind"], reply["status"], reply["exit_code"]) == ("command", "ok", 0)
    assert (reply["stdout"], reply["stderr"]) == ("1+2+3\n", "é\n")
    assert (reply["result"], reply["error"], reply["execution_count"]) == (None, None, None)
    assert {output["name"]: output["text"] for output in reply["outputs"]} == {
        "stdout": "1+2+3\n",
        "stderr": "é\n",
    }


def test_arguments_arrive_untouched_and_the_history_quotes_them_for_a_shell(shell):
    arguments = ["", "a b", "$HOME", "*", "it's", "'", "two\nlines", "\\", "雪", "~", ""]
    reply = command(shell, ["printf", "<%s>", *arguments])
    assert reply["stdout"] == "".join(f"<{argument}>" for argument in arguments)
    assert stdout_of(shell, fetch(shell, reply["id"])["command"]) == reply["stdout"]


def test_cwd_is_the_workspace_unless_given(shell):
    home = shell.ok("import os; print(os.getcwd()); os.chdir('/tmp')")["stdout"]
    assert stdout_of(shell, "mkdir -p 'a b/c'; pwd") == home
    assert stdout_of(shell, ["pwd"], cwd="a b/c") == f"{home.strip()}/a b/c\n"
    assert stdout_of(shell, ["pwd"], cwd="/tmp") == "/tmp\n"
    assert stdout_of(shell, ["pwd"]) == home
    reply = command(shell, "echo ran", cwd="missing")
    assert (reply["status"], reply["exit_code"], reply["stdout"]) == ("error", 126, "")
    assert "missing" in reply["stderr"]


def test_stdin_is_empty_unless_given_and_need_not_be_read(shell):
    assert stdout_of(shell, ["cat"]) == ""
    assert stdout_of(shell, ["cat"], stdin="a\0é\n") == "a\0é\n"
    large = "x" * 3_000_000
    assert stdout_of(shell, ["wc", "-c"], stdin=large) == "3000000\n"
    assert stdout_of(shell, ["true"], stdin=large) == ""


def test_a_calls_env_overrides_the_sessions_for_that_call_alone(shell):
    show = 'echo "$FROM_SESSION $FROM_BOTH $FROM_CALL"'
    env = {"FROM_BOTH": "call", "FROM_CALL": "a=b c"}
    assert stdout_of(shell, show, env=env) == "session call a=b c\n"
    assert stdout_of(shell, show) == "session session \n"
    assert "WARMCELL_TOKEN" not in stdout_of(shell, ["env"])


@pytest.mark.parametrize(
    ("what", "exit_code", "said"),
    [
        ("exit 3", 3, "status 3"),
        ("exit 255", 255, "status 255"),
        ("kill -TERM $$", 143, "signal 15"),
        ("kill -KILL $$", 137, "signal 9"),
        ("kill -PIPE $$", 141, "signal 13"),
        ("no-such-program", 127, "no-such-program: command not found"),
        (["no-such-program"], 127, "no-such-program: command not found"),
        (["/tmp"], 126, "Permission denied"),
    ],
)
def test_a_failure_has_a_shells_exit_code(shell, what, exit_code, said):
    reply = command(shell, what)
    assert said in message_of(reply, "error") + reply["stderr"]
    assert (reply["exit_code"], reply["kernel_state"]) == (exit_code, "kept")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "command"),
        ({"command": "true", "argv": ["true"]}, "argv"),
        ({"argv": []}, "argv"),
        ({"argv": "true"}, "argv"),
        ({"argv": ["echo", 1]}, "argv[1]"),
        ({"argv": ["echo", "a\0"]}, "argv[1]"),
        ({"command": "echo a\0"}, "command"),
        ({"command": "true", "stdin": 1}, "stdin"),
        ({"command": "true", "cwd": 1}, "cwd"),
        ({"command": "true", "env": {"A": 1}}, "env"),
        ({"command": "true", "code": "1"}, "code"),
    ],
)
def test_a_bad_request_names_its_field_and_runs_nothing(shell, body, field):
    before = len(history(shell))
    response = shell.client.post(f"{shell.path}/commands", json=body)
    assert field in refusal(response, 400, "invalid_request")
    assert len(history(shell)) == before


def test_shell_text_may_be_as_long_as_linux_allows(shell):
    assert stdout_of(shell, "echo 1".ljust(131071)) == "1\n"
    assert "stdin" in refusal(post_command(shell, "echo 1".ljust(131072)), 413, "too_large")


def test_long_output_keeps_its_two_ends(shell):
    reply = command(shell, "seq 500000", max_output_chars=200)
    assert reply["truncated"]
    assert reply["stdout"].startswith("1\n2\n")
    assert reply["stdout"].endswith("499999\n500000\n")
    assert len(reply["stdout"]) < 300


def test_commands_run_beside_a_cell_and_each_other_with_their_own_output(session):
    cell = submit_cell(session, f"print('cell')\n{until_file('go')}")
    ids = [submit_command(session, f"echo {n}; {shell_until_file('go')}; echo {n}") for n in "abc"]
    assert [printed(session, each) for each in (cell, *ids)] == ["cell\n", "a\n", "b\n", "c\n"]
    stdout_of(session, "touch go")
    ends = [outcome(session, each) for each in (cell, *ids)]
    assert [end["status"] for end in ends] == ["ok"] * 4
    assert [end["stdout"] for end in ends] == ["cell\n", "a\na\n", "b\nb\n", "c\nc\n"]


def test_a_session_is_busy_while_a_command_runs_and_still_takes_cells(session):
    running = submit_command(session, LINGER)
    printed(session, running)
    assert session.ok("6 * 7")["result"] == "42"
    assert session.get()["state"] == "busy"
    cancel(session, running)
    assert session.get()["state"] == "idle"


def test_a_command_that_kills_its_process_group_harms_nobody_else(session):
    session.ok("answer = 42")
    other = submit_command(session, f"echo begun; {shell_until_file('go')}")
    printed(session, other)
    assert command(session, "kill -KILL 0")["exit_code"] == 137
    session.upload("go", b"")
    assert outcome(session, other)["status"] == "ok"
    assert session.ok("answer")["result"] == "42"


def test_a_job_left_in_the_background_holds_up_no_reply_and_may_go_on_printing(session):
    job = f"({shell_until_file('go')}; echo late && touch survived) & echo started"
    assert stdout_of(session, job) == "started\n"
    session.upload("go", b"")
    wait_for_file(session, "survived")


@pytest.mark.parametrize("status", ["timeout", "interrupted"])
def test_stopping_a_command_kills_all_that_it_started_and_nothing_else(session, status):
    of_a_command = stdout_of(session, "setsid sleep 600 >/dev/null 2>&1 & echo $!")
    of_a_cell = session.ok("import subprocess; subprocess.Popen(['sleep', '600']).pid")["result"]
    stubborn = "trap '' INT TERM; (setsid sleep 600 & echo $!); sleep 600"
    stopped = submit_command(
        session, stubborn, timeout_s=1 * PATIENCE if status == "timeout" else 0
    )
    orphan = printed(session, stopped)
    reply = outcome(session, stopped) if status == "timeout" else cancel(session, stopped)
    assert "The command " in message_of(reply, status)
    assert (reply["stdout"], reply["kernel_state"]) == (orphan, "kept")
    wait_until(lambda: not is_alive(session, orphan), "the orphan has gone")
    assert is_alive(session, of_a_command)
    assert is_alive(session, of_a_cell)


def test_a_cancelled_command_may_clean_up(shell):
    running = submit_command(shell, "trap 'echo tidy; exit' INT; echo begun; while :; do :; done")
    printed(shell, running)
    reply = cancel(shell, running)
    assert (reply["status"], reply["stdout"]) == ("interrupted", "begun\ntidy\n")


@pytest.mark.parametrize("how", ["interrupt", "crash"])
def test_a_command_outlives_the_end_of_a_cell_beside_it(session, how):
    running = submit_command(session, f"echo begun; {shell_until_file('go')}; echo ended")
    printed(session, running)
    if how == "crash":
        message_of(session.run("import os; os._exit(1)"), "crashed")
    else:
        cell = submit_cell(session, f"print()\n{until_file('never')}")
        printed(session, cell)
        message_of(cancel(session, cell), "interrupted")
    session.upload("go", b"")
    reply = outcome(session, running)
    assert (reply["status"], reply["stdout"]) == ("ok", "begun\nended\n")


def test_artifacts_are_listed_even_if_the_command_fails(session):
    for name in ("changed", "removed", "untouched"):
        session.upload(name, b"old")
    script = "mkdir out .hidden; echo a,b >out/new.csv; : >.hidden/x; echo >>changed; rm removed"
    artifacts = command(session, f"{script}; exit 1")["artifacts"]
    assert {each["path"]: each["change"] for each in artifacts} == {
        "out/new.csv": "created",
        "changed": "modified",
        "removed": "deleted",
    }
    [url] = [each["url"] for each in artifacts if each["change"] == "created"]
    assert session.client.get(url).text == "a,b\n"
    assert command(session, "cat changed")["artifacts"] == []


def test_artifacts_are_found_among_many_files(session):
    stdout_of(session, "for d in {1..20}; do mkdir $d; (cd $d; touch {1..250}); done")
    assert session.ok("1")["artifacts"] == []
    reply = session.ok("open('17/123', 'w').write('x'); open('20/new', 'w').close()")
    assert {each["path"]: each["change"] for each in reply["artifacts"]} == {
        "17/123": "modified",
        "20/new": "created",
    }
    assert not reply["artifacts_truncated"]


def test_a_command_that_runs_out_of_memory_is_the_only_one_to_suffer(new_session):
    session = new_session(limits={"memory_mb": 200})
    session.ok("answer = 42")
    beside = [
        submit_cell(session, f"print()\n{until_file('go')}1 / 0"),
        submit_command(session, f"echo; {shell_until_file('go')}; exit 1"),
    ]
    assert [printed(session, each) for each in beside] == ["\n", "\n"]
    assert stdout_of(session, ["python", "-c", "print(len(b'x' * (20 << 20)))"]) == "20971520\n"
    reply = command(session, ["python", "-c", "b'x' * (400 << 20)"])
    assert "200 MiB" in message_of(reply, "out_of_memory")
    session.upload("go", b"")
    errors = [outcome(session, each)["error"]["name"] for each in beside]
    assert errors == ["ZeroDivisionError", "CommandFailed"]
    assert session.ok("answer")["result"] == "42"


@pytest.mark.parametrize(
    "script",
    ["head -c 8M /dev/zero >big", "for n in 1 2 3 4; do head -c 3M /dev/zero >$n; done; sleep 30"],
)
def test_a_command_that_runs_out_of_disk_is_told_and_another_can_make_room(new_session, script):
    session = new_session(limits={"disk_mb": 4})
    assert "4 MiB" in message_of(command(session, script), "out_of_disk")
    stdout_of(session, "rm ./*")
    stdout_of(session, "head -c 3M /dev/zero >fits")


def test_a_restart_ends_a_command_and_says_so(session):
    running = submit_command(session, LINGER)
    printed(session, running)
    assert session.client.post(f"{session.path}/restart").status_code == 200
    reply = outcome(session, running)
    assert "restarted" in message_of(reply, "interrupted")
    assert reply["stdout"] == "begun\n"
    assert stdout_of(session, "echo again") == "again\n"


def test_deleting_the_session_answers_a_waiting_command(server, session):
    waiting = in_background(command, session, "touch begun; sleep 600")
    wait_for_file(session, "begun")
    session.delete()
    assert "session has ended" in message_of(waiting.result(), "interrupted")
    wait_until(lambda: not processes_of(server, session), "its processes have gone")
    refusal(post_command(session, "true"), 410, "session_ended")


def test_losing_the_sandbox_ends_a_command_and_the_next_cell_is_told(server, session):
    session.ok("answer = 42")
    running = submit_command(session, LINGER)
    printed(session, running)
    [init] = processes_of(server, session, "warmcell-init")
    os.kill(init, signal.SIGKILL)
    reply = outcome(session, running)
    assert "sandbox failed" in message_of(reply, "crashed")
    assert (reply["stdout"], reply["exit_code"]) == ("begun\n", None)
    assert stdout_of(session, "echo again") == "again\n"
    assert session.ok("1")["kernel_state"] == "reset"


CONFINEMENT = """
import json, os, resource, socket
def outcome(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0
status = dict(line.split(':', 1) for line in open('/proc/self/status'))
print(json.dumps({
    'status': {name: value.strip() for name, value in status.items()
               if name.startswith(('Cap', 'Seccomp', 'NoNewPrivs', 'Uid', 'Gid', 'Groups'))},
    'namespaces': {name: os.readlink(f'/proc/self/ns/{name}')
                   for name in ('user', 'mnt', 'pid', 'net', 'ipc', 'uts', 'cgroup')},
    'cgroup': open('/proc/self/cgroup').read(),
    'limits': [resource.getrlimit(which) for which in
               (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)],
    'write': {path: outcome(lambda: open(path, 'w').close())
              for path in ('mine', '/tmp/mine', '/usr/mine', '/mine', '/proc/self/comm')},
    'init': outcome(os.readlink, '/proc/1/fd/0'),
    'socket': outcome(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 15),
}))
"""


def test_a_command_is_confined_as_a_cell_is(session):
    of_command = json.loads(stdout_of(session, ["python", "-c", CONFINEMENT]))
    for name, of_cell in json.loads(session.ok(CONFINEMENT)["stdout"]).items():
        assert of_command[name] == of_cell, name
    status = of_command["status"]
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert {int(value, 16) for name, value in status.items() if name.startswith("Cap")} == {0}
    assert (of_command["write"]["mine"], of_command["write"]["/tmp/mine"]) == (0, 0)
    assert all((of_command["write"]["/usr/mine"], of_command["init"], of_command["socket"]))


def test_a_command_inherits_no_descriptors_and_no_blocked_or_ignored_signals(shell):
    other = submit_command(shell, LINGER)
    assert stdout_of(shell, "ls /proc/$$/fd; true").split() == ["0", "1", "2"]
    masks = stdout_of(shell, ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).split()[1::2]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in masks] == [0, 0]
    cancel(shell, other)


def test_an_agent_can_fix_a_bug_with_pytest_and_git(session):
    session.upload("repo/sums.py", b"def add(a, b):\n    return a - b\n")
    session.upload("repo/test_sums.py", b"from sums import *\ndef test(): assert add(1, 2) == 3\n")
    author = "-c user.name=A -c user.email=a@example.com"
    stdout_of(session, f"git init -q && git add . && git {author} commit -qm First", cwd="repo")
    failed = command(session, "pytest -q", cwd="repo")
    assert failed["exit_code"] == 1
    assert "assert -1 == 3" in failed["stdout"]
    session.upload("repo/sums.py", b"def add(a, b):\n    return sum([a, b])\n")
    assert "1 passed" in stdout_of(session, "pytest -q", cwd="repo")
    diff = stdout_of(session, ["git", "diff"], cwd="repo")
    assert diff.endswith("-    return a - b\n+    return sum([a, b])\n")


@covers("max_commands")
def test_commands_at_once(new_server):
    server = new_server("--pool", 0, "--max-commands", 2, "--drain-s", 0).start()
    session = server.session()
    first, _ = submit_command(session, LINGER), submit_command(session, LINGER)
    assert "max_commands" in refusal(post_command(session, "true"), 429, "queue_full")
    session.ok("1")
    stdout_of(server.session(), "true")
    cancel(session, first)
    stdout_of(session, "true")


@pytest.mark.parametrize("env", [{}, {"OMP_NUM_THREADS": "5", "MKL_NUM_THREADS": "7"}])
def test_a_command_has_the_thread_pools_that_a_cell_has(server, env):
    session = server.session(env=env)
    show = "env | grep -E 'THREADS|CPU_COUNT' | sort"
    in_cell = session.ok(f"import os; os.system({show!r})")["stdout"]
    assert f"OPENBLAS_NUM_THREADS={env.get('OMP_NUM_THREADS', '')}" in in_cell
    assert command(session, show)["stdout"] == in_cell
