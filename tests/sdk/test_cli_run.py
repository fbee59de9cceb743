"""`wcell run` and `wcell sh`."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from warmcell import Artifact, SessionEndedError
from warmcell._cli.folder import OutputFolder
from warmcell._cli.status import Problem

from tests.api.harness import ROOT

from .support import gate, statuses
from .wcell import COMMAND, Wcell

SCRIPT = """\
# coding: cp1252
import sys, helper
print(__name__, sys.argv, __file__, helper.WORD, "é€", input(), open("data/in.txt").read())
print("aside", file=sys.stderr)
left_open = open("data/out.txt", "w")
left_open.write("flushed")
def fail():
    raise ValueError("no")
fail()
"""
FOREVER = "import time; open('so-far', 'w').close(); print('began')\nwhile True: time.sleep(0.01)"


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def contents(folder):
    found = (each for each in Path(folder).rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): each.read_bytes() for each in found}


def test_a_script_runs_as_it_would_here(wcell):
    write("my src/报告 1.py", SCRIPT.replace("\n", "\r\n").encode("cp1252"))
    write("my src/helper.py", b"WORD = 'near'")
    write("data/in.txt", b"given")
    words = ["-i", "-f", "my src", "-f", "data/in.txt", "my src/报告 1.py", "--json", "$x *", ""]
    out, err = wcell("run", *words, input=b"typed\n", status=1)

    argv, file = ["my src/报告 1.py", "--json", "$x *", ""], "/home/user/my src/报告 1.py"
    assert out == f"__main__ {argv} {file} near é€ typed given\n"
    assert err.startswith(f'aside\nTraceback (most recent call last):\n  File "{file}", line 9')
    assert err.endswith('ValueError("no")\nValueError: no\nwcell: saved wcell-out/data/out.txt\n')
    assert contents("wcell-out") == {"data/out.txt": b"flushed"}


def test_a_script_can_come_from_standard_input_with_a_byte_order_mark(wcell):
    script = "import sys; print(sys.argv, end='\\r\\n'); sys.exit('4')".encode("utf-8-sig")
    assert wcell("run", "-", "a", input=script, status=1) == ("['-', 'a']\r\n", "4\n")
    assert not Path("wcell-out").exists()


def test_a_kept_session_has_a_scripts_variables_and_its_latest_modules(wcell, session):
    write("main.py", b"import helper; word = helper.WORD")
    write("secret.key", b"")
    for word in ("old", "newer"):
        write("helper.py", f"WORD = {word!r}".encode())
        wcell("run", "-s", session.id, "-f", ".", "--exclude", "*.key", "main.py", "argument")
        assert session.run("print(word)").stdout == f"{word}\n"
    after = "import sys; 'argument' in sys.argv, '__file__' in globals()"
    assert session.run(after).result == "(False, False)"
    assert [each.path for each in session.files(glob="*.*")] == ["helper.py", "main.py"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["run", "-c", "import sys; sys.exit(259)"], 3, "^$"),
        (["run", "-c", "import os; os._exit(5)"], 5, "exited with status 5"),
        (["run", "-c", "import os; os.abort()"], 134, "signal 6"),
        (["run", "--timeout", "0.1", "-c", "while True: pass"], 124, "raise --timeout"),
        (["run", "--memory-mb", "128", "-c", "b'x' * 2**28"], 137, r"128 MiB \(--memory-mb"),
        (["sh", "-e", "A=a b", "-e", "TERM", "echo $A $TERM >&2; exit 7"], 7, "^a b xterm\n$"),
        (["sh", "--", "ls", "no $such"], 2, r"no \$such"),
    ],
)
def test_the_exit_status_is_true(wcell, words, status, said):
    out, err = wcell(*words, status=status)
    assert out == "" and re.search(said, err)


def test_our_own_failures_are_one_line(wcell):
    write("wide.py", "print(1)".encode("utf-16"))
    assert "missing.py: No such file" in wcell.refusal("run", "missing.py")
    assert "save it as UTF-8" in wcell.refusal("run", "wide.py")
    assert "`wcell run --help`" in wcell.refusal("run", "--timeout", "nan")
    assert "no running server" in Wcell("nowhere").refusal("ls")


def test_json_has_the_reply_and_what_was_saved_and_the_session_is_gone(wcell, client):
    code = "import sys; print('\\x1b' * 20000); open('a', 'w').close(); sys.exit(int(sys.argv[1]))"
    out, err = wcell("run", "--json", "-c", code, "3", status=3)
    reply = json.loads(out)
    assert (reply["stdout"], err) == ("\x1b" * 20000 + "\n", "")
    assert (reply["exit_code"], reply["saved"]) == (3, ["wcell-out/a"])
    with pytest.raises(SessionEndedError):
        client.attach(reply["session_id"])


def test_output_is_live(wcell, session):
    code = f"print('first')\n{gate('go')}print('second')"
    with wcell.start("run", "--no-save", "-s", session.id, "-c", code) as process:
        assert process.stdout.readline() == b"first\n"
        session.write("go", "")
        assert process.communicate() == (b"second\n", b"")
    assert not Path("wcell-out").exists()


def test_redirected_output_that_was_cut_is_a_failure(wcell):
    out, err = wcell("sh", "head -c 40000000 /dev/zero | tr '\\0' a", status=125)
    assert len(out) < 40000000 and "is missing" in err


def test_ctrl_c_interrupts_the_cell_and_still_brings_back_its_files(wcell, session):
    with wcell.on_terminal("run", "-s", session.id, "-c", FOREVER) as terminal:
        terminal.expect("began")
        terminal.type("\x03")
        assert "was interrupted" in terminal.rest(-signal.SIGINT)
    assert statuses(session) == ["interrupted"]
    assert Path("wcell-out/so-far").exists()


def test_being_terminated_leaves_no_session(wcell, client):
    before = {each.id for each in client.sessions()}
    with wcell.start("run", "-c", FOREVER) as process:
        assert process.stdout.readline() == b"began\n"
        (own,) = {each.id for each in client.sessions()} - before
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    with pytest.raises(SessionEndedError):
        client.attach(own)


def test_a_closed_pipe_is_quiet_and_stops_the_code(wcell, session):
    with wcell.start("sh", "-s", session.id, "while echo y; do sleep 0.01; done") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")
    assert statuses(session) == ["interrupted"]


def test_a_terminal_gets_colours_and_bars_but_none_of_the_sandboxes_other_sequences(wcell):
    hostile = "\x1b]0;title\x07\x9b2J"
    code = (
        f"print('\\x1b[31mred', {hostile!r}); open({hostile!r}, 'w').write('x'); exit({hostile!r})"
    )
    with wcell.on_terminal("run", "-c", code) as terminal:
        shown = terminal.rest(1)
    assert "\x1b[31mred \\x1b]0;title\\x07\\x9b2J\r\n\x1b[m" in shown
    assert "% of 1 B \\x1b]0;" in shown and "saved wcell-out/\\x1b]0;" in shown
    assert not re.search("\x1b]|\x07|\x9b", shown)


def test_what_comes_back_replaces_nothing_unasked_and_follows_no_link(wcell):
    for path in ("out/a.txt", "out/chart-1.png", "outside/kept"):
        write(path, b"mine")
    os.symlink("../outside", "out/folder")
    os.symlink("../outside/kept", "out/link")
    code = """
