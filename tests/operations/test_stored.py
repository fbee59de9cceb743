"""A state folder that an earlier release wrote opens whole."""

import os
from pathlib import Path

import pytest

from .household import check
from .stored import load

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("name", sorted(os.listdir(STORED)))
def test_it_has_its_keys_sessions_history_files_variables_packages_and_audit(new_server, name):
    server = new_server("--pool", 0)
    facts = load(STORED / name, server.state)
    check(server.start(), facts)
