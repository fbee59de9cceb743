"""GET /metrics says what has happened, to those who may know."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter

from tests.api.containment import MIB, refusal, start_cell, the_process
from tests.api.executions import command
from tests.api.harness import ROOT, wait_until
from tests.api.running_cells import in_background

from .support import MANUAL, METRICS_TOKEN, MOST_SESSIONS, find_program, helper_of, tenant_of


def scrape(server):
    response = server.client_for(METRICS_TOKEN).get("/metrics")
    assert response.status_code == 200, response.text
    return response.text


def samples(server):
    """By name and labels, as in executions_total{kind=cell,status=ok}."""
    found = re.findall(r"^(?:warmcell_)?(\w\S*) (\S+)$", scrape(server), re.MULTILINE)
    return Counter({name.replace('"', ""): float(value) for name, value in found})


def growth(before, after, prefix):
    return {name: by for name, by in (after - before).items() if name.startswith(prefix)}


def promtool(*words, **options):
    program = find_program("promtool", "prometheus/usr/bin")
    done = subprocess.run([program, *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_them_the_alerts_and_the_manuals_settings(server, tmp_path):
    server.session().ok("1")
    promtool("check", "metrics", input=scrape(server))
    promtool("check", "rules", ROOT / "deploy/prometheus/alerts.yml")
    (tmp_path / "warmcell-token").write_text(METRICS_TOKEN)
    (tmp_path / "prometheus.yml").write_text(re.search("```yaml(.*?)```", MANUAL, re.DOTALL)[1])
    promtool("check", "config", tmp_path / "prometheus.yml")


def test_the_manual_lists_every_metric_and_the_alerts_use_no_other(server):
    served = set(re.findall(r"^# TYPE (\w+)", scrape(server), re.MULTILINE))
    names = r"\b((?:warmcell|process)_\w+?)(?:_bucket|_count)?\b"
    assert set(re.findall(f"`{names}", MANUAL)) == served
    assert set(re.findall(names, (ROOT / "deploy/prometheus/alerts.yml").read_text())) < served


def test_the_scrapers_token_opens_nothing_else_and_no_tenant_may_read_them(server):
    tenant = tenant_of(server, "secret-tenant")
    session = tenant.session(name="secret-name")
    refusal(tenant.get("/metrics"), 403, "forbidden")
    refusal(server.client_for(METRICS_TOKEN[:-1]).get("/metrics"), 401, "unauthorized")
    refusal(server.client_for(METRICS_TOKEN).get("/v1/sessions"), 401, "unauthorized")
    shown = server.client.get("/metrics").text
    assert "warmcell_sessions" in shown
    assert "secret" not in shown and session.id not in shown
    session.delete()


def test_sessions_by_state_and_draining(server):
    busy, *paused = (server.session() for _ in range(3))
    for session in paused:
        server.client.post(f"{session.path}/pause").raise_for_status()
    running = start_cell(busy)
    now = samples(server)
    assert [now[f"sessions{{state={state}}}"] for state in ("idle", "busy", "paused")] == [0, 1, 2]
    assert (now["max_sessions"], now["ready"], now["draining"]) == (MOST_SESSIONS, 1, 0)

    server.client.post(f"{busy.path}/interrupt")
    running.result()
    server.client.put("/v1/drain", json={"draining": True})
    now = samples(server)
    assert (now["sessions{state=idle}"], now["ready"], now["draining"]) == (1, 0, 1)


def test_creates_hit_the_pool_or_miss_it(server):
    wait_until(lambda: samples(server)["pool_sandboxes{template=default}"] == 1, "the pool is full")
    before = samples(server)
    template = helper_of(server, "templ")
    os.kill(template, signal.SIGSTOP)  # So that the pool stays empty after the first.
    try:
        server.session()
        second = in_background(server.session)
        wait_until(lambda: growth(before, samples(server), "pool_misses"), "it is admitted")
    finally:
        os.kill(template, signal.SIGCONT)
    second.result()
    counters = ("pool_hits", "pool_misses", "create_latency_seconds_count")
    assert growth(before, samples(server), counters) == {
        "pool_hits_total{template=default}": 1,
        "pool_misses_total{template=default}": 1,
        "create_latency_seconds_count": 2,
    }


def test_executions_by_status_with_their_latency_and_rollbacks(server):
    session = server.session()
    before = samples(server)
    session.ok("import os, time; time.sleep(0.26)")
    slow = samples(server)
    assert list(growth(before, slow, "execution_latency_seconds_bucket")) != []
    assert not growth(before, slow, "execution_latency_seconds_bucket{kind=cell,le=0.25}")
    assert (slow - before)["execution_latency_seconds_sum{kind=cell}"] > 0.25

    session.run("1 / 0")
    assert session.run("os._exit(1)")["kernel_state"] == "rolled_back"
    server.client.post(f"{session.path}/pause").raise_for_status()
    assert session.ok("1")["kernel_state"] == "restored"
    command(session, "true")
    after = samples(server)
    assert growth(before, after, ("executions", "recoveries")) == {
        "executions_total{kind=cell,status=ok}": 2,
        "executions_total{kind=cell,status=error}": 1,
        "executions_total{kind=cell,status=crashed}": 1,
        "executions_total{kind=command,status=ok}": 1,
        "recoveries_total{kernel_state=rolled_back}": 1,
        "recoveries_total{kernel_state=restored}": 1,
    }
    assert (after - before)["execution_latency_seconds_bucket{kind=cell,le=+Inf}"] == 4


def test_a_lost_sandbox_is_counted(server):
    session = server.session()
    before = samples(server)
    os.kill(the_process(server, session, "warmcell-init"), signal.SIGKILL)
    wait_until(lambda: (samples(server) - before)["sandbox_stops_total"] == 1, "it is counted")


def test_refusals_are_counted_at_every_door_and_probes_are_not(server):
    before = samples(server)
    stranger = server.client_for(None)
    for path in ("/v1/sessions", "/v2/sandboxes", "/readyz", "/healthz"):
        stranger.get(path)
    call = {"name": "list_files", "arguments": {"path": "absent"}}
    server.client.post(
        "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    )
    assert growth(before, samples(server), "refusals") == {
        "refusals_total{code=unauthorized}": 2,
        "refusals_total{code=file_not_found}": 1,
    }
    counted = "http_requests_total{status=401}"
    wait_until(lambda: (samples(server) - before)[counted] == 2, "both requests have ended")


def test_resources(server):
    session = server.session(recover_variables=False)
    before = samples(server)
    session.ok(
        "import time; held = b'x' * (200 << 20)\n"
        "end = time.process_time() + 0.1\n"
        "while time.process_time() < end: pass"
    )
    now = samples(server)
    assert 200 * MIB < now["sandbox_memory_bytes"] < 2000 * MIB
    assert 0.09 < (now - before)["sandbox_cpu_seconds_total"] < 100
    assert now["sandbox_processes"] >= 2
    assert MIB < now["process_resident_memory_bytes"] < 2000 * MIB
    assert 0 < now["disk_free_bytes"] <= shutil.disk_usage(server.state).total
    assert 0 < time.time() - now["process_start_time_seconds"] < 86400
