"""The cluster of `./run cluster`: Nomad, HAProxy and three nodes, through the real clients."""

import asyncio
import os
import re
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import warmcell

from deploy.nomad import local
from tests.api.harness import (
    BINARY,
    LAUNCH_PREFIX,
    PATIENCE,
    Client,
    Pid,
    error_of,
    kill_and_wait,
    wait_until,
)

pytestmark = pytest.mark.timeout(400)

MAX_SESSIONS = 10  # On each node.


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    for program in "nomad", "haproxy":
        if local.find_program(program) is None:
            pytest.skip(f"{program} is not installed, and `./run` could not fetch it")
    command = [*LAUNCH_PREFIX, str(BINARY), "serve", "--pool=0", f"--max-sessions={MAX_SESSIONS}"]
    cluster = local.Cluster(tmp_path_factory.mktemp("nomad"), command)
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        cluster.nodes[1].family = "ipv6"  # Where the machine has it.
    cgroups = set(Path("/sys/fs/cgroup").glob("*/nomad*"))
    try:
        cluster.start()
        with client_for(cluster, cluster.token) as admin:
            cluster.key = admin.post("/v1/keys", json={"tenant": "acme"}).json()["key"]
        with client_for(cluster, cluster.key) as cluster.client:
            cluster.client_for = lambda key: cluster.client
            yield cluster
    finally:
        cluster.remove()
    assert not cluster.folder.exists() and set(Path("/sys/fs/cgroup").glob("*/nomad*")) == cgroups


def client_for(cluster, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return Client(
        base_url=cluster.url, headers=headers, timeout=100 * PATIENCE, trust_env=False, verify=False
    )


def pin(id):
    return {"Warmcell-Node": id}


@pytest.fixture(scope="module")
def sdk(cluster):
    with warmcell.Client(cluster.url, cluster.key, retry_for_s=200) as client:
        yield client


@pytest.fixture(scope="module")
def sessions(cluster, sdk):
    """One on each node, named after it, with a variable and a file."""
    made = {}
    for id in local.NODES:
        cluster.client.post("/v1/sessions", json={"name": id}, headers=pin(id))
        made[id] = sdk.session(id)
        assert made[id].id[:4] == id
        made[id].run(f"where = {id!r}; open('note', 'w').write(where)")
    return made


@pytest.fixture(scope="module")
def e2b(cluster):
    """The SDK's arguments, and a sandbox on the last node."""
    from e2b_code_interpreter import Sandbox

    from tests.compat.e2b_clients import LONG, options

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("E2B_")]:
            patch.delenv(name)
        patch.setenv("E2B_DOMAIN", "localhost")
        arguments = options(cluster, cluster.key)
        last = {"X-API-Key": cluster.key} | pin(local.NODES[-1])
        made = cluster.client.post("/v2/sandboxes", json={"timeout": LONG}, headers=last).json()
        sandbox = Sandbox.connect(made["sandboxID"], timeout=LONG, **arguments)
        sandbox.run_code("n = 41")
        yield arguments, sandbox


def where(session):
    return session.run("print(where)").stdout.strip()


def test_our_sdk(cluster, sdk, sessions):
    assert {id: where(sdk.session(id)) for id in sessions} == {id: id for id in sessions}
    assert {one.id for one in sdk.sessions()} == {one.id for one in sessions.values()}
    with client_for(cluster, None) as anyone:
        for id, session in sessions.items():
            link = cluster.client.post(f"/v1/sessions/{session.id}/links", json={"path": "note"})
            assert anyone.get(link.json()["url"]).text == id
        assert anyone.get("/cluster/v1/news").status_code == 403
    with client_for(cluster, cluster.token) as admin:
        assert "Warmcell-Node" in error_of(admin.get("/metrics"), 400)["message"]
        assert admin.get("/metrics", headers=pin("0002")).status_code == 200


def test_a_key_works_and_is_revoked_on_every_node(cluster, sessions):
    with client_for(cluster, cluster.token) as admin:
        made = admin.post("/v1/keys", json={"tenant": "acme"}).json()
        with warmcell.Client(cluster.url, made["key"], retry_for_s=200) as holder:
            held = [holder.attach(session.id) for session in sessions.values()]
            admin.delete(f"/v1/keys/{made['id']}").raise_for_status()
            for session in held:
                with pytest.raises(warmcell.APIError) as refused:
                    where(session)
                assert refused.value.status == 401


