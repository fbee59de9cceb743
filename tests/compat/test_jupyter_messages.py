"""What each request on a kernel's channel is answered with."""

import base64
import json
import platform
import struct
from datetime import datetime

import pytest

from tests.api.harness import wait_until
from tests.compat.jupyter_clients import WAIT_FOR, request

pytest_plugins = ["tests.compat.jupyter_fixtures"]


def test_a_cell_is_answered_in_jupyters_order(channel):
    code = "import sys; print('søk'); print('注意', file=sys.stderr); 6 * 7"
    answer = channel.run(code)
    assert answer[0]["content"] == {"execution_state": "busy"}
    assert answer.kinds() == ["execute_input", "stream", "execute_result", "execute_reply"]
    assert (answer.text(), answer.text("stderr")) == ("søk\n", "注意\n")

    count = answer.one("execute_input")["execution_count"]
    assert answer.one("execute_input")["code"] == code
    assert answer.one("execute_result") == {
        "execution_count": count,
        "data": {"text/plain": "42"},
        "metadata": {},
    }
    assert answer.reply == {
        "status": "ok",
        "execution_count": count,
        "payload": [],
        "user_expressions": {},
    }
    assert channel.run(f"Out[{count}]").reply["execution_count"] == count + 1


def test_every_message_has_a_whole_envelope(channel):
    sent = request("execute_request", code="print(1)")
    sent["header"] |= {"username": 'a "b"\n', "date": "", "subshell_id": None}
    channel.socket.send(json.dumps(sent))
    answer = channel.answer(sent["header"]["msg_id"])
    for message in answer:
        header = message["header"]
        assert message["parent_header"] == sent["header"]
        assert (message["msg_id"], message["msg_type"]) == (header["msg_id"], header["msg_type"])
        assert header["version"] == "5.3" and header["session"] and header["username"]
        assert datetime.fromisoformat(header["date"]).tzinfo
        assert (message["metadata"], message["buffers"]) == ({}, [])
        assert message["channel"] == ("shell" if header["msg_type"] == "execute_reply" else "iopub")
    assert len({message["msg_id"] for message in answer}) == len(answer)


def test_a_message_needs_little_and_may_be_binary_or_in_fragments(channel):
    def least(name):
        header = {"msg_id": name, "msg_type": "execute_request"}
        return json.dumps({"header": header, "content": {"code": f"'{name}'"}, "buffers": {}})

    channel.socket.send(iter(least("pieces")))
    text = least("binary").encode()
    channel.socket.send(struct.pack("!III", 2, 12, 12 + len(text)) + text + b"\xff a buffer")
    assert channel.answer("pieces").result == "'pieces'"
    assert channel.answer("binary").result == "'binary'"


def test_displays_their_updates_and_clearing(channel):
    answer = channel.run(
        "from IPython.display import HTML, clear_output\n"
        "shown = display(HTML('<b>1</b>'), display_id='d', metadata={'k': 1})\n"
        "shown.update(HTML('2')); clear_output(wait=True); display([1]); clear_output()"
    )
    assert answer.kinds()[1:-1] == [
        "display_data",
        "update_display_data",
        "clear_output",
        "display_data",
        "clear_output",
    ]
    first, second = answer.all("display_data")
    assert first["data"]["text/html"] == "<b>1</b>"
    assert (first["transient"], first["metadata"]) == ({"display_id": "d"}, {"k": 1})
    assert second == {"data": {"text/plain": "[1]"}, "metadata": {}, "transient": {}}
    assert answer.all("clear_output") == [{"wait": True}, {"wait": False}]

    later = channel.run("shown.update(3)").one("update_display_data")
    assert (later["transient"], later["data"]) == ({"display_id": "d"}, {"text/plain": "3"})


def test_a_chart_is_a_png(channel):
    answer = channel.run("%matplotlib inline\nimport matplotlib.pyplot as plt; plt.plot([1, 2]);")
    assert base64.b64decode(answer.one("display_data")["data"]["image/png"])[:4] == b"\x89PNG"


def test_an_error_is_an_output_and_the_reply(channel):
    answer = channel.run("print('before'); {}['nøkkel']")
    assert answer.kinds() == ["execute_input", "stream", "error", "execute_reply"]
    error = answer.one("error")
    assert (error["ename"], error["evalue"]) == ("KeyError", "'nøkkel'")
    assert error["traceback"][-1] == "KeyError: 'nøkkel'"
    assert answer.reply["status"] == "error" and error.items() <= answer.reply.items()


def test_nothing_is_cut(channel):
    lines = channel.run("for i in range(300): print(f'{i:é>9999}')").text()
    assert lines == "".join(f"{i:é>9999}\n" for i in range(300))
    assert channel.run("'ab' * 1_500_000").result == repr("ab" * 1_500_000)

    final = channel.run("class Final(BaseException): pass\nraise Final('xy' * 700_000)")
    assert (final.reply["ename"], final.reply["evalue"]) == ("Final", "xy" * 700_000)


