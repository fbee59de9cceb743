"""What every request passes through: the key, Host and Origin, framing, JSON and the log."""

import re
import uuid

import pytest

from .harness import ADMIN_KEY, ISOLATION, error_of, wait_until
from .raw_http import Connection, cell_request, exchange, head

JSON = {"Content-Type": "application/json"}


def post_text(session, body, headers=JSON):
    return session.client.post(f"{session.path}/execute", content=body, headers=headers)


def log_lines_with(server, text):
    """Once every request that has been answered is in the log."""
    fence = uuid.uuid4().hex
    server.client.get(f"/{fence}")
    wait_until(lambda: fence in server.log(), "the log has caught up")
    return [line for line in server.log().splitlines() if text in line]


def test_health_needs_no_key_and_info_does(server):
    anyone = server.client_for(None)
    assert anyone.get("/healthz").json() == {"status": "ok"}
    error_of(anyone.get("/v1/info"), 401)
    info = server.client.get("/v1/info").json()
    assert re.fullmatch(r"\d+\.\d+\.\d+.*", info["version"])
    assert info["sandbox"]["isolation"] == ISOLATION
    assert "seccomp" in info["sandbox"]["layers"]
    assert (info["limits"]["timeout_s"], info["limits"]["max_json_bytes"]) == (60, 16 << 20)


@pytest.mark.parametrize(
    "wrong", ["Bearer", f"Bearer {ADMIN_KEY}x", f"Bearer {ADMIN_KEY[:-1]}", ADMIN_KEY, "Basic YTpi"]
)
def test_only_the_exact_key_is_accepted(server, wrong):
    def info(authorization):
        return server.client.get("/v1/info", headers={"Authorization": authorization})

    assert info(f"bearer  {ADMIN_KEY}").status_code == 200
    assert error_of(info(wrong), 401)["code"] == "unauthorized"
    assert info(wrong).headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost", 200),
        ("LOCALHOST:8420", 200),
        ("[::1]:8420", 200),
        ("other.invalid", 403),
        ("localhost.other.invalid", 403),
        ("127.0.0.1.other.invalid", 403),
        ("localhost@other.invalid", 400),
        ("localhost/path", 400),
        (None, 400),
    ],
)
def test_the_host_header_must_name_this_server(server, host, status):
    assert exchange(server, head("GET", "/v1/info", host=host)).status == status


@pytest.mark.parametrize("origin", ["http://other.invalid", "null", "http://127.0.0.1:1", "{}0"])
def test_only_the_servers_own_origin_may_call_it(server, origin):
    assert server.client.get("/v1/info", headers={"Origin": server.url}).status_code == 200
    for method in "GET", "OPTIONS":
        headers = {"Origin": origin.format(server.url)}
        response = server.client.request(method, "/v1/info", headers=headers)
        assert error_of(response, 403)["code"] == "origin_not_allowed"
        assert "Access-Control-Allow-Origin" not in response.headers


def test_the_public_url_and_allowed_hosts_are_answered_to(new_server):
    public = "https://cells.invalid"
    flags = "--public-url", f"{public}/prefix/", "--allow-hosts", "a.invalid,b.invalid"
    server = new_server("--pool", 0, *flags).start()
    for host, status in ("cells.invalid", 200), ("b.invalid:80", 200), ("c.invalid", 403):
        assert server.client.get("/v1/info", headers={"Host": host}).status_code == status
    assert server.client.get("/v1/info", headers={"Origin": public}).status_code == 200
    (artifact,) = server.session().ok("open('a', 'w').close()")["artifacts"]
    assert artifact["url"].startswith(f"{public}/prefix/v1/sessions/")


def test_an_unknown_route_or_method_is_a_json_error(server):
    assert error_of(server.client.get("/v1/nothing"), 404)["code"] == "route_not_found"
    response = server.client.put("/v1/sessions")
    assert error_of(response, 405)["code"] == "method_not_allowed"
    assert {"GET", "POST"} <= set(response.headers["Allow"].split(", "))


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"null",
        b'"1"',
        b"{'code': '1'}",
        b'{"code": "1",}',
        b'{"code": "1"} {}',
        b'{"code": "1"}\0',
        b'{"code": "1", "code": "2"}',
        b'{"code": "1\n2"}',
        b'{"code": "\\x41"}',
        b'{"code": "\xff"}',
        b'{"code\\u0000x": "1"}',
        b'{"code": "1", "timeout_s": NaN}',
        b'{"code": "1", "timeout_s": 1e999}',
        b'{"code": "1", "max_output_chars": 99999999999999999999999}',
        '{"code": "1"}'.encode("utf-16"),
        b"[" * 100_000,
    ],
    ids=lambda body: ascii(body[:40]),
)
def test_malformed_json_is_a_400_and_runs_nothing(session, body):
    before = session.ok("1")["execution_count"]
    assert error_of(post_text(session, body), 400)["code"] in ("invalid_json", "invalid_request")
    assert session.ok("1")["execution_count"] == before + 1


@pytest.mark.parametrize(
    "body",
    [
        '\ufeff{"code": "\'🙂\'"}',
        '{\r\n\t"code": "\'🙂\'"\r\n}\r\n',
        '{"code": "\'\\ud83d\\ude42\'"}',
        " " * 200_000 + '{"code": "\'🙂\'"}',
    ],
    ids=["bom", "crlf", "escaped", "padded"],
)
def test_json_as_other_tools_write_it_is_accepted(session, body):
    data = body.encode()
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    for content in data, iter([data[:2], data[2:-4], data[-4:]]):
        assert post_text(session, content, headers).json()["result"] == "'🙂'"


