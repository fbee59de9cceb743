"""`wcell mcp`, and the server that it starts."""

import json
import os
import re
import shlex
import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import anyio
import mcp
import pytest
from warmcell import Client, SessionEndedError

from tests.api.harness import (
    BINARY,
    LAUNCH_PREFIX,
    ROOT,
    Pid,
    Server,
    descendants_of,
    finish,
    read_proc,
    wait_until,
    wait_until_gone,
)

from .support import gate, statuses, wait_for_file
from .wcell import COMMAND, Wcell

META = "io.modelcontextprotocol/"
STATELESS = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
BRIDGE = ["mcp", "--listen", "127.0.0.1:0"]
BLOCK = f"open('began', 'w').close()\n{gate('never')}"


class Bridge:
    def __init__(self, process):
        self.process = process
        self.meta = STATELESS

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, id=None, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params | {"_meta": self.meta}}
        self.write(json.dumps(message | ({} if id is None else {"id": id})).encode())

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def shake_hands(self):
        self.meta = {}
        self.send("initialize", 0, protocolVersion="2025-11-25", capabilities={})
        self.send("notifications/initialized")
        assert self.receive()["result"]["protocolVersion"] == "2025-11-25"

    def begin(self, id, code):
        self.send("tools/call", id, name="run_python", arguments={"code": code})

    def python(self, code):
        self.begin("last", code)
        reply = self.receive()
        assert reply["id"] == "last"
        return reply["result"]["structuredContent"]


@contextmanager
def bridge_of(wcell, *words):
    with wcell.start(*BRIDGE, *words) as process:
        yield Bridge(process)


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client(wcell, client, mode, version):
    program = mcp.StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], *BRIDGE], env=wcell.env
    )

    async def converse(log):
        async with mcp.Client(mcp.stdio_client(program, log), mode=mode) as official:
            assert official.protocol_version == version
            assert len((await official.list_tools()).tools) == 6

            async def release(progress, total, message):
                """Only progress, and then a second call beside the first, lets the cell end."""
                if message == "a\u2028b":
                    group.start_soon(official.call_tool, "run_command", {"command": "touch go"})

            async with anyio.create_task_group() as group:
                code = f"x = 42; print('a\\u2028b')\n{gate('go')}"
                await official.call_tool("run_python", {"code": code}, progress_callback=release)
            result = await official.call_tool("run_python", {"code": "x"})
            assert result.content[0].text.startswith("42\n")
            assert statuses(client.attach(result.structured_content["session"]))[0] == "ok"

    with open("log", "w") as log:
        anyio.run(converse, log)
    assert Path("log").read_text() == ""


@pytest.mark.parametrize("has_handshake", [False, True])
def test_a_cancellation_or_the_end_of_input_stops_a_call(wcell, session, has_handshake):
    with bridge_of(wcell, "--session", session.id) as bridge:
        if has_handshake:
            bridge.shake_hands()
        bridge.begin(1, BLOCK)
        wait_for_file(session, "began")
        bridge.begin("1", "6 * 7")
        bridge.send("notifications/cancelled", requestId=1)
        reply = bridge.receive()
        assert (reply["id"], reply["result"]["isError"]) == ("1", False)

        session.remove("began")
        bridge.begin(2, BLOCK)
        wait_for_file(session, "began")
        assert bridge.process.communicate() == (b"", b"") and bridge.process.returncode == 0
    expected = ["interrupted", "ok", "interrupted"]
    wait_until(lambda: statuses(session) == expected, "the named session has stopped its cell")


def test_each_bridge_has_a_session_that_ends_with_it(wcell, client):
    with bridge_of(wcell) as one, bridge_of(wcell) as other:
        sessions = {one.python("x = 1")["session"], other.python("x = 2")["session"]}
        assert one.python("x")["text"].startswith("1\n")
        one.process.stdin.close()
        other.process.terminate()
        assert (one.process.wait(), other.process.wait()) == (0, -signal.SIGTERM)
    for each in sessions:
        with pytest.raises(SessionEndedError):
            client.attach(each)