def test_a_large_request_keeps_its_place(channel):
    code = f"order = ['large']  # {'é' * 300_000}"
    large = channel.start(code)
    small = channel.start("order + ['small']")
    assert channel.answer(large).one("execute_input")["code"] == code
    assert channel.answer(small).result == "['large', 'small']"


def test_a_silent_cell_shows_neither_its_code_nor_its_value(channel):
    answer = channel.run("quiet = 5; print('printed'); quiet", silent=True)
    assert answer.kinds() == ["stream", "execute_reply"]
    asked = channel.run("", silent=True, user_expressions={"q": "quiet"})
    assert asked.reply["execution_count"] == answer.reply["execution_count"]
    assert asked.reply["user_expressions"]["q"]["data"] == {"text/plain": "5"}


def test_user_expressions_are_evaluated_after_the_cell_and_do_no_harm(channel):
    expressions = {"good": "n + 1", "bad": "nope", "fatal": "__import__('os').abort()", "last": "n"}
    values = channel.run("n = 2", user_expressions=expressions).reply["user_expressions"]
    assert values["good"] == {"status": "ok", "data": {"text/plain": "3"}, "metadata": {}}
    assert (values["bad"]["status"], values["bad"]["ename"]) == ("error", "NameError")
    assert "crashed" in values["fatal"]["evalue"]
    assert values["last"]["data"] == {"text/plain": "2"}
    assert channel.run("1 / 0", user_expressions=expressions).reply["user_expressions"] == {}


@pytest.mark.parametrize("stops", [True, False])
def test_an_error_aborts_the_cells_behind_it_if_it_is_to_stop(channel, shared_kernel, stops):
    gate = f"fail-{stops}"
    failing = channel.start(f"ran = False\n{WAIT_FOR(gate)}1 / 0", stop_on_error=stops)
    behind = channel.start("ran = True")
    question = channel.send("is_complete_request", code="1")
    channel.ask("kernel_info_request")  # So all of those have arrived.
    shared_kernel.session.upload(gate, b"")

    assert channel.answer(failing).reply["ename"] == "ZeroDivisionError"
    assert channel.answer(behind).reply["status"] == ("aborted" if stops else "ok")
    assert channel.answer(question).reply["status"] == "complete"
    assert channel.run("ran").result == str(not stops)


def test_an_error_also_aborts_a_cell_that_is_close_behind(channel, shared_kernel):
    def is_aborted():
        """It is not if this test is held up at the wrong moment."""
        failing = channel.start("1 / 0")
        channel.until_kind(failing, "execute_input")
        while shared_kernel.model()["execution_state"] == "busy":
            pass
        return channel.run("").reply["status"] == "aborted"

    wait_until(is_aborted, "a cell that came after the failure is aborted")


def test_a_cell_that_is_sent_after_hearing_of_an_error_runs(channel):
    channel.until_kind(channel.start("1 / 0"), "error")
    assert channel.run("'next'").result == "'next'"


def test_more_cells_may_wait_than_in_the_native_queue_but_not_without_end(kernel):
    channel = kernel.connect()
    channel.start(WAIT_FOR("go"))
    waiting = [channel.start("") for _ in range(999)]
    refused = channel.run("")
    assert refused.reply["ename"] == "RequestRefused"
    assert "1000 requests waiting" in refused.one("error")["evalue"]
    kernel.client.post(f"{kernel.path}/interrupt")
    assert channel.answer(waiting[-1]).reply == {"status": "aborted"}


def test_input_and_getpass(channel):
    code = "from getpass import getpass\nprint('hi'); input('Navn? '), getpass('Key: ')"
    cell = channel.start(code, allow_stdin=True)
    prompt = channel.until(cell, lambda message: message["channel"] == "stdin")
    assert prompt["msg_type"] == "input_request"
    assert prompt["content"] == {"prompt": "Navn? ", "password": False}
    channel.send("input_reply", "stdin", value="Åse")
    second = channel.until(cell, lambda message: message["content"].get("password"))
    assert second["content"]["prompt"] == "Key: "
    channel.send("input_reply", "stdin", value="")
    assert channel.answer(cell).result == "('Åse', '')"
    assert channel.answer(cell).text() == "hi\n"  # A front end does its own echoing.


def test_input_ends_if_it_is_not_allowed_or_the_client_says_so(channel):
    refused = channel.run("input()", allow_stdin=False)
    assert refused.reply["ename"] == "EOFError" and not refused.all("input_request")

    channel.send("input_reply", "stdin", value="for nobody")
    cell = channel.start("input()", allow_stdin=True)
    channel.until_kind(cell, "input_request")
    channel.send("input_reply", "stdin", value="\x04")
    assert channel.answer(cell).reply["ename"] == "EOFError"