import os, IPython.display
os.mkdir("folder")
for name in "a.txt", "folder/kept", "link": open(name, "w").write("theirs")
display({"image/png": "cG5n"}, raw=True)
"""
    _, err = wcell("run", "-o", "out", "-c", code, status=125)
    assert "could not save folder/kept: out/folder is a link" in err
    mine = {"a.txt": b"mine", "chart-1.png": b"mine", "link": b"mine"}
    first = mine | {"a-2.txt": b"theirs", "link-2": b"theirs", "chart-2.png": b"png"}
    assert contents("out") == first

    wcell("run", "-o", "out", "--overwrite", "-c", code, status=125)
    second = {"a.txt": b"theirs", "link-3": b"theirs", "chart-3.png": b"png"}
    assert contents("out") == first | second
    assert contents("outside") == {"kept": b"mine"}


def test_names_that_only_a_false_server_could_send_are_refused(client, session, tmp_path):
    (real,) = session.command("echo x > a").artifacts
    folder = OutputFolder(Path("in/out"), overwrite=True)
    for name in ("../a", "b/../../a", f"{tmp_path}/a", "", "."):
        with pytest.raises(Problem, match="outside"):
            folder.save_file(client, Artifact(**vars(real) | {"path": name}))
    folder.save_file(client, real)
    assert contents(".") == {"in/out/a": b"x\n"}


def test_the_pages_examples_print_what_it_shows(wcell):
    script = "".join(re.findall(r"```bash\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.S))
    function = f'wcell() {{ {shlex.join(COMMAND)} "$@"; }}\n'
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", function + script],
        env=wcell.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == re.findall(r"^#> (.*)$", script, re.MULTILINE)
    assert Path("wcell-out/chart-1.png").read_bytes().startswith(b"\x89PNG")