@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_a_body_must_say_that_it_is_json(session, kind):
    response = post_text(session, '{"code": "1"}', {"Content-Type": kind} if kind else {})
    assert "Content-Type: application/json" in error_of(response, 415)["message"]
    assert post_text(session, '{"code": "1"}').status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        ["Content-Length: 5", "Content-Length: 0"],
        ["Content-Length: 5", "Transfer-Encoding: chunked"],
        ["Content-Length: 5, 5"],
        ["Content-Length: +5"],
        ["Content-Length: -1"],
        ["Content-Length : 5"],
        ["Content-Length: 99999999999999999999"],
        ["Transfer-Encoding: gzip, chunked"],
        ["Transfer-Encoding: chunked", "Transfer-Encoding: identity"],
        ["Content-Length: 5", "Host: localhost"],
        ["Content-Length: 5", "Authorization: Bearer other"],
    ],
    ids=str,
)
def test_ambiguous_framing_is_refused_and_ends_the_connection(server, session, headers):
    with Connection(server) as connection:
        first = head("PUT", session.file_url("first"), *headers) + b"0\r\n\r\n"
        connection.send(first + head("PUT", session.file_url("second")))
        statuses = re.findall(rb"HTTP/1\.1 (\d+)", connection.rest())
    assert statuses
    assert set(statuses) <= {b"400", b"413"}
    assert session.client.get(f"{session.path}/files").json()["entries"] == []


@pytest.mark.parametrize(
    "garbage",
    [b"\x16\x03\x01\x02\0\x01\r\n\r\n", b"GET\r\n\r\n", b"GET / HTTP/9.9\r\n\r\n", b" \r\n\r\n"],
    ids=["tls", "no-target", "version", "blank"],
)
def test_what_is_not_http_ends_only_its_own_connection(server, garbage):
    with Connection(server) as connection:
        connection.send(garbage)
        assert b" 200 " not in connection.rest()
    assert server.client.get("/healthz").status_code == 200


def test_a_client_that_expects_100_continue_is_told_to_go_on(server, session):
    with Connection(server) as connection:
        expect = "Content-Length: 4", "Expect: 100-continue"
        connection.send(head("PUT", session.file_url("a"), *expect))
        assert connection.reply().status == 100
        connection.send(b"text")
        assert connection.reply().json() == {"path": "a", "size": 4}


def test_a_client_that_expects_100_continue_is_refused_before_its_body(server):
    expect = "Content-Length: 4", "Expect: 100-continue"
    assert exchange(server, head("PUT", "/v1/sessions/absent/files/a", *expect)).status == 404


def test_a_client_that_sends_its_whole_body_first_still_reads_the_refusal(server):
    response = server.client.put("/v1/sessions/absent/files/a", content=bytes(20 << 20))
    assert error_of(response, 404)["code"] == "session_not_found"


@pytest.mark.parametrize("pipelined", [False, True], ids=["in-turn", "pipelined"])
def test_one_connection_serves_many_requests_whatever_their_outcome(server, session, pipelined):
    steps = [
        (head("PUT", session.file_url("a"), "Content-Length: 4") + b"text", 201),
        (head("HEAD", session.file_url("a")), 200),
        (head("HEAD", session.file_url("b")), 404),
        (head("HEAD", "/healthz"), 200),
        (head("POST", "/v1/nothing", "Content-Length: 4") + b"text", 404),
        (cell_request(session, "1"), 200),
        (head("DELETE", session.file_url("a")), 204),
        (head("GET", session.file_url("a")), 404),
    ]
    with Connection(server) as connection:
        if pipelined:
            connection.send(b"".join(request for request, _ in steps))
        for request, status in steps:
            if not pipelined:
                connection.send(request)
            assert connection.reply(with_body=not request.startswith(b"HEAD")).status == status


def test_each_request_is_one_log_line_without_secrets(server, new_session):
    session = new_session(env={"A": "secret-env"})
    code = "print('secret-' + 'output'); open('a', 'w').write('secret-code')"
    url = session.ok(code)["artifacts"][0]["url"]
    server.client_for(None).get(url)
    server.client_for("secret-wrong-key").get(session.path)

    lines = [line.split()[1:4] for line in log_lines_with(server, session.id)]
    assert sorted(lines) == [
        ["GET", session.path, "401"],
        ["GET", f"{session.path}/download/a", "200"],
        ["POST", f"{session.path}/execute", "200"],
    ]
    for secret in "secret-", ADMIN_KEY, url.partition("signature=")[2]:
        assert secret not in server.log()


@pytest.mark.parametrize("trick", ["%0D%0Aforged", "\x1b[2Jforged", "\x0bforged", "\xc2\x85forged"])
def test_a_path_cannot_add_lines_or_control_codes_to_the_log(server, trick):
    mark = uuid.uuid4().hex
    status = exchange(server, head("GET", f"/{mark}{trick}")).status
    if status == 301:  # From 1.0 on, libmicrohttpd itself asks for blanks to be encoded.
        assert mark not in server.log()
        return
    assert status in (400, 404)
    (line,) = log_lines_with(server, mark)
    assert "forged" in line
    assert line.isprintable()
