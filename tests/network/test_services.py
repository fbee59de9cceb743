"""Calling the operator's services with a secret that the sandbox never has."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from e2b import ALL_TRAFFIC, Sandbox

from tests.api.containment import value_of
from tests.api.executions import stdout_of
from tests.api.harness import (
    ADMIN_KEY,
    Server,
    Session,
    error_of,
    finish,
    wait_until,
)
from tests.compat import e2b_clients

from .origins import BLOCK, Origin, make_certificate
from .service_origin import Api, Connect, equip

SECRET = "sk-Zq81/vPw+7hT0=kkLm39"
OTHER_SECRET = "env-5Rr2c9YyUu0141"
STARS = "*" * len(SECRET)

CONFIG = """
pool = 0
max_session_egress = 4
max_egress_mb = 100
ca_file = {ca}
allow_network = data.test:{port}
pin_hosts = data.test=127.0.0.1, wrong.test=127.0.0.1
upstream_proxy = http://user:word@127.0.0.1:{proxy}

[template default]
preload = requests

[service api]
description = Everything
url = https://data.test:{port}/v1/
allow = GET HEAD POST PUT DELETE /**
tenants = default
header = Authorization: Bearer {{secret}}
secret_file = secret

[service read-only]
url = https://data.test:{port}/v1
allow = GET /public/**
allow = GET, POST /items/*/notes
allow = GET /
tenants = acme, default
header = X-Api-Key: {{secret}}
secret-env = OTHER_KEY
"""
SIMPLE = """
[service {name}]
url = {url}
allow = GET /**
tenants = *
header = Authorization: Bearer {{secret}}
secret_env = OTHER_KEY
"""

PRELUDE = r"""
import os, requests, socket
API = os.environ.get("WARMCELL_SERVICE_API")

def connect(head):
    own = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    own.sendall(head.encode())
    return own

def raw(line, rest="\r\n"):
    method, target = line.split(" ")
    with connect(f"{method} /services/{target} HTTP/1.1\r\n{rest}") as own:
        return own.makefile("rb").read().decode("latin-1")
"""


@pytest.fixture(scope="module")
def api(certificate):
    with Origin(Api, certificate) as origin:
        yield equip(origin)


@pytest.fixture(scope="module")
def proxy():
    with Origin(Connect) as origin:
        yield origin


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    with Origin(certificate=make_certificate(tmp_path_factory.mktemp("stranger"))) as origin:
        yield origin


@pytest.fixture(scope="module")
def server(tmp_path_factory, certificate, api, proxy, stranger):
    folder = tmp_path_factory.mktemp("services")
    urls = {
        "proxied": api.url("/v1", "other.test"),
        "misnamed": api.url("/v1", "wrong.test"),
        "untrusted": stranger.url(),
    }
    config = CONFIG.format(ca=certificate[0], port=api.port, proxy=proxy.port)
    config += "".join(SIMPLE.format(name=name, url=url) for name, url in urls.items())
    (folder / "config").write_text(config)
    (folder / "secret").write_text(f"\ufeff{SECRET}\r\n")
    (folder / "secret").chmod(0o600)
    (folder / "tls-keys").touch()
    for_libcurl = {
        "https_proxy": f"http://127.0.0.1:{proxy.port}",
        "no_proxy": "",
        "NO_PROXY": "",
        "SSLKEYLOGFILE": str(folder / "tls-keys"),
    }
    env = {"WARMCELL_TOKEN": ADMIN_KEY, "OTHER_KEY": OTHER_SECRET, **for_libcurl}
    own = Server(folder, "--config", folder / "config", env=env)
    own.folder = folder
    try:
        yield own.start()
    finally:
        finish(own)


def prepared(session):
    session.ok(PRELUDE)
    return session


@pytest.fixture(scope="module")
def session(new_module_session, api):
    names = ["api", "read-only", "proxied", "misnamed", "untrusted"]
    return prepared(new_module_session(network={"allow": [api.rule()], "services": names}))


def raw(session, line, rest="\r\n"):
    return value_of(session, f"raw({line!r}, {rest!r})")


def status_of(answer):
    return int(answer.split(" ")[1])


def grant(session, *names):
    response = session.client.patch(session.path, json={"network": {"services": names}})
    assert response.status_code == 200, response.text
    assert response.json()["network"]["services"] == list(names)


# Calls


def test_the_server_adds_the_secret(session, api):
    code = "requests.get(API + '/café/a%3ab', params={'q': 'a b/ü'}, headers={'X-Own': '1'}).json()"
    answer = value_of(session, code)
    seen = api.requests[-1]
    assert seen["path"] == "/v1/caf%C3%A9/a%3Ab?q=a+b%2F%C3%BC"
    assert seen["headers"]["Authorization"] == f"Bearer {SECRET}"
    assert (seen["headers"]["Host"], seen["headers"]["X-Own"]) == (api.rule(), "1")
    assert answer == json.loads(json.dumps(seen).replace(SECRET, STARS))


def test_a_command_can_call_it_with_a_secret_from_the_environment(session, api):
    assert "sha256" in stdout_of(session, 'curl -sS "$WARMCELL_SERVICE_READ_ONLY"')
    assert api.requests[-1]["path"] == "/v1"
    assert api.requests[-1]["headers"]["X-Api-Key"] == OTHER_SECRET


def test_the_sandbox_cannot_set_the_header_or_steer_the_answer(session, api):
    sent = "x-api-key X_Api_Key Host X-Forwarded-Host Forwarded Range Accept-Encoding X-Kept"
    raw(session, "GET read-only/public", "".join(f"{n}: own\r\n" for n in sent.split()) + "\r\n")
    headers = api.requests[-1]["headers"]
    assert [name for name, value in headers.items() if value == "own"] == ["X-Kept"]
    assert (headers["X-Api-Key"], headers["Accept-Encoding"]) == (OTHER_SECRET, "identity")


ALLOWED = {
    "GET read-only/": "/v1/",
    "GET read-only/public/a/b.txt?next=../x": "/v1/public/a/b.txt?next=../x",
    "GET read-only/%70ublic/?method=list": "/v1/public/?method=list",
    "POST read-only/items/7/notes": "/v1/items/7/notes",
}
FORBIDDEN = [
    "POST read-only/public/a",
    "get read-only/public/a",
    "PATCH api/a",
    "GET read-only/publicity",
    "GET read-only/PUBLIC/a",
    "GET read-only/items/7",
    "GET read-only/items/7/8/notes",
    "GET read-only/items/7/notes/",
    "GET read-only/private?/public/",
    "GET nothing/public",
]
AMBIGUOUS = [
    *("../x", "./x", "%2e%2e/x", "a%2Eb", "..%20/x", "a%2fb", "a%5Cb", "a\\b", "/x", "..;/x"),
    *("%252e", "a%00", "a%0d%0a", "a%3Fb", "a#b", "%c0%ae", "%zz", "\uff0e\uff0e/x"),
    *("a?_method=DELETE", "a?b;%5Fmethod=PUT", "a?$httpMethod=PUT"),
]


def test_only_the_listed_methods_and_paths_reach_upstream(session, api):
    def statuses(lines, rest="\r\n"):
        answers = value_of(session, f"[raw(line, {rest!r})[:12] for line in {list(lines)!r}]")
        return dict(zip(lines, map(status_of, answers), strict=True))

    api.requests.clear()
    ambiguous = [f"GET read-only/public/{path}" for path in AMBIGUOUS]
    assert statuses(FORBIDDEN) == dict.fromkeys(FORBIDDEN, 403)
    assert statuses(ambiguous) == dict.fromkeys(ambiguous, 400)
    for header in ("X-HTTP-Method-Override: PUT", "x_original_url: /x", "Content-Length: 1"):
        assert status_of(raw(session, "GET read-only/public/a", f"{header}\r\n\r\nx")) == 400
    assert api.requests == []
    assert statuses(ALLOWED) == dict.fromkeys(ALLOWED, 200)
    assert [seen["path"] for seen in api.requests] == list(ALLOWED.values())


def test_a_refusal_says_what_is_allowed(session):
    code = "requests.delete(os.environ['WARMCELL_SERVICE_READ_ONLY'] + '/a').raise_for_status()"
    assert "does not allow DELETE /a, only GET /public/**" in session.run(code)["error"]["message"]


def test_a_second_request_cannot_follow_the_first(session, api):
    api.requests.clear()
    raw(session, "POST api/first", "Content-Length: 1\r\n\r\nxGET /v1/second HTTP/1.1\r\n\r\n")
    raw(session, "GET api/third")
    assert [seen["path"] for seen in api.requests] == ["/v1/first", "/v1/third"]


def test_answers_without_a_body(session):
    head, empty = raw(session, "HEAD api/a"), raw(session, "DELETE api/empty")
    assert head.endswith("Content-Length: 12345\r\nConnection: close\r\n\r\n")
    assert empty.endswith("X-Done: yes\r\nConnection: close\r\n\r\n")


def test_a_redirect_is_the_clients_to_follow_without_the_secret(session, api):
    api.requests.clear()
    assert value_of(session, "requests.get(API + '/redirect').url") == api.url("/v1/landing")
    assert ["Authorization" in seen["headers"] for seen in api.requests] == [False]


@pytest.mark.parametrize("name", ["misnamed", "untrusted"])
def test_a_certificate_is_verified(session, api, stranger, name):
    api.requests.clear()
    answer = raw(session, f"GET {name}/a")
    assert (status_of(answer), "certificate" in answer) == (502, True)
    assert api.requests == stranger.requests == []


def test_the_upstream_proxy_is_honoured_and_libcurls_environment_is_not(
    server, session, api, proxy
):
    assert [status_of(raw(session, f"GET {name}/a")) for name in ("api", "proxied")] == [200, 200]
    [seen] = proxy.requests
    assert seen["path"] == api.rule("other.test")
    assert seen["headers"]["Proxy-Authorization"] == "Basic dXNlcjp3b3Jk"
    assert "Proxy-Authorization" not in api.requests[-1]["headers"]
    assert (server.folder / "tls-keys").read_text() == ""


# Echoes


def test_an_echo_in_the_head_is_scrubbed(session, api):
    answer = raw(session, "GET api/head")
    assert answer.startswith(f"HTTP/1.1 401 Bad {STARS}\r\n")
    assert f"X-Seen: {STARS}\r\nLocation: {api.url('/again')}?key={STARS}\r\n" in answer
    assert SECRET[:8] not in answer
    assert "earned" not in answer


def test_an_echo_in_the_body_is_scrubbed(session):
    assert value_of(session, "requests.get(API + '/bytewise').text") == f"<{STARS}>{STARS}"
    escaped = value_of(session, "requests.get(API + '/escaped').text")
    assert re.fullmatch(r'"\*+"( \*+){4}', escaped)


def test_where_the_chunks_end_does_not_depend_on_the_secret(session):
    right, wrong = (raw(session, f"GET api/guess?{guess}") for guess in (SECRET[:4], "nope"))
    assert right.split("\r\n\r\n")[1].replace(SECRET[:4], "nope") == wrong.split("\r\n\r\n")[1]


@pytest.mark.parametrize("path", ["gzip", "gzip_transfer", "garbage"])
def test_an_answer_that_cannot_be_scrubbed_is_withheld(session, path):
    answer = raw(session, f"GET api/{path}")
    assert status_of(answer) == 502
    assert ("compressed" in answer) == ("gzip" in path)
    assert SECRET not in answer


# Streams


@pytest.mark.parametrize("body", ["data", "iter([data[:5], data[5:]])", "b''"])
def test_an_upload_arrives_whole(session, body):
    code = f"data = bytes(range(256)) * 8192\nrequests.put(API + '/a', {body}).json()['sha256']"
    sent = b"" if body == "b''" else BLOCK * 2
    assert value_of(session, code) == hashlib.sha256(sent).hexdigest()


def test_a_client_that_expects_to_be_told_to_continue_is(session):
    head = "PUT /services/api/a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
    assert value_of(session, f"connect({head!r}).recv(100)") == b"HTTP/1.1 100 Continue\r\n\r\n"


def test_a_refused_upload_hears_why(session):
    assert value_of(session, "requests.put(API + '/early', bytes(8_000_000)).status_code") == 413


def test_a_truncated_answer_shows_as_one(session):
    assert (
        session.run("requests.get(API + '/truncated')")["error"]["name"] == "ChunkedEncodingError"
    )


def test_events_arrive_as_they_are_sent(session, api):
    session.ok("lines = requests.get(API + '/events', stream=True).iter_lines()")
    assert value_of(session, "next(lines), next(lines)") == (b"data: one", b"")
    api.go.release()
    assert value_of(session, "list(lines)") == [b"data: two", b""]


def test_a_client_that_does_not_read_holds_upstream_back(session, api):
    session.ok("import hashlib; answer = requests.get(API + '/flood', stream=True)")
    assert wait_until(lambda: api.stalls, "upstream can send no more")[0] < 40
    digest = value_of(session, "hashlib.sha256(answer.content).hexdigest()")
    assert digest == hashlib.sha256(BLOCK * api.flooded).hexdigest()


def test_an_upstream_that_does_not_read_holds_the_client_back(session, api):
    code = r"""
import select
own = connect("PUT /services/api/slow_reader HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
sent = 0
while sent < 60_000_000 and select.select([], [own], [], 0.5)[1]:
    own.sendall(b"1000\r\n" + bytes(4096) + b"\r\n")
    sent += 4096
sent"""
    sent = value_of(session, code)
    api.go.release()
    assert sent < 40_000_000
    answer = value_of(session, r"own.sendall(b'0\r\n\r\n'); own.makefile().read()")
    assert "200 OK" in answer
    assert api.requests[-1]["sha256"] == hashlib.sha256(bytes(sent)).hexdigest()


def test_calls_count_as_connections_until_their_clients_leave(new_session, api):
    session = prepared(new_session(network={"services": ["api"]}))
    session.ok("held = [requests.get(API + '/silence', stream=True) for _ in range(4)]")
    assert "max_session_egress" in raw(session, "GET api/a")
    session.ok("for answer in held: answer.close()")
    assert all(api.hung_up.acquire(timeout=30) for _ in range(4))
    wait_until(lambda: status_of(raw(session, "GET api/a")) == 200, "there is room again")

    session.run("requests.put(API + '/early', (bytes(1 << 20) for _ in range(200)))")
    assert "max_egress_mb" in raw(session, "GET api/a")


# Grants


def test_a_grant_comes_and_goes_with_no_restart(new_session, api):
    session = prepared(new_session())
    url = "os.environ.get('WARMCELL_SERVICE_API', 'unset')"
    assert "network.services" in raw(session, "GET api/a")
    assert value_of(session, url) == "unset"

    grant(session, "api")
    session.ok(f"answer = requests.get({url} + '/silence', stream=True)")
    grant(session, "read-only")
    assert api.hung_up.acquire(timeout=30)
    assert session.run("answer.content")["error"]["name"] == "ChunkedEncodingError"
    assert status_of(raw(session, "GET api/a")) == 403
    assert value_of(session, url) == "unset"


def test_a_grant_opens_no_other_way_to_the_host(new_session, api):
    session = prepared(new_session(network={"services": ["api"]}))
    assert session.run(f"requests.get({api.url()!r})")["network_denied"] == [api.rule()]


def test_a_tenant_has_only_its_own_services(server):
    key = server.client.post("/v1/keys", json={"tenant": "acme"}).json()["key"]
    acme = server.client_for(key)
    listed = acme.get("/v1/services")
    names = [service["name"] for service in listed.json()["services"]]
    assert names == ["read-only", "proxied", "misnamed", "untrusted"]
    assert listed.json()["services"][0]["variable"] == "WARMCELL_SERVICE_READ_ONLY"
    assert OTHER_SECRET not in listed.text

    own = acme.session(network={"services": ["read-only"]})
    wanted = {"network": {"services": ["api"]}}
    for refused in (
        acme.post("/v1/sessions", json=wanted),
        acme.patch(own.path, json=wanted),
        acme.post(f"{own.path}/fork", json=wanted),
    ):
        assert 'no service named "api"' in error_of(refused, 400)["message"]
    own.delete()


def test_a_narrow_key_cannot_grant_a_service(server, session):
    made = server.client.post("/v1/keys", json={"session_id": session.id, "may": ["manage"]})
    narrow = server.client_for(made.json()["key"])
    assert narrow.patch(session.path, json={"metadata": {"a": "b"}}).status_code == 200
    error_of(narrow.patch(session.path, json={"network": {"services": ["api"]}}), 403)


def test_calls_are_audited_without_their_queries(server, new_session):
    session = prepared(new_session(network={"services": ["api", "untrusted"]}))
    for line in ("GET api/a?private", "PATCH api/b", "GET untrusted/c", "GET proxied/d"):
        raw(session, line)
    found = server.client.get("/v1/audit", params={"session": session.id, "action": "service"})
    calls = [(*one["detail"].values(), one["outcome"]) for one in found.json()["records"]]
    assert calls == [
        ("api", "GET", "/a", 200, "ok"),
        ("api", "PATCH", "/b", None, "forbidden"),
        ("untrusted", "GET", "/c", None, "unavailable"),
        ("proxied", "GET", "/d", None, "forbidden"),
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"network": {"services": "api"}},
        {"network": {"services": [7]}},
        {"network": {"services": ["api"] * 65}},
        {"env": {"WARMCELL_SERVICE_API": "x"}},
    ],
)
def test_a_malformed_grant_is_refused(server, settings):
    refused = server.client.post("/v1/sessions", json=settings)
    assert "network.services" in error_of(refused, 400)["message"]


# The secret's whereabouts

SEARCH = r"""
import glob, os, re

def places(backwards):
    # The text is never spelled out here, or this would find itself.
    pattern = re.compile(b"".join(b"[%s]" % re.escape(bytes([c])) for c in backwards[::-1]))
    found = set()
    for process in glob.glob("/proc/[0-9]*"):
        try:
            if pattern.search(open(process + "/environ", "rb").read()):
                found.add("environment")
            with open(process + "/mem", "rb", 0) as memory:
                for line in open(process + "/maps").readlines():
                    start, end = (int(part, 16) for part in line.split()[0].split("-"))
                    size = end - start if " rw" in line else 0
                    if size and pattern.search(os.pread(memory.fileno(), size, start)):
                        found.add("memory")
        except OSError:
            pass
    for top in ("/home/user", "/tmp", "/run", "/etc", "/dev/shm"):
        for folder, _, names in os.walk(top):
            for path in (os.path.join(folder, name) for name in names):
                if not os.path.islink(path) and os.path.isfile(path):
                    if pattern.search(open(path, "rb").read()):
                        found.add("files")
    return sorted(found)
"""


def test_the_secret_is_nowhere_in_the_sandbox(new_session):
    control = "control-Hh27dk1Pq"
    session = prepared(new_session(network={"services": ["api"]}, env={"CONTROL": control}))
    session.ok(
        """kept = [raw("GET api/" + path) for path in "a head bytewise gzip garbage".split()]
open("answers", "w").write(repr(kept) + os.environ["CONTROL"])
import subprocess; child = subprocess.Popen(["sleep", "1000"])"""
    )
    session.ok(SEARCH)
    assert value_of(session, f"places({SECRET[::-1].encode()!r})") == []
    found = value_of(session, f"places({control[::-1].encode()!r})")
    assert found == ["environment", "files", "memory"]


def writable_memory(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if " rw" in line:
                with suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


def test_the_secret_is_in_no_helper_no_log_and_no_state(server, session):
    def held(pieces):
        texts = (SECRET, OTHER_SECRET, "OTHER_KEY")
        return {text for piece in pieces for text in texts if text.encode() in piece}

    raw(session, "GET api/garbage")
    files = [server.log_path, *(path for path in server.state.iterdir() if path.is_file())]
    assert held(path.read_bytes() for path in files) == set()

    # The janitor alone is a fork that runs no new program, so it has the variable's name.
    [janitor] = server.processes("warmcell-janito")
    try:
        assert held(writable_memory(janitor)) == {"OTHER_KEY"}
        for name in ("warmcell-anchor", "warmcell-launch", "warmcell-templ"):
            assert held(writable_memory(*server.processes(name))) == set()
    except PermissionError:
        pytest.skip("this user may not read other processes' memory")


# What a grant outlasts


def test_a_grant_survives_a_fork_a_pause_and_restarts_but_not_the_operators_withdrawal(
    server, session
):
    def call(name):
        return f"requests.get(os.environ['WARMCELL_SERVICE_{name}']).status_code"

    parent = server.session(network={"services": ["api", "read-only"]})
    [forked] = server.client.post(f"{parent.path}/fork", json={}).json()["sessions"]
    parent.delete()
    child = Session(server.client, forked)
    for action in ("restart", "pause"):
        assert server.client.post(f"{child.path}/{action}").status_code == 200
        assert value_of(prepared(child), call("API")) == 200

    config = server.folder / "config"
    config.write_text(config.read_text().replace("acme, default", "acme"))
    assert server.stop() == 0
    child.client = session.client = server.start().client
    assert value_of(child, f"{call('API')}, {call('READ_ONLY')}") == (200, 403)
    grant(child, "read-only", "proxied")
    child.delete()


def test_denying_everything_at_e2bs_door_withdraws_services_too(server):
    with Sandbox.create(**e2b_clients.options(server, ADMIN_KEY)) as sandbox:
        path = f"/v1/sessions/{sandbox.sandbox_id}"
        granted = server.client.patch(path, json={"network": {"services": ["api"]}})
        assert granted.json()["network"]["services"] == ["api"]
        sandbox.update_network({"deny_out": [ALL_TRAFFIC]})
        assert server.client.get(path).json()["network"]["services"] == []
