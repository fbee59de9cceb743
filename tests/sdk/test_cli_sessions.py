"""Listing, copying, pausing, forking and deleting, and the prompt."""

import json
import re
from pathlib import Path

import pytest
from warmcell import SessionEndedError
from warmcell._cli import arguments, main


def test_every_command_has_help(capsys):
    for command in (*main.COMMANDS, "mcp"):
        with pytest.raises(SystemExit):
            arguments.build().parse_args([command, "--help"])
        assert capsys.readouterr().out.startswith(f"usage: wcell {command} ")


def test_listings_spell_out_what_could_drive_a_terminal(wcell, client):
    session = client.session("名 \x1b[2J\u202e")
    session.command("mkdir folder; echo > folder/$'a\\e[2J\\nb'").raise_for_status()
    sessions, _ = wcell("ls")
    files, _ = wcell("ls", "-r", session.info.name)
    session.delete()
    assert re.search(rf"^{session.id} +idle .* 名 \\x1b\[2J\\u202e$", sessions, re.MULTILINE)
    assert [line.split()[-1] for line in files.splitlines()] == [
        "PATH",
        "folder/",
        r"folder/a\x1b[2J\nb",
    ]


def test_copying_in_and_out(wcell, session):
    Path("data").mkdir()
    Path("data/a b.txt").write_text("first")
    Path("x:y").write_text("colon")
    out, err = wcell("cp", "--json", "data", "./x:y", f"{session.id}:")
    assert (json.loads(out), err) == (["data", "x:y"], ""), "a pipe gets no bar"
    wcell("cp", "./x:y", f"{session.id}:data")

    session.write("data/a b.txt", "second")
    assert "--overwrite" in wcell.refusal("cp", f"{session.id}:data", ".")
    assert Path("data/a b.txt").read_text() == "first"
    wcell("cp", "--overwrite", f"{session.id}:data", ".")
    assert Path("data/a b.txt").read_text() == "second"
    assert Path("data/x:y").read_text() == "colon"
    assert "SESSION:PATH" in wcell.refusal("cp", "data", "other")


def test_pause_fork_and_delete(wcell, client, session):
    session.run("x = 5; lines = (each for each in 'ab')")
    out, err = wcell("pause", "--json", session.id)
    assert json.loads(out)[0]["state"] == "paused" and "saved: lines" in err
    children = wcell("fork", "--count", "2", session.id)[0].split()
    assert [client.attach(each).run("x").result for each in children] == ["5", "5"]

    assert "no session 'typo'" in wcell.refusal("rm", *children, "typo")
    assert wcell("rm", *children) == ("", "")
    for each in children:
        with pytest.raises(SessionEndedError):
            client.attach(each)


def test_the_prompt(wcell, session):
    with wcell.on_terminal("repl", "-s", session.id) as terminal:
        assert "roll back" in terminal.expect(">>> ")
        terminal.enter("def double(n):", "... ")
        terminal.enter("    return 2 * n", "... ")
        terminal.enter("")
        terminal.enter("x = double(", "... ")
        terminal.enter("21)")
        assert "42" in terminal.enter("!echo {x}")
        assert "rolled back" in terminal.enter("x = 0; import os; os.abort()")
        assert "SyntaxError" in terminal.enter("x x")
        assert "saved wcell-out/chart-1.png" in terminal.enter(
            "display({'image/png': 'cG5n'}, raw=True)"
        )

        terminal.type("import time; print('be' + 'gan'); time.sleep(100)\r")
        terminal.expect("began")
        terminal.type("\x03")
        assert "was interrupted" in terminal.expect(">>> ")
        terminal.enter("if x:", "... ")
        terminal.wait_until_asleep()
        terminal.type("\x03")
        terminal.expect(">>> ")

        assert "43" in terminal.enter("x + 1")
        terminal.type("\x04")
        terminal.rest()

    with wcell.on_terminal("repl", "-s", session.id) as terminal:
        terminal.expect(">>> ")
        assert "43" in terminal.enter("\x10"), "Ctrl-P brings back the last line"
        terminal.type("exit(3)\r")
        terminal.rest(3)
