"""Who may reach a sandbox."""

import re

import pytest
from e2b import AuthenticationException, SandboxException, SandboxNotFoundException
from e2b_code_interpreter import Sandbox

from tests.compat.e2b_clients import all_of, new_key, plain_client, traffic_headers


def test_a_key_must_be_ours_and_ours_suit_every_sdk(server):
    made = server.client.post("/v1/keys", json={"tenant": "passing"}).json()
    assert re.fullmatch("e2b_[0-9a-f]+", made["key"])
    assert all_of(Sandbox.list(api_key=made["key"])) == []
    server.client.delete(f"/v1/keys/{made['id']}").raise_for_status()
    with pytest.raises(AuthenticationException, match="revoked"):
        Sandbox.create(api_key=made["key"])
    with plain_client(server, {}) as keyless:
        assert keyless.get("/v2/sandboxes").json()["code"] == 401


def test_tenants_see_nothing_of_each_other(server, shared):
    snapshot = shared.create_snapshot("private").snapshot_id
    stranger = {"api_key": new_key(server, "stranger")}
    for call in ("get_info", "connect", "pause", "fork", "get_metrics", "create_snapshot"):
        with pytest.raises(SandboxNotFoundException):
            getattr(Sandbox, call)(shared.sandbox_id, **stranger)
    with pytest.raises(SandboxException, match="not found"):
        Sandbox.create(snapshot, **stranger)
    assert not Sandbox.kill(shared.sandbox_id, **stranger)
    assert not Sandbox.delete_snapshot(snapshot, **stranger)
    assert all_of(Sandbox.list(**stranger)) == all_of(Sandbox.list_snapshots(**stranger)) == []

    with (
        Sandbox.create(idempotency_key="same") as ours,
        Sandbox.create(idempotency_key="same", **stranger) as theirs,
    ):
        assert ours.sandbox_id != theirs.sandbox_id
        theirs.create_snapshot("private")
        assert Sandbox.delete_snapshot(snapshot, **stranger)
    assert shared.is_running()
    assert Sandbox.delete_snapshot(snapshot)


def test_a_token_opens_its_own_sandbox_and_no_other(server, shared, sandbox):
    def health(**headers):
        named = {"E2b-Sandbox-Id": shared.sandbox_id}
        with plain_client(
            server, named | {k.replace("_", "-"): v for k, v in headers.items()}
        ) as c:
            return c.get("/health").status_code

    assert health(X_Access_Token=shared._envd_access_token) == 204
    assert health(E2B_Traffic_Access_Token=shared.traffic_access_token) == 204
    assert health() == 401
    assert health(X_Access_Token="") == 401
    assert health(X_Access_Token=sandbox._envd_access_token) == 401
    assert health(E2B_Traffic_Access_Token=sandbox.traffic_access_token) == 401
    assert health(X_Access_Token=shared.traffic_access_token) == 401
    assert shared._envd_access_token not in server.log()


def test_sessions_of_other_doors_are_out_of_reach(server, shared):
    session = server.session()
    listed = [info.sandbox_id for info in all_of(Sandbox.list())]
    assert shared.sandbox_id in listed
    assert session.id not in listed
    assert not Sandbox.kill(session.id)
    with plain_client(server, traffic_headers(shared) | {"E2b-Sandbox-Id": session.id}) as client:
        response = client.get("/health")
    assert (response.status_code, response.json()["code"]) == (502, 502)
    assert "was not found" in response.json()["message"]
    assert session.get()["state"] == "idle"
    session.delete()


def test_only_the_usual_user_and_ports_are_served(traffic):
    assert traffic.get("/health?username=user", auth=("user", "")).status_code == 204
    assert traffic.get("/health", headers={"E2b-Sandbox-Port": "49999"}).status_code == 204
    for response, cause in [
        (traffic.get("/health?username=root"), 'user "root"'),
        (traffic.get("/health", auth=("root", "")), 'user "root"'),
        (traffic.get("/health", headers={"E2b-Sandbox-Port": "3000"}), "exposed ports"),
    ]:
        assert response.status_code == 501
        assert cause in response.json()["message"]
    assert traffic.get("/health", headers={"Authorization": "Basic !"}).status_code == 400
