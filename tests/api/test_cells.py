"""Running cells: the reply, rich outputs, the queue and the environment."""

import base64
import json
import struct

import nbformat
import pytest

from .containment import FIRST_PROCESS
from .harness import error_of, wait_until
from .raw_http import Connection, cell_request
from .running_cells import start_cell, until_file

JSON = {"Content-Type": "application/json"}


def assert_valid_outputs(reply):
    cell = {"cell_type": "code", "id": "a", "metadata": {}, "source": "", "execution_count": 1}
    cells = [cell | {"outputs": reply["outputs"]}]
    nbformat.validate({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells})


def test_the_whole_reply_of_a_cell_that_worked(session):
    first = session.ok("import sys, time\nx = 6")
    reply = session.ok("print('out')\nprint('err', file=sys.stderr)\ntime.sleep(0.05)\nx * 7")
    assert_valid_outputs(reply)
    assert (first["result"], first["outputs"], first["execution_count"]) == (None, [], 1)
    assert reply.pop("id") != first["id"]
    assert reply.pop("duration_ms") >= 50
    assert session.description["created_at"] <= first["created_at"] <= reply.pop("created_at")
    assert reply == {
        "session_id": session.id,
        "kind": "cell",
        "status": "ok",
        "execution_count": 2,
        "stdout": "out\n",
        "stderr": "err\n",
        "result": "42",
        "error": None,
        "truncated": False,
        "outputs": [
            {"output_type": "stream", "name": "stdout", "text": "out\n"},
            {"output_type": "stream", "name": "stderr", "text": "err\n"},
            {
                "output_type": "execute_result",
                "execution_count": 2,
                "data": {"text/plain": "42"},
                "metadata": {},
            },
        ],
        "artifacts": [],
        "artifacts_truncated": False,
        "kernel_state": "kept",
        "lost_variables": [],
        "network_denied": [],
        "tag": None,
        "kernel": "main",
        "language": "python",
        "prompt": None,
    }


def test_an_exception_gives_a_plain_traceback_and_keeps_what_came_before(session):
    session.ok("def divide(n):\n    return n / 0")
    reply = session.run("x = 1\nprint('before')\ndivide(x)\nprint('after')")
    assert_valid_outputs(reply)
    assert (reply["status"], reply["result"], reply["kernel_state"]) == ("error", None, "kept")
    assert (reply["stdout"], reply["stderr"]) == ("before\n", "")
    traceback = reply["error"].pop("traceback")
    assert reply["error"] == {"name": "ZeroDivisionError", "message": "division by zero"}
    assert "divide(x)" in traceback
    assert "return n / 0" in traceback
    for foreign in "\x1b", "warmcell", "IPython":
        assert foreign not in traceback
    assert reply["outputs"][-1] == {
        "output_type": "error",
        "ename": "ZeroDivisionError",
        "evalue": "division by zero",
        "traceback": traceback.splitlines(),
    }
    assert session.ok("x")["result"] == "1"


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("", None),
        (" \n# only a comment", None),
        ("None", None),
        ("1\n2", "2"),
        ("if True:\r\n    x = 3\r\nx\r\n", "3"),
        ("\ufeff4", "4"),
        ("tên = '表🙂'\ntên", "'表🙂'"),
    ],
    ids=ascii,
)
def test_the_result_is_the_last_expression(session, code, result):
    assert session.ok(code)["result"] == result


@pytest.mark.parametrize("code", ["'a\0b'", "'a\ud800b'", "'a\udc00b'"], ids=ascii)
def test_nul_and_lone_surrogates_in_code_are_refused_or_repaired(session, code):
    body = json.dumps({"code": code})
    response = session.client.post(f"{session.path}/execute", content=body, headers=JSON)
    if response.status_code == 200:
        assert response.json()["result"] == "'a\ufffdb'"
    else:
        message = error_of(response, 400)["message"]
        assert "NUL" in message or "surrogate" in message
    assert session.ok("1")["kernel_state"] == "kept"


def test_a_chart_is_a_png_of_the_size_asked_for(session):
    reply = session.ok(
        "import matplotlib.pyplot as plt\nplt.figure(figsize=(6, 2), dpi=100)\nplt.plot([1, 3]);"
    )
    assert_valid_outputs(reply)
    (chart,) = reply["outputs"]
    assert chart["output_type"] == "display_data"
    assert "Figure" in chart["data"]["text/plain"]
    png = base64.b64decode(chart["data"]["image/png"])
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    assert png.endswith(b"IEND\xaeB`\x82")
    assert struct.unpack(">II", png[16:24]) == pytest.approx((600, 200), rel=0.25)


def test_a_dataframe_is_html_and_text(session):
    reply = session.ok("import pandas as pd\npd.DataFrame({'city': ['Huế', '<b>'], 'n': [1, 2]})")
    assert_valid_outputs(reply)
    (table,) = reply["outputs"]
    assert reply["result"].split() == ["city", "n", "0", "Huế", "1", "1", "<b>", "2"]
    assert table["data"]["text/plain"] == reply["result"]
    assert "<td>Huế</td>" in table["data"]["text/html"]
    assert "<td>&lt;b&gt;</td>" in table["data"]["text/html"]


def test_displays_keep_their_types_and_metadata(session):
    reply = session.ok(
        "from IPython.display import HTML, JSON, Image\n"
        "display(JSON({'a': [1, None]}))\n"
        "display(HTML('<i>é</i>'), metadata={'isolated': True})\n"
        "display(Image(b'\\x89PNG\\xff', format='png'))"
    )
    assert_valid_outputs(reply)
    tree, page, image = reply["outputs"]
    assert tree["data"]["application/json"] == {"a": [1, None]}
    assert (page["data"]["text/html"], page["metadata"]) == ("<i>é</i>", {"isolated": True})
    assert base64.b64decode(image["data"]["image/png"]) == b"\x89PNG\xff"


