"""Ordinary clients through the proxy, and approving what they were refused."""

import hashlib
import socket

import pytest

from tests.api.containment import LINGER, start_cell, value_of
from tests.api.executions import cancel, fetch, json_of, stdout_of, submit_command
from tests.api.harness import PATIENCE, Session, error_of, wait_until

from .origins import BLOCK


@pytest.fixture(scope="module")
def session(new_module_session, plain, secure):
    return new_module_session(network={"allow": [plain.rule(), secure.rule()]})


@pytest.fixture(params=["plain", "secure"])
def origin(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "code",
    [
        "import requests; len(requests.get(URL).content)",
        "import urllib.request; len(urllib.request.urlopen(URL).read())",
        "import pandas; len(pandas.read_csv(URL).to_csv(index=False))",
    ],
)
def test_libraries_need_no_change(session, origin, code):
    assert value_of(session, f"URL = {origin.url('/table.csv')!r}\n{code}") == 12


def test_a_large_download_arrives_whole(session, origin):
    digest = hashlib.sha256(BLOCK * 20).hexdigest()
    assert digest in stdout_of(session, f"curl -sS {origin.url('/mb/20')} | sha256sum")


@pytest.mark.parametrize("body", ["data", "iter([data[:5], data[5:]])"])
def test_a_large_upload_arrives_whole(session, origin, body):
    code = (
        f"import requests; data = bytes(3_000_000)\nrequests.post({origin.url()!r}, {body}).json()"
    )
    assert value_of(session, code + "['sha256']") == hashlib.sha256(bytes(3_000_000)).hexdigest()


def test_a_refusal_says_what_to_ask_for_and_an_approval_needs_no_restart(new_session, origin):
    session = new_session()
    code = f"import pandas; len(pandas.read_csv({origin.url('/table.csv')!r}))"
    refused = session.run(code)
    assert refused["network_denied"] == [origin.rule()]
    assert f"may not reach {origin.rule()}" in refused["error"]["message"]
    session.client.patch(session.path, json={"network": {"allow": refused["network_denied"]}})
    allowed = session.ok(code)
    assert (allowed["result"], allowed["network_denied"]) == ("2", [])


def test_a_tls_name_must_be_the_one_that_was_approved(session, secure):
    def curl(name):
        way = f"--connect-to {secure.rule(name)}:{secure.rule()}"
        return stdout_of(session, f"curl -sS {way} {secure.url('/table.csv', name)} 2>&1 || :")

    assert "a,b" in curl("data.test")
    assert "access denied" in curl("other.test")


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
def test_an_allowed_name_cannot_lead_to_the_servers_own_machine(new_session, plain, name):
    session = new_session(network={"allow": [plain.rule(name), plain.rule()]})
    assert "allow_addresses" in stdout_of(session, f"curl -sS --noproxy '' {plain.url('/', name)}")
    assert "sha256" in stdout_of(session, f"curl -sS --noproxy '' {plain.url()}")


def exchange(session, request):
    """All that the proxy answers to these bytes."""
    code = f"""import socket
with socket.create_connection(('127.0.0.1', 61080)) as proxy:
    proxy.sendall({request.encode()!r})
    answer = proxy.makefile('rb').read().decode()
answer"""
    return value_of(session, code)


def test_a_sessions_list_lies_within_the_operators(server, session, plain):
    for rule in ("*", "data.test", plain.rule("*.test"), plain.rule("unlisted.test")):
        wider = {"network": {"allow": [rule]}}
        for response in (
            server.client.post("/v1/sessions", json=wider),
            server.client.patch(session.path, json=wider),
        ):
            assert "allow_network" in error_of(response, 400)["message"]
    assert " 200 " in exchange(session, f"GET {plain.url()} HTTP/1.1\r\n\r\n")


def test_a_refusal_says_whom_to_ask_and_reaches_no_origin(session, plain, secure):
    seen = len(plain.requests)
    answer = exchange(session, f"GET {plain.url('/', 'other.test')} HTTP/1.1\r\n\r\n")
    assert answer.startswith("HTTP/1.1 403 ") and "network.allow" in answer
    answer = exchange(session, f"CONNECT {plain.rule('unlisted.test')} HTTP/1.1\r\n\r\n")
    assert answer.startswith("HTTP/1.1 403 ") and "Ask the operator" in answer
    assert "32 KiB" in exchange(session, f"GET {plain.url()} HTTP/1.1\r\nA: {'a' * 33000}\r\n\r\n")
    assert len(plain.requests) == seen


def test_only_one_request_with_the_urls_own_host_is_passed_on(session, plain):
    seen = len(plain.requests)
    first = f"POST {plain.url('/first')} HTTP/1.1\r\nHost: other.test\r\nContent-Length: 1\r\n\r\na"
    answer = exchange(session, first + "GET /second HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert answer.startswith("HTTP/1.1 200 OK\r\nConnection: close\r\n")
    [request] = plain.requests[seen:]
    assert (request["path"], request["headers"]["Host"]) == ("/first", plain.rule())


def test_a_client_that_keeps_connections_alive_loses_no_request(session, origin):
    code = "import requests; kept = requests.Session()\n"
    code += f"[kept.post({origin.url()!r} + str(n), 'x').json()['path'] for n in range(20)]"
    assert value_of(session, code) == [f"/{n}" for n in range(20)]


def test_the_authorities_are_the_operators_and_tls_is_not_intercepted(session, secure, certificate):
    assert stdout_of(session, "cat $SSL_CERT_FILE") == certificate[0].read_text()
    shown = stdout_of(session, f"curl -sS -o /dev/null -w '%{{certs}}' {secure.url()}")
    assert certificate[0].read_text() in shown
    hosts = "curl -sS --cacert /etc/ssl/certs/ca-certificates.crt"
    assert "curl: (60)" in stdout_of(session, f"{hosts} {secure.url()} 2>&1 || :")


def test_the_proxy_is_the_only_way_out(session, plain):
    """With no name server and no datagram that leaves, DNS is none."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30 * PATIENCE)
        code = f"""import os, socket
socket.socket(type=socket.SOCK_DGRAM).sendto(b'cell', {listener.getsockname()!r})
(socket.socket().connect_ex(('127.0.0.1', {plain.port})) != 0, os.path.exists('/etc/resolv.conf'),
 'data.test' in open('/etc/hosts').read(), open('/proc/net/route').readlines()[1:])"""
        assert value_of(session, code) == (True, False, False, [])
        listener.sendto(b"control", listener.getsockname())
        assert listener.recv(100) == b"control"


def test_an_interrupt_overtakes_a_download(session, plain):
    path = "/mb/15000"
    download = submit_command(session, f"curl -sS -o /dev/null {plain.url(path)}")
    wait_until(lambda: plain.requests and plain.requests[-1]["path"] == path, "it has begun")
    cell = start_cell(session, LINGER)
    session.client.post(f"{session.path}/interrupt")
    reply = json_of(cell.result())
    assert (reply["status"], reply["kernel_state"]) == ("interrupted", "kept")
    assert fetch(session, download)["status"] == "running"
    cancel(session, download)


def test_a_fork_has_its_parents_list_and_then_its_own(new_session, plain):
    parent = new_session(network={"allow": [plain.rule()]})
    [described] = json_of(parent.client.post(f"{parent.path}/fork", json={}), 201)["sessions"]
    child = Session(parent.client, described)
    json_of(parent.client.patch(parent.path, json={"network": {"allow": []}}))
    request = f"GET {plain.url()} HTTP/1.1\r\n\r\n"
    assert " 200 " in exchange(child, request) and " 403 " in exchange(parent, request)
    child.delete()