@contextmanager
def draining(cluster, *ids):
    def drain(on):
        for id in ids:
            admin.put("/v1/drain", json={"draining": on}, headers=pin(id)).raise_for_status()

    with client_for(cluster, cluster.token) as admin:
        try:
            drain(True)
            yield
        finally:
            drain(False)


def nodes_of_creates(cluster, count, lists_before_each=0):
    """The SDK does not try again here."""
    with warmcell.Client(cluster.url, cluster.key, retry_for_s=0) as impatient:
        made = []
        for _ in range(count):
            for _ in range(lists_before_each):
                list(impatient.sessions())
            made.append(impatient.session(recover_variables=False))
        for one in made:
            one.delete()
    return {one.id[:4] for one in made}


def wait_until_creates_spread(cluster):
    wait_until(lambda: nodes_of_creates(cluster, 3) == set(local.NODES), "every node gets one")


def test_creates_spread_and_keep_away_from_a_busy_node(cluster, sessions):
    wait_until_creates_spread(cluster)
    with ExitStack() as streams:
        for _ in range(3):
            path = f"/v1/sessions/{sessions['0002'].id}/events"
            streams.enter_context(cluster.client.stream("GET", path))
        assert "0002" not in nodes_of_creates(cluster, 6)


def test_lists_do_not_take_the_turns_of_creates(cluster):
    wait_until(
        lambda: nodes_of_creates(cluster, 3, len(local.NODES) - 1) == set(local.NODES),
        "every node gets one",
    )


def test_creates_skip_a_draining_node_at_once_and_its_sessions_go_on(cluster, sessions):
    from tests.compat.jupyter_clients import Kernel
    from tests.mcp.clients import Raw

    wait_until_creates_spread(cluster)
    agent = Raw(cluster.client).initialize()
    id = agent.connection[:4]
    with draining(cluster, id):
        assert id not in nodes_of_creates(cluster, 4)
        for _ in range(3):
            made = cluster.client.post("/v2/sandboxes", json={}, headers={"X-API-Key": cluster.key})
            assert made.json()["sandboxID"][:4] != id
            cluster.client.delete(f"/v1/sessions/{made.json()['sandboxID']}").raise_for_status()
        wait_until(
            lambda: not agent.call("run_python", code="1").failed,
            "its agent has a session elsewhere",
        )
        assert agent.python("1").session[:4] != id
        with (channel := Kernel(cluster, cluster.key, sessions[id].id).connect()).socket:
            assert channel.run("where").result == repr(id)
    agent.close()

    with draining(cluster, *local.NODES):
        wait_until(
            lambda: "draining" in error_of(cluster.client.post("/v1/sessions"), 503)["message"],
            "a node says why",
        )
        assert len(cluster.client.get("/v1/sessions").json()["sessions"]) == len(sessions)
    wait_until_creates_spread(cluster)


@contextmanager
def full(cluster, *ids):
    made = []
    try:
        for id in ids:
            terms = {"json": {"recover_variables": False}, "headers": pin(id)}
            while (reply := cluster.client.post("/v1/sessions", **terms)).is_success:
                made.append(reply.json()["id"])
            assert "max_sessions" in error_of(reply, 503)["message"]
        yield
    finally:
        for one in made:
            cluster.client.delete(f"/v1/sessions/{one}").raise_for_status()


def node_of_create(cluster, path, **body):
    made = cluster.client.post(path, json=body, headers={"X-API-Key": cluster.key})
    assert made.is_success, made.text
    id = made.json().get("sandboxID") or made.json()["id"].replace("-", "")
    cluster.client.delete(f"/v1/sessions/{id}").raise_for_status()
    return id[:4]


