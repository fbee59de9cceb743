"""Pointing E2B's SDKs at a test server."""

import httpx

from tests.api.harness import PATIENCE

# Seconds. No shared sandbox may time out under a test.
LONG = 3600


def new_key(server, tenant):
    response = server.client.post("/v1/keys", json={"tenant": tenant})
    assert response.status_code == 201, response.text
    return response.json()["key"]


def environment(server, key):
    """What a user sets. With that domain, no name that an SDK derives is a public one."""
    return {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_API_KEY": key,
        "E2B_DOMAIN": "localhost",
    }


def options(server, key):
    """The same as keyword arguments, for a server other than the shared one."""
    return {"api_url": server.url, "sandbox_url": server.url, "api_key": key, "domain": "localhost"}


def plain_client(server, headers):
    return httpx.Client(
        base_url=server.url, headers=headers, timeout=100 * PATIENCE, trust_env=False, verify=False
    )


def traffic_headers(sandbox):
    """What the SDKs send with a request into that sandbox."""
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox._envd_access_token}


def value_of(sandbox, code):
    """The text of the last expression of a cell that must succeed."""
    execution = sandbox.run_code(code)
    assert execution.error is None, execution.error
    return execution.text


def all_of(paginator):
    items = []
    while paginator.has_next:
        items += paginator.next_items()
    return items
