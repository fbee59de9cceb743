"""What a model reads when code runs, and when it goes wrong."""

import base64
import os
import signal
import struct

import pytest

from tests.api.containment import sandbox_cgroups, set_limits, the_process
from tests.api.harness import wait_until


def png_start(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(20)


def show(raw, data, copies=1):
    return raw.python(f"for _ in range({copies}): display({{'image/png': {data!r}}}, raw=True)")


def test_output_keeps_its_order(raw):
    code = """
import sys, IPython.display
print("out"); print("err", file=sys.stderr); print("no end", end="")
display(IPython.display.Markdown("**bold**"))
6 * 7
"""
    assert raw.python(code).text == "out\nerr\nno end\n**bold**\n42"
    assert raw.python("pass").text == "Done, with no output."


def test_a_flood_is_cut_in_the_middle(raw):
    text = raw.python(r"print('\n'.join(map(str, range(300_000))))").text
    assert len(text) < 10_200 and text.startswith("0\n1\n")
    assert "characters cut" in text and "299999\n[The output was cut" in text


def test_bytes_that_are_not_text_leave_the_reply_whole(raw):
    result = raw.python(r"import os; os.write(1, b'a\xff\0\"\n'); open(b'n\xff', 'w').close()")
    assert result.text.startswith('a\ufffd\0"\n')
    assert raw.http.get(result.links["n\ufffd"]["uri"]).status_code == 200


def test_only_some_of_many_files_get_links(raw):
    result = raw.python("for n in range(30): open(f'many-{n}', 'w').close()")
    assert len(result.links) == 20 and result.text.endswith("see list_files.")


@pytest.mark.parametrize(
    ("data", "sent_as"),
    [
        (base64.encodebytes(png_start(8000, 8000) * 3).decode(), "image/png"),
        (base64.b64encode(b"\xff\xd8\xff" + bytes(30)).decode(), "image/jpeg"),
        (base64.b64encode(png_start(8001, 10)).decode(), None),
        (base64.b64encode(png_start(10, 1 << 16)).decode(), None),
        (base64.b64encode(b"no image, whatever it is called").decode(), None),
        (base64.b64encode(png_start(1, 1)).decode() + '"\0"}', None),
        ("iVBO", None),
    ],
    ids=["png", "jpeg", "wide", "tall", "text", "not base64", "short"],
)
def test_an_image_is_sent_as_what_it_is_or_not_at_all(raw, data, sent_as):
    result = show(raw, data)
    assert [image["mimeType"] for image in result.images] == ([sent_as] if sent_as else [])
    assert result.text.startswith("[image 1]" if sent_as else "[An image was left out")


def test_images_are_limited_in_number_and_in_size_together(raw):
    assert len(show(raw, base64.b64encode(png_start(1, 1)).decode(), 21).images) == 20
    large = base64.b64encode(png_start(1, 1) + bytes(1_500_000)).decode()
    assert len(show(raw, large, 3).images) == 2


def test_an_exception_shows_its_line_and_what_came_before(raw):
    text = raw.error("run_python", code="print('before')\n{}['price']")
    assert text.startswith("before\n") and "{}['price']" in text and "\x1b" not in text
    assert text.endswith("KeyError: 'price'") and text.count("KeyError: ") == 1


def test_a_failed_command_gives_its_status(raw):
    result = raw.call("run_command", command="echo sorry >&2; exit 3")
    assert result.failed and result.facts["exit_code"] == 3
    assert result.text == "sorry\nCommandFailed: The command exited with status 3."


def test_a_timeout_says_how_to_get_more_time(raw):
    raw.python("kept = 1")
    text = raw.error("run_python", code="import time; time.sleep(600)", timeout_s=0.2)
    assert "raise `timeout_s`" in text and "variables are kept" in text
    assert "raise `timeout_s`" in raw.error("run_command", command="sleep 600", timeout_s=0.2)
    assert raw.python("kept").text == "1"


def test_a_crash_says_that_the_variables_were_rolled_back(raw):
    raw.python("kept = 1")
    result = raw.call("run_python", code="kept = 2; import ctypes; ctypes.string_at(0)")
    assert result.failed and result.facts["kernel_state"] == "rolled_back"
    assert "signal 11" in result.text and "rolled back" in result.text
    assert raw.python("kept").text == "1"


def test_a_limit_is_named_with_what_to_do(raw):
    set_limits(raw.native(session="limited"), memory_mb=128, processes=16)
    text = raw.error("run_python", code="b'x' * (400 << 20)", session="limited")
    assert "128 MiB" in text and "in chunks" in text
    code = "import subprocess; [subprocess.Popen(['sleep', '5']) for _ in range(40)]"
    assert "Start fewer" in raw.error("run_python", code=code, session="limited")


def test_a_reset_between_calls_is_told_once(raw):
    raw.python("gone = 1")
    assert raw.http.post(f"{raw.native().path}/restart").status_code == 200
    assert "variables and imports are gone" in raw.error("run_python", code="gone")
    assert raw.python("1").text == "1"


def test_a_return_to_an_earlier_save_is_told_once(raw, server):
    raw.python("x = 'saved'", session="earlier")
    session = raw.native(session="earlier")
    assert raw.http.post(f"{session.path}/pause").status_code == 200
    assert raw.python("x = 'newer'; x", session="earlier").text == "'newer'"

    cgroups = sandbox_cgroups(server, session).values()
    os.kill(the_process(server, session, "warmcell-init"), signal.SIGKILL)
    wait_until(lambda: not any(path.exists() for path in cgroups), "its end has been noticed")
    text = raw.python("x", session="earlier").text
    assert text.startswith("'saved'\n") and text.count("as they were at the last pause") == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("run_python", {}, "`code` is missing"),
        ("run_python", {"script": "1"}, "the fields are: code timeout_s session"),
        ("run_python", {"code": 1}, "`code` must be a string"),
        ("run_python", {"code": ["1"]}, "`code` cannot be a list"),
        ("run_python", {"code": "1", "timeout_s": -1}, "this server allows 0 to"),
        ("run_python", {"code": "1", "session": 1}, "`session` must be a string"),
        ("run_python", {"code": "1", "session": "s" * 1000}, "`session`: `name` must have 1 to"),
        ("run_command", {"command": "x" * 200_000}, "put it in a file"),
        ("read_file", {}, "`path` must name a file"),
        ("read_file", {"path": "absent.csv"}, "list its files"),
        ("read_file", {"path": "../x"}, "from the workspace down"),
        ("read_file", {"path": "x", "start_line": 0}, "this server allows 1 to"),
        ("write_file", {"path": "x"}, "`content` must be the file's text"),
        ("write_file", {"path": "/tmp/x", "content": ""}, "outside the workspace"),
        ("list_files", {"path": "absent"}, "list its files"),
        ("list_files", {"glob": "*" * 5000}, "give a shorter one"),
        ("search_files", {"pattern": "("}, "not a regular expression"),
        ("search_files", {"pattern": "x", "path": "absent"}, "list_files shows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_gets_advice(raw, tool, arguments, advice):
    assert advice in raw.error(tool, **arguments)