def test_creates_skip_a_full_node_until_it_has_room_and_its_sessions_go_on(cluster, sessions):
    id, *others = local.NODES

    def refusals():
        with client_for(cluster, cluster.token) as admin:
            metrics = admin.get("/metrics", headers=pin(id)).text
        return int(re.findall(r'code="server_full"} (\d+)', metrics)[0])

    def is_left_alone():
        before = refusals()
        assert id not in nodes_of_creates(cluster, 4)
        return refusals() == before

    wait_until_creates_spread(cluster)
    with full(cluster, id):
        # Until its next check the proxy still sends it creates, and must try them elsewhere.
        for path in "/v1/sessions", "/v2/sandboxes", "/api/kernels":
            assert id not in {node_of_create(cluster, path) for _ in local.NODES}
        wait_until(is_left_alone, "the proxy no longer tries it")
        assert node_of_create(cluster, "/v1/sessions", name="new") != id
        assert where(sessions[id]) == id

        with full(cluster, *others):
            wait_until(
                lambda: (
                    error_of(cluster.client.post("/v1/sessions"), 503)["code"] == "server_full"
                    and cluster.client.post("/v1/sessions", json={"name": id}).is_success
                ),
                "a node says why, and a name still finds its session",
            )
    wait_until_creates_spread(cluster)


def test_the_proxy_goes_straight_to_the_node_and_passes_a_hang_up_on(cluster, sessions):
    def nodes_that_logged(mark):
        logs = cluster.folder.glob("*/nomad/alloc/*/alloc/logs/server.stderr.*")
        return [log.parts[-7] for log in logs if mark in log.read_text()]

    def goes_straight(id, path, headers):
        mark = uuid.uuid4().hex
        cluster.client.get(path, headers=headers | {"X-Request-Id": mark})
        wait_until(lambda: id in nodes_that_logged(mark), "the request is logged")
        return nodes_that_logged(mark) == [id]

    def ways_to(session):
        for start in "/v1/sessions", "/sandboxes", "/api/kernels":
            yield f"{start}/{session.id}", {}
        yield "/files", {"E2b-Sandbox-Id": session.id}

    # Each twice running, or the proxy could get them right by taking turns.
    asked = [(id, *way) for id, one in sessions.items() for way in ways_to(one) for _ in range(2)]

    # The proxy takes a second to notice that a node has started.
    wait_until(lambda: all(goes_straight(*one) for one in asked), "no request is passed on")

    session = sessions["0002"]
    cell = {"code": "import time; print('be' + 'gun', flush=True); time.sleep(600)"}
    path, headers = f"/v1/sessions/{session.id}/execute", {"Accept": "text/event-stream"}
    with cluster.client.stream("POST", path, json=cell, headers=headers) as stream:
        assert any("begun" in line for line in stream.iter_lines())
    wait_until(lambda: session.refresh().state == "idle", "the cell has been interrupted")


def test_e2bs_sdk(cluster, e2b):
    from e2b_code_interpreter import Sandbox

    from tests.compat.e2b_clients import all_of

    arguments, sandbox = e2b
    assert sandbox.run_code("n + 1").text == "42"
    assert sandbox.commands.run("echo hei").stdout == "hei\n"
    with Sandbox.create(**arguments) as other, client_for(cluster, None) as anyone:
        listed = all_of(Sandbox.list(limit=1, **arguments))
        assert [one.sandbox_id for one in listed] == [other.sandbox_id, sandbox.sandbox_id]

        content = os.urandom(300_000)
        assert anyone.post(sandbox.upload_url("0"), files={"file": content}).is_success
        assert anyone.get(sandbox.download_url("0")).content == content


def test_mcps_sdk(cluster, sessions):
    from tests.mcp.clients import HANDSHAKE, STATELESS, Official

    for version in HANDSHAKE, STATELESS:
        with Official(cluster, version, key=cluster.key) as client:
            own = client.python("n = 6").session
            again = client.python("print(n * 7)")
            assert (again.text, again.session) == ("42", own)
            for id, session in sessions.items():
                assert client.python("print(where)", session=id).text == id
                assert client.python("print(where)", session=session.id).text == id


