"""Cells that E2B's SDK runs."""

import json
import uuid

from tests.api.harness import Session
from tests.api.running_cells import in_background, wait_for_file


def ok(sandbox, code, **options):
    execution = sandbox.run_code(code, **options)
    assert execution.error is None, execution.error
    return execution


def printed(sandbox, code, **options):
    return "".join(ok(sandbox, code, **options).logs.stdout)


def native(server, sandbox):
    """The same sandbox through warmcell's own API."""
    return Session(server.client, {"id": sandbox.sandbox_id})


def start(server, sandbox, code, **options):
    """Returns the future of a cell's execution, once it runs."""
    marker = f"/home/user/ready-{uuid.uuid4().hex}"
    prelude = f"import os, time; open({marker!r}, 'w').close()\n"
    execution = in_background(sandbox.run_code, prelude + code, **options)
    wait_for_file(native(server, sandbox), marker.rpartition("/")[2])
    return execution


def events(response):
    return map(json.loads, response.iter_lines())
