"""The official TypeScript clients. The checks themselves are in client.js."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.api.harness import ADMIN_KEY
from tests.mcp.clients import HANDSHAKE, STATELESS

FIRST = [
    "@modelcontextprotocol/sdk/client/index.js",
    "@modelcontextprotocol/sdk/client/streamableHttp.js",
]
SECOND = ["@modelcontextprotocol/client"]


@pytest.mark.parametrize(
    ("modules", "options", "version", "least_node"),
    [
        (FIRST, {}, HANDSHAKE, 18),
        (SECOND, {}, HANDSHAKE, 20),
        (SECOND, {"versionNegotiation": {"mode": "auto"}}, STATELESS, 20),
    ],
    ids=["1.x", "2.x", "2.x negotiating"],
)
def test_a_typescript_client_does_the_main_job(server, modules, options, version, least_node):
    node = subprocess.check_output(["node", "--version"], text=True).strip()
    if int(node[1:].split(".")[0]) < least_node:
        pytest.skip(f"this client needs Node {least_node}, and this is {node}")

    settings = {"url": f"{server.url}/mcp", "key": ADMIN_KEY}
    settings |= {"modules": modules, "options": options, "version": version}
    script = subprocess.run(
        ["node", Path(__file__).with_name("client.js")],
        env=os.environ | {"SETTINGS": json.dumps(settings)},
        capture_output=True,
        text=True,
    )
    assert script.stdout == "passed\n", script.stderr