def test_a_jupyter_client(cluster, sessions, tmp_path):
    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock
    from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor
    from autogen_ext.code_executors.docker_jupyter._jupyter_server import JupyterConnectionInfo

    from tests.compat.jupyter_clients import WAIT_S, Kernel

    async def run(*cells):
        place = JupyterConnectionInfo("127.0.0.1", False, cluster.port, cluster.key)
        async with DockerJupyterCodeExecutor(place, timeout=WAIT_S, output_dir=tmp_path) as kernel:
            blocks = [CodeBlock(code, "python") for code in cells]
            return (await kernel.execute_code_blocks(blocks, CancellationToken())).output

    assert asyncio.run(run("n = 6", "n * 7")).strip() == "42"

    for id, session in sessions.items():
        channel = Kernel(cluster, cluster.key, session.id).connect()
        with channel.socket:
            assert channel.run("where").result == repr(id)


def servers_of(*nodes):
    found = {pid for node in nodes for pid in node.processes()}
    return {pid for pid in found if local.read_proc(pid, "comm") == "warmcell\n"}


def test_a_rolling_restart_loses_no_variable(cluster, sessions, e2b):
    before, counts = servers_of(*cluster.nodes), dict.fromkeys(sessions, 0)
    with ThreadPoolExecutor() as threads:
        restart = threads.submit(cluster.run_nomad, "job", "restart", "-yes", "warmcell")
        while not restart.done():
            for id, session in sessions.items():
                cell = "__import__('time').sleep(0.1); count = globals().get('count', 0) + 1"
                counts[id] += session.run(cell).status == "ok"  # One that waits is cancelled.
        restart.result()
    cluster.wait_until(cluster.is_whole, "every node is back")

    after = servers_of(*cluster.nodes)
    assert len(before) == len(after) == 3 and not before & after
    for id, session in sessions.items():
        assert session.run("print(where, count)").stdout == f"{id} {counts[id]}\n"
    assert e2b[1].run_code("n + 1").text == "42"


def test_a_dead_nodes_sessions_wait_for_it_and_the_rest_go_on(cluster, sdk, sessions, e2b):
    from e2b import NotFoundException, SandboxException

    node, lost, (_, sandbox) = cluster.nodes[-1], sessions["0003"], e2b
    node.kill()

    with warmcell.Client(cluster.url, cluster.key, retry_for_s=0) as impatient:
        for find in lambda: impatient.attach(lost.id), lambda: impatient.session("0003"):
            with pytest.raises(warmcell.APIError) as refused:
                find()
            assert (refused.value.status, refused.value.code) == (503, "unavailable")
    with pytest.raises(SandboxException, match="503") as refused:
        sandbox.run_code("n")
    assert not isinstance(refused.value, NotFoundException)
    assert cluster.client.get(f"/api/kernels/{lost.id}").json()["reason"] == "unavailable"
    path = f"/v1/sessions/{lost.id}"
    wait_until(lambda: "0003" in error_of(cluster.client.get(path), 503)["message"], "it is named")

    assert [where(sessions[id]) for id in ("0001", "0002")] == ["0001", "0002"]
    assert all(sdk.run("print(1)").stdout == "1\n" for _ in range(3))
    with pytest.warns(RuntimeWarning, match="0003"):
        assert lost.id not in [one.id for one in sdk.sessions()]

    node.start()
    assert lost.run("print(open('note').read())").stdout == "0003\n"  # The SDK waits for it.
    assert len(sandbox.files.read("0", format="bytes")) == 300_000


def test_nomad_starts_a_killed_server_again_with_the_secrets_of_the_moment(cluster, sessions):
    node, token = cluster.nodes[1], uuid.uuid4().hex
    mounts = Path(f"/proc/{node.process.pid}/root{node.folder}")  # Only its agent has them.
    (secret,) = mounts.glob("nomad/alloc/*/server/secrets/metrics_token")

    def scrape():
        with client_for(cluster, token) as scraper:
            return scraper.get("/metrics", headers=pin(node.id)).status_code

    def stored():
        return secret.read_text().strip()

    assert stored() == "" and scrape() == 401
    items = cluster.ask_nomad("GET", local.VARIABLE)["Items"] | {"metrics_token": token}
    cluster.ask_nomad("PUT", local.VARIABLE, {"Items": items})
    wait_until(lambda: stored() == token, "Nomad has written it")

    (killed,) = map(Pid, servers_of(node))
    kill_and_wait(killed)
    assert sessions[node.id].run("print(open('note').read())").stdout == f"{node.id}\n"
    assert scrape() == 200
