"""The log as JSON, and requests' ids."""

import json
import os
import re
import signal
from datetime import datetime
from uuid import uuid4

import pytest

from tests.api.harness import ADMIN_KEY, Server, finish, wait_until
from tests.api.raw_http import exchange, head

from .support import METRICS_TOKEN, helper_of, tenant_of, warmcell

ODD_TEXT = 'a "quote", a \\, \x1b[2J, \u2028 and 日本語'
WARM_UP = f"""
import os
print({ODD_TEXT!r}, flush=True)
os.write(2, b"not \\xff UTF-8\\n" + "é".encode() * 3000 + b"\\n")
"""


def lines_of(server):
    """Every line is a JSON object, in UTF-8, with nothing that could steer a terminal."""
    *whole, _ = server.log_path.read_bytes().split(b"\n")
    assert all(line.decode().isprintable() for line in whole)
    lines = [json.loads(line) for line in whole]
    assert all(datetime.fromisoformat(line["time"]) and "message" in line for line in lines)
    return lines


def line_with(server, **fields):
    def find():
        return [line for line in lines_of(server) if line.items() >= fields.items()]

    (line,) = wait_until(find, f"the log has a line with {fields}")
    return line


def line_for(server, response):
    return line_with(server, request_id=response.headers["X-Request-Id"], message="request")


def json_server(folder, warm_up, *flags):
    (folder / "warm_up.py").write_text(warm_up)
    config = folder / "warmcell.conf"
    config.write_text("log-format = json\npool = 0\n[template default]\nwarm_up = warm_up.py\n")
    env = {"WARMCELL_TOKEN": ADMIN_KEY, "WARMCELL_METRICS_TOKEN": METRICS_TOKEN}
    return Server(folder, "--config", config, *flags, env=env)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    own = json_server(tmp_path_factory.mktemp("json"), WARM_UP)
    try:
        yield own.start()
    finally:
        finish(own)
    assert lines_of(own)[-1]["message"].startswith("stopping")


def test_a_request_has_a_line_with_its_id(logged):
    tenant = tenant_of(logged, '日本 "Ltd" \\')
    line = line_for(logged, tenant.post("/v1/sessions"))
    assert line.pop("duration_ms") > 0 and line.pop("time")
    assert re.fullmatch("[0-9a-f]{32}", line.pop("request_id") + line.pop("key_id"))
    assert line == {
        "method": "POST",
        "path": "/v1/sessions",
        "status": 201,
        "tenant": '日本 "Ltd" \\',
        "message": "request",
    }


@pytest.mark.parametrize(
    ("given", "kept"),
    [("Trace-1_a.b:c", True), ("a" * 128, True), ("a" * 129, False), ('a "b"', False), ("", False)],
)
def test_a_clients_own_id_is_used_if_it_is_harmless(logged, given, kept):
    response = logged.client_for(None).get("/v1/info", headers={"X-Request-Id": given})
    assert line_for(logged, response)["status"] == 401
    assert re.fullmatch(given if kept else "[0-9a-f]{16}", response.headers["X-Request-Id"])


@pytest.mark.parametrize("tail", ['"},{"a":"\\', "\x1b[2J\xc2\x85\xe2\x80\xa8", "\xff" * 2000])
def test_no_path_breaks_a_line(logged, tail):
    mark = uuid4().hex
    exchange(logged, head("GET", f"/{mark}{tail}"))
    wait_until(lambda: mark in logged.log(), "it is logged")
    (path,) = (line["path"] for line in lines_of(logged) if mark in line.get("path", ""))
    assert path[33:83] == tail.encode("latin-1").decode(errors="replace")[:50]


def test_what_the_helpers_print_is_json_too(logged):
    printed = [line["message"] for line in lines_of(logged) if line.get("source") == "helper"]
    assert printed[:2] == [ODD_TEXT, "not \ufffd UTF-8"]
    assert "".join(printed[2:]) == "é" * 3000
    os.kill(helper_of(logged, "launch"), signal.SIGKILL)
    line_with(logged, message='the launcher was killed by signal 9 (template "default")')