def test_bad_messages_get_errors_and_the_bridge_goes_on(wcell):
    with bridge_of(wcell) as bridge:
        for line in (b"", b'{"jsonrpc": "2.0", "id": 1, "result": {}}', b"\xff{", b"[]"):
            bridge.write(line)
        bridge.send("no\nsuch", 1)
        bridge.send("tools/call", 2, name="é\r\nX: y")
        bridge.send("tools/list", 3, cursor=json.loads("[" * 100 + "]" * 100))
        replies = [bridge.receive() for _ in range(5)]
        assert [each["id"] for each in replies] == [None, None, 1, 2, 3]
        assert [each["error"]["code"] for each in replies[:4]] == [-32700, -32600, -32601, -32602]
        assert bridge.python("6 * 7")["text"].startswith("42\n")


def test_a_refused_key_is_explained_and_a_configured_server_is_never_started(server):
    wcell = Wcell("state", WARMCELL_URL=server.url, WARMCELL_TOKEN="wrong")
    with bridge_of(wcell) as bridge:
        bridge.send("server/discover", 7)
        reply = bridge.receive()
    assert reply["id"] == 7 and "answered 401" in reply["error"]["message"]
    assert not Path("state.log").exists()


def started_in(log):
    return list(map(int, re.findall(r"wcell started process (\d+)", log.read_text())))


@pytest.fixture
def own_state(tmp_path):
    """A state folder. Whatever was started for it is stopped afterwards."""
    unstarted = Server(tmp_path)
    log = tmp_path / "state.log"
    yield unstarted.state
    pids = started_in(log) if log.exists() else []
    pids = [pid for pid in pids if str(tmp_path) in read_proc(pid, "cmdline")]
    left = [each for pid in pids for each in (Pid(pid), *descendants_of(pid))]
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    wait_until_gone(left, 60)
    finish(unstarted)


def test_two_bridges_at_once_start_one_server_which_outlives_them(own_state, monkeypatch):
    wcell = Wcell(own_state, WARMCELL_COMMAND=shlex.join([*LAUNCH_PREFIX, str(BINARY), "--pool=0"]))
    own_state.mkdir(0o700)
    (own_state / "url").write_text("left by a server that was killed")
    with ExitStack() as stack:
        bridges = [stack.enter_context(bridge_of(wcell)) for _ in range(2)]
        for bridge in bridges:
            assert bridge.python("6 * 7")["text"].startswith("42\n")
        ends = [bridge.process.communicate() for bridge in bridges]
    assert [out for out, _ in ends] == [b"", b""]
    assert sum(b"starting a server" in err for _, err in ends) == 1

    (pid,) = started_in(Path("state.log"))
    assert os.getsid(pid) == pid
    monkeypatch.setenv("WARMCELL_STATE_DIR", str(own_state))
    with Client() as client:
        assert f"ready at {client.url}" in Path("state.log").read_text()
        assert list(client.sessions()) == []


def test_where_it_looks_for_a_server_to_start_and_what_it_says_if_that_fails(tmp_path):
    def plant(path):
        """A program that fails as a server would, saying which it is."""
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\necho "{path.name} cannot $*" >&2; exit 1\n')
        path.chmod(0o755)

    def complaint(packages):
        path = str(tmp_path / "bin")
        wcell = Wcell(tmp_path / "state", WARMCELL_COMMAND="", PATH=path, PYTHONPATH=str(packages))
        out, err = wcell(*BRIDGE, status=125)
        assert out == "" and "Start one with ./run" in err and "Traceback" not in err
        return err

    checkout, installed = tmp_path / "check out", tmp_path / "installed"
    for packages in (checkout / "sdk/src", installed):
        shutil.copytree(ROOT / "sdk/src/warmcell", packages / "warmcell")
    plant(checkout / "run")
    assert "no `warmcell` on PATH" in complaint(installed)
    flags = f"serve --state-dir {tmp_path}/state --listen 127.0.0.1:0"
    assert f"did not start: run cannot {flags} (from" in complaint(checkout / "sdk/src")

    notes = installed / "warmcell-0.dist-info"
    notes.mkdir()
    (notes / "direct_url.json").write_text(json.dumps({"url": (checkout / "sdk").as_uri()}))
    assert "run cannot serve" in complaint(installed)
    plant(tmp_path / "bin/warmcell")
    assert "warmcell cannot serve" in complaint(installed)
