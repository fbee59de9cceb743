"""`sandbox.commands` and its handles."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import (
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    RateLimitException,
    Sandbox,
    SandboxException,
    TimeoutException,
)
from e2b.exceptions import SandboxNotRunningException

from tests.api.harness import ADMIN_KEY, PATIENCE, Server, finish, wait_until
from tests.compat.e2b_clients import options
from tests.compat.e2b_processes import failure_of, read_until


def out(sandbox, command, **settings):
    return sandbox.commands.run(command, **settings).stdout


def pids(sandbox):
    return [process.pid for process in sandbox.commands.list()]


def is_alive(sandbox, pid):
    return out(sandbox, f"kill -0 {pid} && echo yes; true") == "yes\n"


@pytest.fixture(autouse=True)
def no_leftovers(shared):
    yield
    for pid in pids(shared):
        shared.commands.kill(pid)


def test_a_command_gives_its_streams_apart(shared):
    printed, complained = [], []
    result = shared.commands.run(
        "echo one; echo two >&2; printf three",
        on_stdout=printed.append,
        on_stderr=complained.append,
    )
    assert (result.stdout, result.stderr) == ("one\nthree", "two\n")
    assert (result.exit_code, result.error) == (0, None)
    assert ("".join(printed), "".join(complained)) == ("one\nthree", "two\n")


@pytest.mark.parametrize(
    ("command", "code", "error"),
    [
        ("exit 3", 3, "exit status 3"),
        ("exit 137", 137, "exit status 137"),
        ("no-such-program", 127, "exit status 127"),
        ("kill -TERM $$", -1, "signal: terminated"),
        ("kill -SEGV $$", -1, "signal: segmentation fault"),
    ],
)
def test_a_failure_has_its_code_and_its_output(shared, command, code, error):
    failure = failure_of(shared.commands.run(f"echo before; {command}", background=True))
    assert (failure.exit_code, failure.error, failure.stdout) == (code, error, "before\n")


def test_the_shell_is_the_users_and_finds_the_sessions_python(shared):
    said = out(shared, "whoami; id -un; echo ~ $PWD $USER $LOGNAME; type -p python python3")
    assert said.split() == [
        *["user", "user", "/home/user", "/home/user", "user", "user"],
        *["/opt/warmcell/env/bin/python", "/opt/warmcell/env/bin/python3"],
    ]


def test_another_shell_can_be_chosen(shared):
    assert out(shared, "echo $0", shell=["/bin/sh", "-c"]) == "/bin/sh\n"
    assert out(shared, "print(6 * 7)", shell=["python", "-Sc"]) == "42\n"


def test_there_is_no_root(shared):
    assert out(shared, "whoami", user="user") == "user\n"
    with pytest.raises(SandboxException, match="there is no root"):
        shared.commands.run("whoami", user="root")
    with pytest.raises(CommandExitException, match="sudo is not supported"):
        shared.commands.run("sudo whoami")


def test_a_calls_variables_lie_over_the_sandboxes_for_that_call(new_sandbox):
    sandbox = new_sandbox(envs={"A": "sandbox", "B": "sandbox"})
    assert out(sandbox, 'echo "$A,$B"', envs={"B": "é $(id)\n"}) == "sandbox,é $(id)\n\n"
    assert out(sandbox, 'echo "$A,$B"') == "sandbox,sandbox\n"


def test_a_command_starts_in_the_folder_that_is_asked_for(shared):
    shared.commands.run("mkdir -p 'a 語' '~x'")
    places = {"/tmp": "/tmp", "~": "/home/user", "~x": "/home/user/~x"}
    places |= dict.fromkeys(["a 語", "~/a 語"], "/home/user/a 語")
    assert {cwd: out(shared, "pwd", cwd=cwd)[:-1] for cwd in places} == places


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cmd": "true", "cwd": "/missing"}, "/missing: No such file"),
        ({"cmd": "true", "cwd": "/etc/passwd"}, "Not a directory"),
        ({"cmd": "true\0"}, "NUL"),
        ({"cmd": "#" * 200_000}, "write it to a file"),
        ({"cmd": "true", "envs": {"A=B": ""}}, "A=B"),
    ],
)
def test_what_cannot_start_is_refused_with_the_cause(shared, settings, cause):
    with pytest.raises(InvalidArgumentException, match=cause):
        shared.commands.run(**settings)


def test_text_arrives_as_it_was_written(shared):
    assert out(shared, r"printf '10%%\r20%%\r\n\0\033[1m'") == "10%\r20%\r\n\0\033[1m"
    handle = shared.commands.run(
        r"printf 'a\350\252'; read; printf '\236'", background=True, stdin=True
    )
    assert read_until(handle, "a") == "a"
    handle.send_stdin("\n")
    assert handle.wait().stdout == "a語"


def test_output_is_not_cut_but_the_history_is(server, shared):
    assert out(shared, "seq 400000") == "".join(f"{n}\n" for n in range(1, 400_001))
    history = server.client.get(f"/v1/sessions/{shared.sandbox_id}/executions").json()
    entry = history["executions"][-1]
    assert (entry["command"], entry["status"], entry["truncated"]) == ("seq 400000", "ok", True)


def test_a_background_command_is_listed_until_it_is_killed(shared):
    command = "echo $$; exec sleep 600"
    handle = shared.commands.run(command, background=True, envs={"A": "b"}, cwd="/tmp")
    assert read_until(handle, "\n") == f"{handle.pid}\n"
    [info] = shared.commands.list()
    assert (info.pid, info.cmd, info.args) == (handle.pid, "/bin/bash", ["-l", "-c", command])
    assert (info.envs, info.cwd, info.tag) == ({"A": "b"}, "/tmp", None)

    assert shared.commands.kill(handle.pid)
    assert pids(shared) == []
    assert not handle.kill()
    failure = failure_of(handle)
    assert (failure.exit_code, failure.error) == (-1, "signal: killed")


def test_a_kill_takes_the_commands_children_too(shared):
    handle = shared.commands.run("sleep 600 & echo $!; wait", background=True)
    child = int(read_until(handle, "\n"))
    assert is_alive(shared, child)
    assert handle.kill()
    wait_until(lambda: not is_alive(shared, child), "the child has gone")


def test_only_a_sandboxes_own_commands_can_be_reached(shared, sandbox):
    handle = shared.commands.run("cat", background=True, stdin=True)
    assert pids(sandbox) == []
    for pid in (handle.pid, 1, 0):
        assert not sandbox.commands.kill(pid)
        with pytest.raises(NotFoundException, match=f"pid {pid} "):
            sandbox.commands.connect(pid)
        with pytest.raises(NotFoundException):
            sandbox.commands.send_stdin(pid, "x")
    assert handle.kill()


def test_a_command_outlives_its_client_and_can_be_joined_by_several(shared):
    first = shared.commands.run("echo old; cat; exit 4", background=True, stdin=True)
    read_until(first, "old\n")
    first.disconnect()
    joined = [shared.commands.connect(first.pid) for _ in range(2)]
    shared.commands.send_stdin(first.pid, "new")
    shared.commands.close_stdin(first.pid)
    assert [(each.stdout, each.exit_code) for each in map(failure_of, joined)] == [("new", 4)] * 2

    late = failure_of(shared.commands.connect(first.pid))
    assert (late.stdout, late.exit_code) == ("", 4)


def test_a_timeout_kills_even_a_command_that_was_left(shared):
    left = shared.commands.run("sleep 600", background=True, timeout=2 * PATIENCE)
    left.disconnect()
    with pytest.raises(TimeoutException):
        shared.commands.run("sleep 600", timeout=0.2)
    wait_until(lambda: pids(shared) == [], "both have ended")
    failure = failure_of(shared.commands.connect(left.pid))
    assert failure.exit_code == -1
    assert "timeout of" in failure.error


def test_the_timeout_of_a_connect_kills_nothing(shared):
    handle = shared.commands.run("cat", background=True, stdin=True, timeout=0)
    with pytest.raises(TimeoutException):
        shared.commands.connect(handle.pid, timeout=0.1).wait()
    handle.send_stdin("alive")
    handle.close_stdin()
    assert handle.wait().stdout == "alive"


def test_stdin_is_empty_unless_it_is_asked_for(shared):
    handle = shared.commands.run("cat; echo end; sleep 600", background=True)
    assert read_until(handle, "\n") == "end\n"
    with pytest.raises(SandboxException, match="stdin"):
        handle.send_stdin("x")
    handle.close_stdin()
    assert handle.kill()


def test_stdin_can_be_closed_twice(shared):
    handle = shared.commands.run("cat; echo end; sleep 600", background=True, stdin=True)
    handle.close_stdin()
    assert read_until(handle, "\n") == "end\n"
    handle.close_stdin()
    assert handle.kill()


def test_much_input_waits_for_a_slow_command(shared):
    data = random.Random(1).randbytes(6_000_000)
    handle = shared.commands.run("sleep 0.3; sha256sum", background=True, stdin=True)
    handle.send_stdin(data)
    pieces = [
        data[:3_000_000],
        b"",
        *(data[n : n + 9999] for n in range(3_000_000, 6_000_000, 9999)),
    ]
    shared.commands.stream_input(handle.pid, pieces)
    handle.close_stdin()
    assert handle.wait().stdout.split()[0] == hashlib.sha256(data * 2).hexdigest()


def test_input_that_will_never_be_read_is_an_error(shared):
    handle = shared.commands.run("head -c 1; sleep 600", background=True, stdin=True)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(handle.send_stdin, bytes(8_000_000))
        read_until(handle, "\0")
        assert not sending.done()
        handle.kill()
        with pytest.raises(SandboxException, match="ended before it read"):
            sending.result()


def test_streamed_input_is_passed_on_as_it_comes(shared):
    handle = shared.commands.run("cat", background=True, stdin=True)

    def conversation():
        for line in ("one\n", "語\n"):
            yield line
            read_until(handle, line)

    shared.commands.stream_input(handle.pid, conversation())
    handle.close_stdin()
    assert handle.wait().stdout == "one\n語\n"
    with pytest.raises(NotFoundException):
        shared.commands.stream_input(handle.pid, ["late"])


def test_a_background_server_is_there_for_later_commands_and_cells(shared):
    shared.commands.run("mkdir /tmp/site; printf served > /tmp/site/page")
    site = shared.commands.run(
        "python -m http.server -b 127.0.0.1 8000", background=True, cwd="/tmp/site"
    )
    read_until(site, "Serving")
    site.disconnect()
    fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:8000/page').read())"
    assert out(shared, fetch, shell=["python", "-c"]) == "b'served'\n"
    assert "".join(shared.run_code(fetch).logs.stdout) == "b'served'\n"
    assert site.kill()


def test_a_job_that_writes_elsewhere_is_left_running(shared):
    job = int(out(shared, "sleep 600 &> /dev/null & echo $!"))
    assert is_alive(shared, job)
    shared.commands.run(f"kill {job}")


def test_a_command_lasts_while_its_jobs_can_print(shared):
    assert out(shared, "echo late > >(sleep 0.1; cat)") == "late\n"
    handle = shared.commands.run("(exec >&-; sleep 0.1; echo late >&2) & exit 3", background=True)
    failure = failure_of(handle)
    assert (failure.stderr, failure.exit_code) == ("late\n", 3)


JOB_AFTER_EXIT = "(while kill -0 $$ 2>&-; do sleep 0.01; done; echo $BASHPID; exec sleep 600) &"


@pytest.mark.parametrize("way", ["kill", "cancel"])
def test_such_a_command_can_be_ended_with_its_jobs(server, shared, way):
    handle = shared.commands.run(JOB_AFTER_EXIT, background=True, timeout=0)
    job = int(read_until(handle, "\n"))
    assert pids(shared) == [handle.pid]
    if way == "kill":
        assert handle.kill()
        handle.wait()
    else:
        url = f"/v1/sessions/{shared.sandbox_id}/executions"
        execution = server.client.get(url).json()["executions"][-1]
        assert server.client.post(f"{url}/{execution['id']}/cancel").is_success
        assert "interrupted on request" in failure_of(handle).error
    wait_until(lambda: not is_alive(shared, job), "the job has gone")


def test_its_timeout_spares_the_jobs(shared):
    handle = shared.commands.run("sleep 600 & echo $!", background=True, timeout=2 * PATIENCE)
    job = int(read_until(handle, "\n"))
    wait_until(lambda: pids(shared) == [], "the command has ended")
    assert is_alive(shared, job)
    shared.commands.run(f"kill {job}")


def test_a_flood_that_nobody_reads_waits_and_can_be_killed(shared):
    shared.commands.run("touch /tmp/progress")
    flood = "while head -c 1M /dev/zero; do echo >> /tmp/progress; done"
    handle = shared.commands.run(flood, background=True, retain_output=False)
    seen = [0]

    def is_held_up():
        seen.append(int(out(shared, "sleep 0.2; wc -l < /tmp/progress")))
        return seen[-1] == seen[-2] > 0

    wait_until(is_held_up, "every buffer on its way is full")
    assert handle.kill()
    assert failure_of(shared.commands.connect(handle.pid)).error == "signal: killed"
    handle.disconnect()


def test_a_pipeline_ends_quietly_when_its_reader_has_had_enough(shared):
    result = shared.commands.run("yes | head -1; echo ${PIPESTATUS[0]}")
    assert (result.stdout, result.stderr) == ("y\n141\n", "")


@pytest.mark.parametrize("end", ["kill", "pause"])
def test_the_end_of_a_sandbox_ends_its_streams(sandbox, end):
    handle = sandbox.commands.run("sleep 600", background=True)
    getattr(sandbox, end)()
    with pytest.raises(SandboxNotRunningException):
        handle.wait()
    with pytest.raises(SandboxNotRunningException):
        sandbox.commands.run("true")
    with pytest.raises(SandboxNotRunningException):
        sandbox.commands.list()


def test_a_resumed_sandbox_has_none_of_its_earlier_commands(sandbox):
    handle = sandbox.commands.run("sleep 600", background=True)
    sandbox.pause()
    sandbox.connect()
    assert not handle.kill()
    assert "paused" in failure_of(sandbox.commands.connect(handle.pid)).error
    assert out(sandbox, "echo again") == "again\n"


def test_a_command_that_runs_out_of_memory_says_so(server, sandbox):
    limits = {"limits": {"memory_mb": 256}}
    assert server.client.patch(f"/v1/sessions/{sandbox.sandbox_id}", json=limits).is_success
    greedy = sandbox.commands.run("head -c 600M /dev/zero | tail", background=True)
    assert "ran out of memory" in failure_of(greedy).error


def test_a_stopping_server_waits_only_for_commands_that_somebody_awaits(tmp_path):
    own = Server(tmp_path, "--pool", 0, "--max-commands", 3, "--drain-s", 3600)
    try:
        sandbox = Sandbox.create(**options(own.start(), ADMIN_KEY))
        terminal = sandbox.pty.create(PtySize(rows=24, cols=80), timeout=0)
        left = sandbox.commands.run("sleep 3600", background=True, timeout=0)
        left.disconnect()
        awaited = sandbox.commands.run(
            f"while kill -0 {left.pid}; do sleep 0.05; done; echo finished", background=True
        )
        with pytest.raises(RateLimitException, match="max_commands"):
            sandbox.commands.run("true")

        assert own.stop() == 0
        assert awaited.wait().stdout == "finished\n"
        with pytest.raises(SandboxException, match="the server is stopping"):
            terminal.wait()
    finally:
        finish(own)


@pytest.mark.anyio
async def test_the_async_sdk_runs_commands(async_shared):
    commands = async_shared.commands
    printed = []
    result = await commands.run("echo $A; pwd >&2", envs={"A": "é"}, on_stdout=printed.append)
    assert (result.stdout, result.stderr, printed) == ("é\n", "/home/user\n", ["é\n"])
    with pytest.raises(TimeoutException):
        await commands.run("sleep 600", timeout=0.1)

    handle = await commands.run("cat; echo no >&2; exit 2", background=True, stdin=True)
    assert (handle.exit_code, handle.error) == (None, None)
    await handle.send_stdin("a")
    await commands.send_stdin(handle.pid, b"b")
    async with commands.stream_input(handle.pid) as stream:
        await stream.send("c")
        await stream.send(b"d")
    await handle.close_stdin()
    with pytest.raises(CommandExitException):
        await handle.wait()
    assert (handle.stdout, handle.stderr) == ("abcd", "no\n")
    assert (handle.exit_code, handle.error) == (2, "exit status 2")


@pytest.mark.anyio
async def test_the_async_sdk_leaves_joins_and_kills(async_shared):
    commands = async_shared.commands
    left, first, second = [await commands.run("cat", background=True, stdin=True) for _ in range(3)]
    await left.disconnect()
    assert await first.kill()
    assert await commands.kill(second.pid)
    listed = {process.pid for process in await commands.list()}
    assert listed & {left.pid, first.pid, second.pid} == {left.pid}

    joined = await commands.connect(left.pid)
    await joined.send_stdin("again")
    await commands.close_stdin(left.pid)
    assert (await joined.wait()).stdout == "again"
