"""What warmcell does not have fails at once, and says so."""

import pytest
from e2b import ALL_TRAFFIC, SandboxException, Secret, Template, Volume

from tests.compat.e2b_clients import value_of

REFUSED = {
    "Template.build": lambda: Template.build(Template().from_base_image(), "mine"),
    "Template.build_in_background": lambda: Template.build_in_background(
        Template().from_base_image(), "mine"
    ),
    "Template.assign_tags": lambda: Template.assign_tags("mine:a", "b"),
    "Template.remove_tags": lambda: Template.remove_tags("mine", "b"),
    "Template.get_tags": lambda: Template.get_tags("mine"),
    "Template.get_info": lambda: Template.get_info("mine"),
    "Template.list": lambda: Template.list().next_items(),
    "Template.list_builds": lambda: Template.list_builds("mine").next_items(),
    "Template.delete": lambda: Template.delete("base"),
    "Volume.create": lambda: Volume.create("data"),
    "Volume.connect": lambda: Volume.connect("data"),
    "Volume.list": Volume.list,
    "Volume.destroy": lambda: Volume.destroy("data"),
    "Secret.create": lambda: Secret.create("name", "value"),
    "Secret.update": lambda: Secret.update("name", "value"),
    "Secret.exists": lambda: Secret.exists("name"),
    "Secret.list": lambda: Secret.list().next_items(),
    "Secret.destroy": lambda: Secret.destroy("name"),
}


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_the_cloud_is_refused(server, call):
    with pytest.raises(Exception, match="501: warmcell does not support"):
        call()


@pytest.mark.parametrize(
    ("options", "what"),
    [
        ({"mcp": {"duckduckgo": {}}}, "MCP gateways"),
        ({"volume_mounts": {"/data": "data"}}, "volumes"),
        ({"iam": {"tokens": {"t": {"audience": "a", "token_type": "JWT-SVID"}}}}, "workload"),
        ({"network": {"allow_out": [ALL_TRAFFIC]}}, "ranges of addresses"),
        ({"network": {"egress_proxy": {"address": "localhost:1080"}}}, "a proxy for one sandbox"),
        ({"network": {"https_ports": [8443]}}, "exposed ports"),
    ],
)
def test_a_sandbox_is_not_made_without_what_it_asked_for(new_sandbox, options, what):
    with pytest.raises(SandboxException, match=f"501: warmcell does not support {what}"):
        new_sandbox(**options)


def test_asking_for_the_internet_opens_nothing(new_sandbox):
    sandbox = new_sandbox(allow_internet_access=True, network={"deny_out": [ALL_TRAFFIC]})
    assert sandbox.get_info().allow_internet_access is False
    assert value_of(sandbox, "import socket; socket.if_nameindex()") == "[(1, 'lo')]"

    sandbox.update_network({"deny_out": [ALL_TRAFFIC], "allow_out": []})
    with pytest.raises(SandboxException, match="does not support opening the whole internet"):
        sandbox.update_network({"allow_internet_access": True})


def test_the_address_of_a_port_leads_to_nobody_else(shared):
    assert shared.get_host(3000) == f"3000-{shared.sandbox_id}.warmcell-exposes-no-ports.invalid"
    assert shared.get_mcp_url().endswith(".invalid/mcp")
    with pytest.raises(SandboxException, match="does not support"):
        shared.get_mcp_token()
