"""The server's program, given a command that is mistyped or aimed at the wrong state folder."""

import re
import subprocess

import pytest

from .harness import BINARY


def warmcell(*words):
    return subprocess.run([BINARY, *words], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "a command is needed"),
        (["server"], 'there is no command "server"'),
        (["keys", "create", "Acme", "Corp"], 'keys does not take "Corp"'),
    ],
    ids=str,
)
def test_the_mistake_is_named_above_the_usage(words, said):
    done = warmcell(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"warmcell: {said}\n") and "warmcell serve" in done.stderr


@pytest.mark.parametrize("command", [[], ["serve"]], ids=str)
def test_the_version_is_given_after_a_command_too(command):
    """`./run --version` comes as `serve --version`."""
    assert re.fullmatch(r"warmcell \d\S+\n", warmcell(*command, "--version").stdout)


@pytest.mark.parametrize("words", [["keys", "list"], ["keys", "revoke", "ab"], ["link"]], ids=str)
def test_a_mistyped_state_folder_is_reported_and_not_made(tmp_path, words):
    done = warmcell(*words, "--state-dir", tmp_path / "typo")
    assert done.returncode == 1 and f"state in {tmp_path}/typo" in done.stderr
    assert not (tmp_path / "typo").exists()


def test_a_new_key_says_which_state_folder_it_went_to(tmp_path):
    assert (
        f"{tmp_path}/new"
        in warmcell("keys", "create", "acme", "--state-dir", tmp_path / "new").stderr
    )
    assert "acme" in warmcell("keys", "list", "--state-dir", tmp_path / "new").stdout
