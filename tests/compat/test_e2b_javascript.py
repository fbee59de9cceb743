"""E2B's JavaScript SDKs. The checks themselves are in e2b_program.js."""

import subprocess
from pathlib import Path

import pytest

AREAS = ["code", "contexts", "files", "watch", "commands", "terminal", "git", "lifetime"]


def test_a_javascript_program_runs_unchanged(server):
    # Every version that can be pointed at a server needs this, which Node has from 20.19.
    probe = ["node", "--print", "process.features.require_module"]
    if subprocess.check_output(probe, text=True) != "true\n":
        pytest.skip("E2B's JavaScript SDKs do not load in a Node as old as this one")

    program = subprocess.run(
        ["node", Path(__file__).with_name("e2b_program.js")], capture_output=True, text=True
    )
    assert (program.returncode, program.stdout.split()) == (0, AREAS), program.stderr
