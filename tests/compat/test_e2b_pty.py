"""`sandbox.pty`."""

import asyncio

import pytest
from e2b import CommandExitException, InvalidArgumentException, PtySize, TimeoutException

from tests.api.harness import PATIENCE, wait_until
from tests.compat.e2b_processes import failure_of, read_until

SIZE = PtySize(rows=24, cols=100)
PROMPT = "user@warmcell:~$ "


@pytest.fixture
def terminal(shared):
    handle = shared.pty.create(SIZE)
    read_until(handle, PROMPT)
    yield handle
    handle.kill()


def ask(sandbox, terminal, line):
    """What a line prints, and its echo."""
    sandbox.pty.send_stdin(terminal.pid, f"{line}\n".encode())
    return read_until(terminal, PROMPT)


def test_a_terminal_has_its_variables_and_its_folder_and_gives_its_exit_code(shared):
    handle = shared.pty.create(SIZE, cwd="/tmp", envs={"A": "語"})
    shared.pty.send_stdin(handle.pid, b"echo $A $TERM $PWD $(type -p python) >&2; exit 7\n")
    shown = []
    with pytest.raises(CommandExitException) as caught:
        handle.wait(on_pty=shown.append)
    assert caught.value.exit_code == 7
    text = b"".join(shown).decode()
    assert "語 xterm-256color /tmp /opt/warmcell/env/bin/python\r\n" in text
    assert "bash:" not in text
    assert shared.commands.run("ls -A").stdout == ""


def test_dev_tty_is_a_commands_own_terminal_or_none(shared, terminal):
    assert "42\r\n" in ask(shared, terminal, "echo $((6 * 7)) > /dev/tty")
    with pytest.raises(CommandExitException, match="No such device or address"):
        shared.commands.run("echo > /dev/tty")


def test_a_terminal_can_be_resized(shared, terminal):
    assert "24 100\r\n" in ask(shared, terminal, "stty size")
    shared.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    shared.pty.send_stdin(terminal.pid, b"stty size\n")
    assert "24 100" not in read_until(terminal, "50 132\r\n")


def test_control_keys_reach_the_foreground_job_and_not_the_shell(shared, terminal):
    shared.pty.send_stdin(terminal.pid, b"sh -c 'echo $((6 * 7)); exec sleep 600'\n")
    read_until(terminal, "42\r\n")
    shared.pty.send_stdin(terminal.pid, b"\x03")
    read_until(terminal, PROMPT)
    assert "130\r\n" in ask(shared, terminal, "echo $?")
    shared.pty.send_stdin(terminal.pid, b"true\nexit\n")
    assert terminal.wait().exit_code == 0


def test_a_terminal_can_be_left_and_joined(shared, terminal):
    ask(shared, terminal, "kept=$((6 * 7))")
    terminal.disconnect()
    assert [(info.pid, info.args) for info in shared.commands.list()] == [
        (terminal.pid, ["-i", "-l"])
    ]
    joined = shared.pty.connect(terminal.pid)
    shared.pty.stream_input(terminal.pid, [b"ex", "it $kept", b"\n"])
    assert failure_of(joined).exit_code == 42


def test_killing_a_terminal_ends_its_foreground_job(shared, terminal):
    shared.pty.send_stdin(terminal.pid, b"sh -c 'echo $$ > /tmp/job; echo $((6 * 7)); sleep 600'\n")
    read_until(terminal, "42\r\n")
    probe = "kill -0 $(cat /tmp/job) && echo alive; true"
    assert shared.commands.run(probe).stdout == "alive\n"
    assert shared.pty.kill(terminal.pid)
    assert not shared.pty.kill(terminal.pid)
    assert failure_of(terminal).exit_code == -1
    wait_until(lambda: shared.commands.run(probe).stdout == "", "the job has gone")


def test_a_terminal_times_out(shared):
    with pytest.raises(TimeoutException):
        shared.pty.create(SIZE, timeout=0.2).wait()
    wait_until(lambda: shared.commands.list() == [], "the shell has gone")


def test_all_that_a_terminal_shows_before_its_end_arrives(shared, terminal):
    shared.pty.send_stdin(terminal.pid, b"exec seq 100000\n")
    shown = []
    terminal.wait(on_pty=shown.append)
    assert b"".join(shown).endswith(b"".join(b"%d\r\n" % n for n in range(1, 100_001)))


def test_a_long_paste_arrives_whole(shared, terminal):
    shared.pty.send_stdin(terminal.pid, b"stty -echo; echo $((6 * 7)); exec wc -c\n")
    read_until(terminal, "42\r\n")
    shared.pty.send_stdin(terminal.pid, b"123456789\n" * 50_000 + b"\x04")
    assert read_until(terminal, "\n") == "500000\r\n"


def test_input_of_the_wrong_kind_is_refused(shared, terminal):
    plain = shared.commands.run("cat", background=True, stdin=True)
    with pytest.raises(InvalidArgumentException, match="has a terminal"):
        shared.commands.send_stdin(terminal.pid, "x")
    with pytest.raises(InvalidArgumentException, match="has no terminal"):
        shared.pty.send_stdin(plain.pid, b"x")
    plain.kill()


@pytest.mark.anyio
async def test_the_async_sdk_drives_a_terminal(async_shared):
    pty = async_shared.pty
    first, second = asyncio.Queue(), []
    handle = await pty.create(SIZE, on_data=first.put_nowait)
    await asyncio.wait_for(first.get(), 30 * PATIENCE)
    await handle.disconnect()

    joined = await pty.connect(handle.pid, on_data=second.append)
    await pty.resize(handle.pid, PtySize(rows=30, cols=90))
    await pty.send_stdin(handle.pid, b"stty size; ")
    stream = pty.stream_input(handle.pid)
    await stream.send(b"exit\n")
    await stream.close()
    assert (await joined.wait()).exit_code == 0
    assert b"30 90\r\n" in b"".join(second)

    doomed = await pty.create(SIZE, on_data=second.append)
    assert await pty.kill(doomed.pid)
    with pytest.raises(CommandExitException):
        await doomed.wait()
