"""Creating, describing and listing sandboxes."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import e2b
import pytest
from e2b import SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState
from e2b_code_interpreter import AsyncSandbox, Sandbox

from tests.api.harness import ADMIN_KEY, wait_until
from tests.compat.e2b_clients import all_of, plain_client, value_of

MIB = 2**20


@pytest.fixture(scope="module")
def control(server):
    with plain_client(server, {"X-API-Key": ADMIN_KEY}) as client:
        yield client


def test_a_sandbox_is_what_was_asked_for(server, new_sandbox):
    metadata = {"owner": "Zoë", "": "no name"}
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    sandbox = new_sandbox(
        timeout=1000, metadata=metadata, envs={"GREETING": "grüß dich"}, cpu_count=1, memory_mb=700
    )

    info = sandbox.get_info()
    assert re.fullmatch("[a-z0-9]+", info.sandbox_id)
    assert (info.template_id, info.state) == ("code-interpreter-v1", SandboxState.RUNNING)
    assert (info.metadata, info.cpu_count, info.memory_mb) == (metadata, 1, 700)
    assert before <= info.started_at <= info.end_at - timedelta(seconds=1000) <= datetime.now(UTC)
    assert (info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == ("kill", False)

    names = ["GREETING", "E2B_SANDBOX", "E2B_SANDBOX_ID", "E2B_TEMPLATE_ID"]
    values = ["grüß dich", "true", sandbox.sandbox_id, "code-interpreter-v1"]
    assert (
        sandbox.run_code(f"import os; [os.environ[n] for n in {names}]").results[0].json == values
    )
    assert sandbox.commands.run(f"printenv {' '.join(names)}").stdout.splitlines() == values

    session = server.client.get(f"/v1/sessions/{sandbox.sandbox_id}").json()
    assert (session["metadata"], session["limits"]["memory_mb"]) == (metadata, 700)


def test_a_killed_sandbox_is_gone_for_every_call(sandbox):
    assert sandbox.is_running()
    assert sandbox.kill()
    assert not sandbox.is_running()
    assert not Sandbox.kill(sandbox.sandbox_id)
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, sandbox.fork):
        with pytest.raises(SandboxNotFoundException):
            call()


def test_requests_with_one_idempotency_key_make_one_sandbox(new_sandbox):
    key = str(uuid.uuid4())
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda _: new_sandbox(idempotency_key=key), range(3)))
    assert len({sandbox.sandbox_id for sandbox in made}) == 1
    assert all(sandbox.is_running() for sandbox in made)
    with pytest.raises(SandboxException, match=r"409.*different request"):
        new_sandbox(idempotency_key=key, timeout=77)
    assert new_sandbox(idempotency_key=key + "-2").sandbox_id != made[0].sandbox_id
    made[0].kill()
    assert new_sandbox(idempotency_key=key, timeout=77).is_running()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"templateID": "nonesuch"}, 404, '"nonesuch" not found'),
        ({"templateID": 7}, 400, "`templateID`"),
        ({"timeout": -1}, 400, "`timeout`"),
        ({"timeout": 10**9}, 400, "max_idle_timeout_s"),
        ({"pausedRetentionSeconds": 10**9}, 400, "retention_s"),
        ({"envVars": {"A": 1}}, 400, "env.A"),
        ({"envVars": []}, 400, "`envVars`"),
        ({"metadata": {"a": {}}}, 400, "metadata.a"),
        ({"memoryMB": 10**7}, 400, "`memoryMB`"),
        ({"autoResume": {"enabled": "yes"}}, 400, "`autoResume.enabled`"),
        ({"autoResume": {"enabled": True}, "autoPauseMemory": False}, 400, "`autoPauseMemory`"),
    ],
)
def test_a_bad_create_names_its_cause_and_makes_nothing(control, body, status, cause):
    before = control.get("/v2/sandboxes").json()
    response = control.post("/sandboxes", json=body)
    assert (response.status_code, response.json()["code"]) == (status, status)
    assert cause in response.json()["message"]
    assert control.get("/v2/sandboxes").json() == before


@pytest.mark.parametrize(
    "query",
    [
        "state=asleep",
        "order=up",
        "limit=101",
        "nextToken=x",
        "startedAfter=now",
        "metadata=a%3D%25",
    ],
)
def test_a_bad_filter_is_refused_and_not_ignored(control, query):
    response = control.get(f"/v2/sandboxes?{query}")
    assert response.status_code == 400
    assert f"`{query.partition('=')[0]}`" in response.json()["message"]


def test_a_list_is_filtered_ordered_and_paged(new_sandbox):
    group = {"a b&c=d": "100% ü+/" + str(uuid.uuid4())}
    first = new_sandbox(metadata=group | {"rank": "1"})
    with e2b.Sandbox.create(metadata=group) as second:
        third = new_sandbox(metadata=group)
        second.pause()
        ids = [sandbox.sandbox_id for sandbox in (first, second, third)]

        def listed(metadata=group, order=None, **filters):
            pages = Sandbox.list(SandboxQuery(metadata, **filters), limit=2, order=order)
            return [ids.index(info.sandbox_id) for info in all_of(pages)]

        assert listed() == [2, 1, 0]
        assert listed(order="asc") == [0, 1, 2]
        assert listed(group | {"rank": "1"}) == [0]
        assert listed(group | {"rank": "2"}) == []
        assert listed(state=[SandboxState.PAUSED]) == [1]
        assert listed(state=[SandboxState.RUNNING]) == [2, 0]
        assert listed(state=list(SandboxState)) == [2, 1, 0]
        assert listed(template="base") == [1]
        assert listed(started_after=second.get_info().started_at) == [2, 1]

        pages = Sandbox.list(SandboxQuery(group), limit=1)
        assert [info.sandbox_id for info in pages.next_items()] == [third.sandbox_id]
        third.kill()
        assert [info.sandbox_id for info in all_of(pages)] == [ids[1], ids[0]]


def test_a_start_time_may_be_given_in_any_zone(control, shared):
    started = shared.get_info().started_at

    def is_listed(since):
        since = since.astimezone(timezone(-timedelta(hours=3, minutes=30))).isoformat()
        listed = control.get("/v2/sandboxes", params={"startedAfter": since}).json()
        return shared.sandbox_id in [info["sandboxID"] for info in listed]

    assert is_listed(started)
    assert not is_listed(started + timedelta(milliseconds=1))


def test_metrics_follow_what_the_sandbox_uses(sandbox):
    (before,) = sandbox.get_metrics()
    assert (before.cpu_count, before.mem_total, before.disk_total) == (2, 2048 * MIB, 10240 * MIB)

    value_of(sandbox, "held = b'x' * 50 * 2**20; open('file', 'wb').write(held[: 2**20])")
    sandbox.commands.run("while :; do :; done", background=True)
    wait_until(lambda: sandbox.get_metrics()[0].cpu_used_pct > 0, "the loop is seen")
    hour = timedelta(hours=1)
    (after,) = sandbox.get_metrics(start=before.timestamp, end=datetime.now(UTC) + hour)
    assert after.mem_used > before.mem_used + 40 * MIB
    assert after.disk_used >= before.disk_used + MIB
    assert sandbox.get_metrics(end=before.timestamp - hour) == []


@pytest.mark.anyio
async def test_the_async_sdk_does_the_same(server):
    metadata = {"test": str(uuid.uuid4())}
    async with await AsyncSandbox.create(metadata=metadata) as sandbox:
        await sandbox.set_timeout(5000)
        await sandbox.set_paused_retention(3600)
        await sandbox.update_network({"allow_internet_access": False})
        info = await sandbox.get_info()
        assert info.end_at - info.started_at >= timedelta(seconds=5000)
        assert info.lifecycle["paused_retention"] == 3600
        assert (await sandbox.get_metrics())[0].mem_used > 0

        assert await sandbox.pause()
        assert not await sandbox.beta_pause()
        assert not await sandbox.is_running()
        (listed,) = await AsyncSandbox.list(SandboxQuery(metadata)).next_items()
        assert (listed.sandbox_id, listed.state) == (sandbox.sandbox_id, SandboxState.PAUSED)
        await sandbox.connect()
        assert await sandbox.is_running()

        (fork,) = await sandbox.fork()
        snapshot = await fork.create_snapshot()
        assert await fork.list_snapshots().next_items() == [snapshot]
        assert await AsyncSandbox.delete_snapshot(snapshot.snapshot_id)
        await fork.create_snapshot("async")
        assert await e2b.AsyncTemplate.exists("async")
        assert await e2b.AsyncTemplate.delete("async")
        assert not await e2b.AsyncTemplate.alias_exists("async")
        assert await fork.kill()
    assert not await sandbox.is_running()
