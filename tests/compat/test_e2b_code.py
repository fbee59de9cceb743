"""run_code: streams, errors, the environment, and how a cell is stopped."""

import hashlib
import json
import os
import signal
import time

import pytest
from e2b import SandboxException, TimeoutException

from tests.api.containment import the_process
from tests.api.harness import read_proc, wait_until
from tests.api.rollback import the_twin
from tests.api.running_cells import has_file, until_file, wait_for_file
from tests.compat.e2b_cells import events, native, ok, printed, start


def test_cells_share_variables_and_are_counted(server, sandbox):
    assert ok(sandbox, "x = 20").execution_count == 1
    execution = ok(sandbox, "x + 22")
    assert (execution.text, execution.execution_count) == ("42", 2)
    history = server.client.get(f"{native(server, sandbox).path}/executions").json()
    assert {entry["code"] for entry in history["executions"]} == {"x = 20", "x + 22"}


def test_ipythons_ways_hold(shared):
    assert printed(shared, "!pwd") == "/home/user\n"
    assert ok(shared, "\n    if True:\n        n = 2\n    n * 3\n    ").text == "6"
    assert ok(shared, "import asyncio\nawait asyncio.sleep(0, 7)").text == "7"
    assert ok(shared, "").results == []
    assert shared.run_code("input()").error.name == "EOFError"


def test_callbacks_hear_output_in_order_while_the_cell_runs(server, shared):
    heard = []

    def on_stdout(message):
        heard.append(("out", message.line))
        assert abs(message.timestamp / 1e9 - time.time()) < 600
        native(server, shared).upload("heard", b"")

    execution = shared.run_code(
        f"import sys; sys.stdout.write('one')\n{until_file('heard')}"
        "sys.stderr.write('two'); display(3); 1 / 0",
        on_stdout=on_stdout,
        on_stderr=lambda message: heard.append(("err", message.line)),
        on_result=lambda result: heard.append(("result", result.text)),
        on_error=lambda error: heard.append(("error", error.name)),
    )
    assert heard == [
        ("out", "one"),
        ("err", "two"),
        ("result", "3"),
        ("error", "ZeroDivisionError"),
    ]
    assert execution.error.value == "division by zero"
    assert "1 / 0" in execution.error.traceback
    assert "\x1b" not in execution.error.traceback


@pytest.mark.anyio
async def test_the_async_sdk_runs_cells(async_shared):
    heard = []

    async def on_stdout(message):
        heard.append(message.line)

    execution = await async_shared.run_code(
        "import os; print(os.environ['WHO']); [1]", on_stdout=on_stdout, envs={"WHO": "async"}
    )
    assert ("".join(heard), execution.results[0].json) == ("async\n", [1])
    with pytest.raises(TimeoutException):
        await async_shared.run_code("import time; time.sleep(3600)", timeout=0.3)
    assert (await async_shared.run_code("1 + 1")).text == "2"


def test_what_is_printed_at_one_go_is_one_entry(shared):
    code = "import time\nfor n in range(3): print(n); time.sleep(0.002)"
    wait_until(lambda: ok(shared, code).logs.stdout == ["0\n1\n2\n"], "no stall splits the output")


def test_any_text_comes_back_as_it_was(shared, traffic):
    text = 'é 漢 😀 \u2028\u2029\x85\x1c\x7f\0 "\\ 10%\r20%\r\n'
    assert printed(shared, f"print({text!r}, end='')") == text
    code = f"t = {text!r}; print(t); display({{t: t}}); raise ValueError(t)"
    execution = shared.run_code(code)
    assert (execution.results[0].json, execution.error.value) == ({text: text}, text)
    assert traffic.post("/execute", json={"code": code}).content.isascii()
    assert printed(shared, r"import os; os.write(1, b'a\xffb');") == "a\ufffdb"


def test_a_calls_environment_lasts_for_that_call(new_sandbox):
    sandbox = new_sandbox(envs={"KEPT": "sandbox's"})
    code = "import os; print(os.getenv('KEPT'), os.getenv('ONCE'))"
    assert printed(sandbox, code, envs={"KEPT": "it's", "ONCE": "a\nb"}) == "it's a\nb\n"
    assert printed(sandbox, code) == "sandbox's None\n"


def test_long_results_and_errors_are_whole(shared):
    assert ok(shared, "'ab' * 2_500_000").text == "ab" * 2_500_000
    assert shared.run_code("raise ValueError('ab' * 1_000_000)").error.value == "ab" * 1_000_000