def test_an_internal_error_is_logged_under_the_requests_id(logged):
    session = logged.session()
    (logged.state / "sessions" / session.id / "document").mkdir()
    response = logged.client.get(f"{session.path}/document")
    assert response.status_code == 500
    line_for(logged, response)
    cause, _ = (one for one in lines_of(logged) if response.headers["X-Request-Id"] in one.values())
    assert "Is a directory" in cause["message"]


def test_no_secret_is_logged_and_no_probe(logged):
    session = logged.session(env={"A": "secret-env"})
    link = session.ok("open('a', 'w').write('secret-code')")["artifacts"][0]["url"]
    stranger = logged.client_for(None)
    logged.client_for(METRICS_TOKEN).get("/metrics").raise_for_status()
    for path in ("/healthz", "/readyz", link, f"/api/kernels?token={ADMIN_KEY}"):
        assert stranger.get(path).status_code == 200
    line_for(logged, logged.client_for("secret-wrong-key").get(session.path))
    for absent in ("secret-", ADMIN_KEY, METRICS_TOKEN, link.partition("signature=")[2]):
        assert absent not in logged.log()
    assert not re.search("/healthz|/readyz|/metrics", logged.log())


def test_a_key_that_is_sent_in_place_of_its_id_is_not_logged(logged):
    key = tenant_of(logged).key
    line = line_for(logged, logged.client.delete(f"/v1/keys/{key}"))
    assert line["path"] == "/v1/keys/e2b_" + "*" * 40 and key[:24] not in logged.log()
    assert line_for(logged, logged.client.get("/e2b_cafe"))["path"] == "/e2b_cafe"


def test_a_start_that_fails_says_why_in_json(tmp_path):
    server = json_server(tmp_path, "raise ValueError('no such table')")
    server.launch()
    assert server.process.wait() == 1
    *before, last = lines_of(server)
    assert any("no such table" in line["message"] for line in before)
    assert "the lines above say why" in last["message"]


@pytest.mark.parametrize(
    ("config", "flags", "complaint"),
    [
        ("pol = 1\n[broken\nlog-format = json", [], 'line 1: there is no setting "pol"'),
        ("pool = many", ["--log-format", "json"], "line 1: pool"),
        ("", ["--pol", "1", "--pool", "many", "--log-format=json"], 'no setting "pol"'),
    ],
)
def test_the_first_mistake_in_the_settings_is_told_in_json(tmp_path, config, flags, complaint):
    (tmp_path / "conf").write_text(config)
    words = "--config", tmp_path / "conf", *flags
    assert complaint in json.loads(warmcell("serve", *words, status=2).stderr)["message"]
    assert warmcell("keys", "list", *words, status=2).stderr.startswith("warmcell: ")


def test_the_access_log_can_be_turned_off_and_a_drain_outlasts_a_restart(logged):
    """It must be the last to use that server."""
    logged.client.put("/v1/drain", json={"draining": True}).raise_for_status()
    assert logged.stop() == 0
    logged.command += ["--access-log", "off"]
    assert logged.start().client.post("/v1/sessions").status_code == 503
    assert logged.stop() == 0
    assert [line for line in lines_of(logged) if line["message"].startswith("draining")]
    assert "/v1/sessions" not in logged.log()


def test_the_text_log_has_the_id_too(server):
    given = server.client.get("/v1/info").headers["X-Request-Id"]
    wait_until(lambda: re.search(f"GET /v1/info 200 .* request={given} ", server.log()), "logged")


@pytest.mark.parametrize("flag", ["--log-format", "--access-log"])
def test_a_mistyped_setting_is_refused(tmp_path, flag):
    said = warmcell("serve", "--state-dir", tmp_path, flag, "yes", status=1).stderr
    assert f"{flag[2:].replace('-', '_')} must be" in said
