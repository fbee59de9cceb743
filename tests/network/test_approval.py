"""Hearing of a refused host, and allowing it, at each door."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from e2b import ALL_TRAFFIC, SandboxException
from e2b_code_interpreter import Sandbox
from warmcell import Client, Tools

from tests.api.executions import json_of
from tests.api.harness import ADMIN_KEY
from tests.compat import e2b_clients
from tests.compat.jupyter_clients import Kernel
from tests.mcp.clients import Raw
from tests.sdk.wcell import Wcell

BEYOND = "beyond.test"  # Refused before any resolver is asked.


def fetch(url):
    return f"import urllib.request; len(urllib.request.urlopen({url!r}).read())"


@pytest.fixture(scope="module")
def table(plain):
    """A cell whose value is 12, if it may reach plain.rule()."""
    return fetch(plain.url("/table.csv"))


def change(session, **network):
    return session.client.patch(session.path, json={"network": network})


def hosts_after(session, **network):
    return json_of(change(session, **network))["network"]["allow"]


# The API


def test_info_has_the_operators_list(server, plain):
    allowed = json_of(server.client.get("/v1/info"))["network"]["allow"]
    assert allowed[:2] == [plain.rule(), plain.rule("api.data.test")]


def test_additions_at_the_same_time_all_count(new_session, plain):
    session = new_session()
    hosts = [plain.rule(f"n{n}.data.test") for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda host: hosts_after(session, add=[host, host]), hosts))
    assert sorted(hosts_after(session, add=[hosts[0].upper()])) == hosts
    assert hosts_after(session, remove=[BEYOND, *map(str.upper, hosts[1:])]) == hosts[:1]


def test_a_bad_change_says_why_and_changes_nothing(new_session, plain):
    full = [plain.rule(f"n{n}.data.test") for n in range(256)]
    session = new_session(network={"allow": full})
    for network, why in [
        ({"remove": full[:2], "add": [plain.rule(), BEYOND]}, "not within what the operator"),
        ({"add": plain.rule()}, "`network.add` must be a list"),
        ({"remove": [7]}, "`network.remove`: each entry must be a string"),
        ({"remove": [f"https://{full[0]}"]}, "no scheme or path"),
        ({"add": [plain.rule()]}, "may have 256 hosts"),
    ]:
        assert why in json_of(change(session, **network), 400)["error"]["message"]
    assert hosts_after(session, remove=full[:1], add=[plain.rule()]) == [*full[1:], plain.rule()]


# The SDK and its command line


def test_the_sdk_tells_a_model_to_ask_and_lets_its_caller_allow(server, plain, table):
    with Client(server.url, ADMIN_KEY) as client, client.session() as session:
        assert plain.rule() in client.server_info().network["allow"]
        told = Tools(session, "anthropic").call("run_python", {"code": table}).text
        assert f"[network denied] {plain.rule()}." in told and "ask the user" in told
        session.allow(*session.run(table).network_denied)
        assert session.run(table).to_text() == "12"
        session.disallow(plain.rule())
        assert session.run(table).network_denied == [plain.rule()]


def test_wcell_names_the_option_that_allows_a_host(server, new_session, plain, table, tmp_path):
    wcell = Wcell(tmp_path, WARMCELL_URL=server.url, WARMCELL_TOKEN=ADMIN_KEY)
    other = plain.rule("other.test")
    session = new_session(network={"allow": [other]})
    run = ("run", "--no-save", "-c", table)
    assert f"add --allow {plain.rule()}\n" in wcell(*run, "-s", session.id, status=1)[1]
    assert wcell(*run, "-s", session.id, "--allow", plain.rule()) == ("12\n", "")
    assert hosts_after(session) == [other, plain.rule()]
    assert wcell(*run, "--allow", plain.rule()) == ("12\n", "")


# MCP


def test_a_model_is_told_what_to_ask_of_whom(server, plain, table):
    model = Raw(server.client, f"?session={uuid4()}")
    session = model.native()
    refused = model.ok("run_command", command=f"curl -s {plain.url()} http://{BEYOND} >/dev/null")
    assert refused.facts["network_denied"] == [plain.rule(), BEYOND]
    assert f"not allowed to reach {plain.rule()}. A person can press Allow" in refused.text
    assert f"(session {session.id})" in refused.text
    assert f"may reach {BEYOND}. Only its operator" in refused.text
    assert "You cannot allow a host yourself" in model.error("run_python", code=table)

    assert "network" in model.error("run_python", code=table, network={"add": [plain.rule()]})
    assert hosts_after(session) == []
    change(session, add=[plain.rule()])
    assert model.python(table).text == "12"
    session.delete()


def test_tools_that_run_code_say_that_they_may_reach_the_world(server):
    tools = json_of(Raw(server.client).post("tools/list"))["result"]["tools"]
    reaching = [tool["name"] for tool in tools if tool["annotations"]["openWorldHint"]]
    assert reaching == ["run_python", "run_command"]


# Jupyter


def test_a_jupyter_client_reads_the_refusal_where_it_looks(server, plain, table):
    with Kernel(server) as kernel:
        channel = kernel.connect()
        advice = f"not allowed to reach {plain.rule()}. A person can press Allow"
        assert advice in channel.run(table).one("error")["traceback"][-1]
        assert advice in channel.run(f"!curl -s {plain.url()} >/dev/null").text("stderr")
        change(kernel.session, add=[plain.rule(), plain.rule("127.0.0.1")])
        allowed = channel.run(table)
        assert (allowed.result, allowed.text("stderr")) == ("12", "")

        curl = ["curl", "-fs", "--noproxy", "", plain.url(name="127.0.0.1")]
        private = channel.run(f"import subprocess; subprocess.check_call({curl})").one("error")
        assert private["traceback"][-1].startswith("A connection failed: ")


# E2B


@pytest.fixture
def new_sandbox(server):
    made = []

    def make(*arguments, **options):
        options |= e2b_clients.options(server, ADMIN_KEY)
        made.append(Sandbox.create(*arguments, **options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()


def hosts_of(sandbox):
    return sandbox.get_info().network.get("allow_out", [])


def test_allow_out_is_the_sessions_list(new_sandbox, plain, table):
    allowing = {"allow_out": [plain.rule()], "deny_out": [ALL_TRAFFIC]}
    sandbox = new_sandbox(network=allowing)
    assert (hosts_of(sandbox), sandbox.run_code(table).text) == ([plain.rule()], "12")
    for denying in {"deny_out": [ALL_TRAFFIC]}, {"allow_internet_access": False}, {}:
        sandbox.update_network(denying)
        assert f"may not reach {plain.rule()}" in sandbox.run_code(table).error.value
        sandbox.update_network(allowing)
        assert sandbox.run_code(table).text == "12"


def test_nothing_but_allow_out_opens_a_sandbox(server, new_sandbox, plain, table):
    sandbox = new_sandbox(allow_internet_access=True)
    with e2b_clients.plain_client(server, e2b_clients.traffic_headers(sandbox)) as inside:
        path = f"/sandboxes/{sandbox.sandbox_id}/network"
        assert inside.put(path, json={"allowOut": [plain.rule()]}).status_code == 401
    assert "may not reach" in sandbox.run_code(table).error.value

    sandbox.update_network({"allow_out": [plain.rule()]})
    snapshot = sandbox.create_snapshot().snapshot_id
    assert hosts_of(new_sandbox(snapshot, allow_internet_access=False)) == []
    assert hosts_of(new_sandbox(snapshot, network={"allow_out": [plain.rule()]})) == [plain.rule()]
    Sandbox.delete_snapshot(snapshot, **e2b_clients.options(server, ADMIN_KEY))


def test_what_a_list_cannot_say_is_refused(new_sandbox, plain):
    sandbox = new_sandbox(network={"allow_out": [plain.rule()]})
    for entry, why in [
        (ALL_TRAFFIC, "501: warmcell does not support ranges"),
        ("2001:db8::/32", "501: warmcell does not support ranges"),
        ("192.0.2.1/32", '"192.0.2.1" is not within what the operator allows'),
        (BEYOND, "not within what the operator allows"),
        ("https://data.test/", "no scheme or path"),
    ]:
        with pytest.raises(SandboxException, match=why):
            sandbox.update_network({"allow_out": [entry]})
        with pytest.raises(SandboxException, match=why):
            new_sandbox(network={"allow_out": [entry]})
    assert hosts_of(sandbox) == [plain.rule()]