def test_kernel_info_comes_while_a_cell_runs_and_leaves_the_kernel_busy(channel, shared_kernel):
    cell = channel.start(WAIT_FOR("informed"))
    channel.until_kind(cell, "execute_input")
    for name in "shell", "control":
        answer = channel.ask("kernel_info_request", name)
        assert [message["channel"] for message in answer] == ["iopub", name, "iopub"]
        assert channel.receive()["content"] == {"execution_state": "busy"}
    assert answer.reply["protocol_version"] == "5.3"
    assert answer.reply["language_info"]["version"] == platform.python_version()
    shared_kernel.session.upload("informed", b"")
    assert channel.answer(cell).reply["status"] == "ok"


def test_completion_inspection_and_completeness(channel):
    channel.run("def größe(meter): 'How tall.'")
    code = "'😀', grö + 1"
    found = channel.ask("complete_request", code=code, cursor_pos=8).reply
    assert (found["matches"], found["cursor_start"], found["cursor_end"]) == (["größe"], 5, 8)
    assert found["metadata"]["_jupyter_types_experimental"][0]["type"] == "function"

    def inspect(code, detail):
        return channel.ask("inspect_request", code=code, detail_level=detail).reply

    assert "How tall." in inspect("größe", 0)["data"]["text/plain"]
    assert "def größe" not in inspect("größe", 0)["data"]["text/plain"]
    assert "def größe" in inspect("größe", 1)["data"]["text/plain"]
    assert inspect("nope", 0) == {"status": "ok", "found": False, "data": {}, "metadata": {}}

    assert [
        channel.ask("is_complete_request", code=code).reply for code in ("if 1:", "1 +* )")
    ] == [
        {"status": "incomplete", "indent": "    "},
        {"status": "invalid"},
    ]


def test_history_and_comms_are_empty(channel):
    assert channel.ask("history_request", n=5).reply == {"status": "ok", "history": []}
    assert channel.ask("comm_info_request").reply == {"status": "ok", "comms": {}}
    opened = channel.ask("comm_open", comm_id="c", target_name="jupyter.widget", data={})
    assert opened.one("comm_close") == {"comm_id": "c", "data": {}}
    assert channel.ask("comm_msg", comm_id="c", data={}).kinds() == []


@pytest.mark.parametrize(
    ("kind", "content", "name", "cause"),
    [
        ("debug_request", {}, "NotImplementedError", "debug_request"),
        ('"\n_request', {}, "NotImplementedError", '"\n_request'),
        ("execute_request", {}, "InvalidRequest", "`content.code` is missing"),
        ("execute_request", {"code": 5}, "InvalidRequest", "`content.code` must be a string"),
        ("execute_request", {"code": "1", "silent": "no"}, "InvalidRequest", "`content.silent`"),
        ("execute_request", {"code": "", "user_expressions": {"a": 1}}, "InvalidRequest", "ns.a`"),
        ("complete_request", {"code": "a", "cursor_pos": -1}, "InvalidRequest", "cursor_pos"),
        ("inspect_request", {"code": "a" * 300_000}, "RequestRefused", "`content.code` is over"),
        ("shutdown_request", {"restart": 1}, "InvalidRequest", "`content.restart`"),
    ],
)
def test_a_request_that_cannot_be_served_gets_an_error_reply(channel, kind, content, name, cause):
    answer = channel.ask(kind, **content)
    reply = answer.one(kind.replace("request", "reply"))
    assert (reply["status"], reply["ename"]) == ("error", name)
    assert cause in reply["evalue"]
    assert channel.run("'still here'").result == "'still here'"


@pytest.mark.parametrize(
    ("code", "name", "cause"),
    [
        ("import ctypes; ctypes.string_at(0)", "KernelCrashed", "signal 11"),
        ("hoard = [b'x' * 2**20 for _ in range(400)]", "MemoryError", "limits.memory_mb"),
    ],
)
def test_a_death_is_an_error_that_says_what_survived(kernel, code, name, cause):
    patch = {"limits": {"memory_mb": 128}}
    assert kernel.client.patch(kernel.session.path, json=patch).status_code == 200
    channel = kernel.connect()
    channel.run("import socket; kept = 1; wire = socket.socket()")
    answer = channel.run(f"kept = 2\n{code}")
    error = answer.one("error")
    assert error["ename"] == name
    assert cause in error["traceback"][-1] and "rolled back" in error["traceback"][-1]
    assert "wire" in answer.text("stderr")
    assert channel.run("kept").result == "1"