def test_a_slow_reader_holds_the_cell_back_and_misses_nothing(server, shared, traffic):
    session = native(server, shared)
    code = """
for n in range(400):
    print(f"{n:09} " * 10_000)
    if n == 10: open("flowing", "w").close()
open("flooded", "w").close()
"""
    expected, found = hashlib.sha256(), hashlib.sha256()
    for n in range(400):
        expected.update(f"{n:09} ".encode() * 10_000 + b"\n")

    with traffic.stream("POST", "/execute", json={"code": code}) as response:
        wait_for_file(session, "flowing")
        time.sleep(0.5)  # Being slow is the point.
        assert not has_file(session, "flooded")
        for event in events(response):
            assert event["type"] not in ("error", "stderr"), event
            found.update(event.get("text", "").encode())
    assert found.digest() == expected.digest()
    assert has_file(session, "flooded")


def test_a_queued_cell_gets_headers_and_keepalives(server, shared, traffic):
    first = start(server, shared, until_file("go-on"))
    with traffic.stream("POST", "/execute", json={"code": "1"}) as response:
        stream = events(response)
        while_queued = next(stream)
        native(server, shared).upload("go-on", b"")
        rest = [event["type"] for event in stream if event["type"] != "keepalive"]
    assert while_queued == {"type": "keepalive"}
    assert rest == ["number_of_executions", "result", "end_of_execution"]
    assert first.result().error is None


def test_a_client_that_gives_up_frees_the_kernel(server, shared, traffic):
    code = "import time; before = 1; print('ready'); time.sleep(3600)"
    with traffic.stream("POST", "/execute", json={"code": code}) as response:
        stream = events(response)
        next(event for event in stream if event["type"] == "stdout")
        with pytest.raises(TimeoutException):
            shared.run_code("queued = 1", timeout=0.3)
        history = f"{native(server, shared).path}/executions"
        wait_until(lambda: '"queued"' not in server.client.get(history).text, "it is cancelled")
    assert ok(shared, "before, 'queued' in globals()").text == "(1, False)"


def test_a_crash_and_a_lack_of_memory_say_what_happened(server, sandbox):
    session = native(server, sandbox)
    assert server.client.patch(session.path, json={"limits": {"memory_mb": 200}}).status_code == 200
    ok(sandbox, "import os, socket; kept = 1; link = socket.socketpair()")

    crash = sandbox.run_code("kept = 2; os.abort()")
    assert crash.error.name == "KernelCrashed"
    assert "rolled back" in crash.error.value
    assert '"link"' in "".join(crash.logs.stderr)

    error = sandbox.run_code("kept = 3; hoard = b'x' * (600 << 20)").error
    assert error.name == "MemoryError"
    assert "200 MiB" in error.value
    assert ok(sandbox, "kept").text == "1"


def test_a_rollback_between_cells_is_told(server, sandbox):
    session = native(server, sandbox)
    assert ok(sandbox, "x = 1").logs.stderr == []
    assert the_twin(server, session)
    kernel = the_process(server, session, "python")
    os.kill(kernel, signal.SIGKILL)
    wait_until(lambda: not read_proc(kernel, "stat"), "its end has been noticed")
    assert "rolled back" in "".join(ok(sandbox, "x").logs.stderr)


def test_killing_the_sandbox_is_not_a_cells_success(server, sandbox):
    running = start(server, sandbox, "time.sleep(3600)")
    sandbox.kill()
    with pytest.raises(TimeoutException, match="sandbox was killed"):
        running.result()
    with pytest.raises(TimeoutException, match="was not found"):
        sandbox.run_code("1")


def test_other_languages_are_refused_by_name(shared):
    with pytest.raises(SandboxException, match=r"501.*does not support the language.*javascript"):
        shared.run_code("1", language="javascript")
    assert ok(shared, "1", language="Python").text == "1"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "`code`"),
        ({"code": 1}, "`code`"),
        ({"code": "1", "env_vars": ["A"]}, "`env_vars`"),
        ({"code": "1", "env_vars": {"A": 1}}, "A"),
        ({"code": "1", "language": "bash", "context_id": "main"}, "not both"),
    ],
)
def test_a_bad_request_names_its_fault(traffic, body, named):
    response = traffic.post("/execute", content=json.dumps(body))
    assert response.status_code == 400
    assert named in response.json()["message"]


def test_cells_and_contexts_need_the_token(traffic):
    wrong = {"X-Access-Token": "0" * 64}
    assert traffic.post("/execute", json={"code": "1"}, headers=wrong).status_code == 401
    assert traffic.get("/contexts", headers=wrong).status_code == 401
    assert traffic.post("/execute", json={"code": "1"}).status_code == 200
    assert traffic.get("/contexts").status_code == 200