@pytest.mark.parametrize(
    "bundle",
    [
        "{'application/json': {'n': float('nan')}}",
        "{'application/json': {'s': '\\ud800'}}",
        "{'text/html': ['a', 'b']}",
        "{'text/html': 5}",
        "{'text/plain': None}",
        "{'image/png': b'\\xff\\x00'}",
    ],
)
def test_an_odd_display_still_gives_strict_json_and_valid_outputs(session, bundle):
    response = session.post_cell(f"display({bundle}, raw=True)")
    reply = json.loads(response.content.decode(), parse_constant=pytest.fail)
    assert reply["status"] in ("ok", "error")
    assert json.dumps(reply, ensure_ascii=False).encode()
    assert_valid_outputs(reply)


def test_cells_run_in_arrival_order_past_a_failure_and_block_no_other_session(server, new_session):
    session, other = new_session(), new_session()
    first = start_cell(session, "order = []\nready()\n" + until_file("go"))
    connections = []
    for number in range(6):
        connections.append(Connection(server))
        connections[-1].send(cell_request(session, f"order.append({number})\n1 / ({number} - 2)"))
        other.ok("1")  # The server has read the earlier request by the time that this one ends.
    session.upload("go", b"")
    assert first.result()["status"] == "ok"
    for number, connection in enumerate(connections):
        with connection:
            reply = connection.reply().json()
        assert reply["execution_count"] == number + 2
        assert reply["status"] == ("error" if number == 2 else "ok")
    assert session.ok("order")["result"] == "[0, 1, 2, 3, 4, 5]"


@pytest.mark.parametrize("ending", ["", "1 / 0"])
def test_a_cells_env_overrides_the_sessions_for_that_cell_and_its_children(new_session, ending):
    session = new_session(env={"A": "session", "B": "giá trị = 1"})
    show = "import os\nprint(os.environ['A'], os.getenv('C'))\nos.system('echo \"$A,$B,$C\"')\n"
    reply = session.run(show + ending, env={"A": "cell", "C": "extra"})
    assert reply["stdout"] == "cell extra\ncell,giá trị = 1,extra\n"
    assert session.ok(show)["stdout"] == "session None\nsession,giá trị = 1,\n"


def test_two_sessions_draw_different_random_numbers(new_session):
    code = (
        "import random, tempfile, uuid, numpy as np, pandas as pd\n"
        "print(random.random(), np.random.rand(), np.random.default_rng().random(), uuid.uuid4(),"
        " tempfile.mktemp(), pd.Series(range(10**5)).sample(4).tolist(), sep='\\n')"
    )
    first, second = (new_session().ok(code)["stdout"].splitlines() for _ in range(2))
    assert len({*first, *second}) == 12


def test_openssl_draws_afresh_even_in_a_process_with_the_templates_id(new_session):
    code = (
        "import os, ssl\n"
        "for _ in range(8):\n"
        "    if (child := os.fork()) == 0:\n"
        "        print(ssl.RAND_bytes(16).hex()), os._exit(0)\n"
        "    os.waitpid(child, 0)\n"
        "print(ssl.RAND_bytes(16).hex())"
    )
    first, second = (new_session().ok(code)["stdout"].split() for _ in range(2))
    assert len({*first, *second}) == 18


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "code"),
        ({"code": ["1"]}, "code"),
        ({"code": "1", "timeout": 1}, "timeout"),
        ({"code": "1", "timeout_s": -1}, "timeout_s"),
        ({"code": "1", "timeout_s": "1"}, "timeout_s"),
        ({"code": "1", "max_output_chars": 1.5}, "max_output_chars"),
        ({"code": "1", "env": {"A": 1}}, "env"),
        ({"code": "1", "env": {"": "a"}}, "env"),
        ({"code": "1", "background": "yes"}, "background"),
    ],
    ids=str,
)
def test_a_bad_field_is_refused_by_name_and_runs_nothing(session, body, field):
    for path in f"{session.path}/execute", "/v1/execute":
        assert field in error_of(session.client.post(path, json=body), 400)["message"]
    assert session.ok("1", timeout_s=None, env=None, background=False)["execution_count"] == 1


def test_a_one_off_cell_shares_nothing_and_leaves_only_its_links(server):
    before = server.client.get("/v1/sessions").json()["sessions"]
    code = (
        "import os\nprint('x' in dir(), os.listdir())\nx = open('a b', 'w').write(os.environ['A'])"
    )
    replies = [
        server.client.post("/v1/execute", json={"code": code, "env": {"A": value}}).json()
        for value in ("one", "two")
    ]
    assert [reply["stdout"] for reply in replies] == ["False []\n"] * 2
    assert [reply["kernel_state"] for reply in replies] == ["kept"] * 2
    links = [reply["artifacts"][0]["url"] for reply in replies]
    assert [server.client_for(None).get(link).text for link in links] == ["one", "two"]
    assert server.client.get("/v1/sessions").json()["sessions"] == before
    error_of(server.client.get(links[0].partition("/download/")[0]), 410)


def test_a_one_off_cells_files_go_when_its_links_expire(new_server):
    server = new_server("--pool", 0, "--link-lifetime-s", 1).start()
    reply = server.client.post("/v1/execute", json={"code": "open('a', 'w').close()"}).json()
    wait_until(lambda: not any((server.state / "sessions").iterdir()), "the files have gone")
    assert error_of(server.client.get(reply["artifacts"][0]["url"]), 410)["code"] == "link_expired"
    wait_until(lambda: not server.processes(FIRST_PROCESS), "the sandbox has gone")
