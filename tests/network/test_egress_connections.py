"""How connections end, their limits, and an upstream proxy, on a server that allows any name.

Only data.test is pinned. Other names go to the tests' own proxy, so none is resolved.
"""

import socket
import struct
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from tests.api.containment import MIB, as_flags, covers, serving, value_of
from tests.api.executions import json_of, stdout_of
from tests.api.harness import PATIENCE, wait_until

from .egress_origins import CREDENTIALS, PASSWORD, WHEEL, Forge, Upstream, make_repository
from .origins import Origin

LIMITS = {"max_session_egress": 3, "max_egress": 4, "max_egress_mb": 8}

HELPERS = """
import socket, struct

def tunnel(target):
    "Returns the proxy's first line, and the socket."
    near = socket.create_connection(('127.0.0.1', 61080))
    near.sendall(f'CONNECT {target} HTTP/1.1\\r\\n\\r\\n'.encode())
    head = b''
    while not head.endswith(b'\\r\\n\\r\\n'):
        head += near.recv(1)
    return head.decode().splitlines()[0], near

def rest(near):
    try:
        return near.makefile('rb').read()
    except ConnectionResetError:
        return 'reset'
"""


@pytest.fixture(scope="module")
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(30 * PATIENCE)
        yield listening


@pytest.fixture(scope="module")
def unused():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture(scope="module")
def forges(tmp_path_factory, certificate):
    with Origin(Forge) as plain, Origin(Forge, certificate) as secure:
        plain.repository = secure.repository = make_repository(tmp_path_factory.mktemp("forge"))
        yield {"http": plain, "https": secure}


@pytest.fixture(scope="module")
def upstream(secure):
    with Origin(Upstream) as proxy:
        proxy.tunnel_port = secure.port
        yield proxy


@pytest.fixture(scope="module")
def rules(listener, unused, forges, plain):
    ports = (listener.getsockname()[1], unused, plain.port, *(it.port for it in forges.values()))
    return ["*", *(f"*:{port}" for port in ports)]


@pytest.fixture(scope="module")
def server(tmp_path_factory, certificate, upstream, rules):
    settings = {
        "allow_network": ",".join(rules),
        "pin_hosts": "data.test=127.0.0.1",
        "upstream_proxy": f"http://me:{quote(PASSWORD)}@127.0.0.1:{upstream.port}",
        "no_proxy": "127.0.0.1",
        "allow_addresses": "127.0.0.1",
        "ca_file": certificate[0],
    }
    with serving(tmp_path_factory, *as_flags(settings | LIMITS)) as own:
        yield own


@pytest.fixture
def new_user(new_session, rules):
    def make():
        session = new_session(network={"allow": rules})
        session.ok(HELPERS)
        return session

    return make


@pytest.fixture
def session(new_user):
    return new_user()


@pytest.fixture
def connect(listener):
    """Opens a tunnel, whose end in the cell is `name`, and returns the origin's end."""
    with ExitStack() as ends:

        def open_tunnel(session, name="near", host="data.test"):
            code = f"line, {name} = tunnel('{host}:{listener.getsockname()[1]}'); line"
            assert " 200 " in value_of(session, code)
            far = ends.enter_context(listener.accept()[0])
            far.settimeout(30 * PATIENCE)
            return far

        yield open_tunnel


def rest(far):
    try:
        with far.makefile("rb") as stream:
            return stream.read()
    except ConnectionResetError:
        return "reset"


def curl(session, url):
    return stdout_of(session, f"curl -sS --noproxy '' {url} 2>&1 || :")


# Programs


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_git_clones(session, forges, scheme):
    url = forges[scheme].url("/repository")
    assert stdout_of(session, f"git clone -q {url} && cat repository/notes.txt") == "cloned"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_pip_downloads(session, forges, scheme):
    flags = f"-q --disable-pip-version-check --index-url {forges[scheme].url('/simple')}"
    flags += " --trusted-host data.test" if scheme == "http" else ""
    assert stdout_of(session, f"python -m pip download {flags} tiny && ls") == f"{WHEEL}\n"


# Endings


def test_the_cell_can_finish_speaking_and_still_listen(session, connect):
    far = connect(session)
    session.ok("near.sendall(b'question'); near.shutdown(socket.SHUT_WR)")
    assert rest(far) == b"question"
    far.sendall(bytes(MIB))
    far.close()
    assert value_of(session, f"rest(near) == bytes({MIB})")


def test_the_origin_can_speak_first_finish_and_still_listen(session, connect):
    far = connect(session)
    far.sendall(b"greeting")
    far.shutdown(socket.SHUT_WR)
    assert value_of(session, "rest(near)") == b"greeting"
    session.ok("near.sendall(b'answer'); near.close()")
    assert rest(far) == b"answer"


def test_a_reset_is_passed_on_as_one(session, connect):
    linger = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    far = connect(session)
    far.setsockopt(*linger)
    far.close()
    assert value_of(session, "rest(near)") == "reset"

    far = connect(session)
    session.ok(f"near.setsockopt(*{linger!r}); near.close()")
    assert rest(far) == "reset"


def test_narrowing_cuts_only_what_is_no_longer_allowed(session, connect, listener):
    cut, kept = connect(session, "cut"), connect(session, "kept", "127.0.0.1")
    narrower = [f"127.0.0.1:{listener.getsockname()[1]}"]
    json_of(session.client.patch(session.path, json={"network": {"allow": narrower}}))
    assert rest(cut) == value_of(session, "rest(cut)") == "reset"
    session.ok("kept.sendall(b'still here'); kept.close()")
    assert rest(kept) == b"still here"


def test_a_pause_cuts_connections_and_keeps_the_list(session, connect):
    far = connect(session)
    json_of(session.client.post(f"{session.path}/pause"))
    assert rest(far) == "reset"
    connect(session)


def test_an_origin_that_is_not_there_is_named(session, unused):
    line = value_of(session, f"tunnel('data.test:{unused}')[0]")
    assert line == "HTTP/1.1 502 warmcell: cannot connect to data.test: Connection refused"


# Limits


@covers("max_session_egress", "max_egress")
def test_connections_are_limited_for_a_session_and_for_the_server(new_user, connect, listener):
    def try_another(session):
        return value_of(session, f"tunnel('data.test:{listener.getsockname()[1]}')[0]")

    first, second = new_user(), new_user()
    far, *_ = [connect(first, name) for name in "abc"]
    assert " 429 " in try_another(first) and "(max_session_egress)" in try_another(first)
    connect(second)
    assert " 429 " in try_another(second) and "(max_egress)" in try_another(second)

    far.close()
    first.ok("a.close()")
    wait_until(lambda: " 200 " in try_another(second), "there is room again")
    listener.accept()[0].close()


@covers("max_egress_mb")
def test_traffic_is_limited_both_ways_and_for_a_sessions_whole_life(new_user, plain):
    session = new_user()
    session.ok(f"import requests; requests.post({plain.url('/mb/3')!r}, bytes(4 << 20))")
    reply = session.run(f"requests.get({plain.url('/mb/1')!r})")
    assert reply["status"] == "error" and "max_egress_mb" in reply["error"]["message"]
    json_of(session.client.post(f"{session.path}/pause"))
    assert "max_egress_mb" in curl(session, plain.url())
    assert "sha256" in curl(new_user(), plain.url())


# The upstream proxy


@pytest.mark.parametrize(
    ("url", "asked", "answer"),
    [
        ("https://other.test/table.csv", "other.test:443", "a,b"),
        ("http://other.test/a?b", "http://other.test/a?b", "from upstream"),
    ],
)
def test_the_upstream_proxy_gets_the_name_and_the_operators_credentials(
    session, upstream, url, asked, answer
):
    assert answer in curl(session, f"--proxy-user cell:forged {url}")
    request = upstream.requests[-1]
    assert (request["path"], request["headers"]["Proxy-Authorization"]) == (asked, CREDENTIALS)


@pytest.mark.parametrize(("host", "says"), [("blocked", "answered 407"), ("silent", "no answer")])
def test_its_refusal_is_told_without_the_credentials(server, session, host, says):
    told = value_of(session, f"line, near = tunnel('{host}.test:443'); line + rest(near).decode()")
    assert " 502 " in told and says in told
    for text in (told, server.log(), stdout_of(session, "env")):
        assert CREDENTIALS.split()[1] not in text and quote(PASSWORD) not in text


def test_it_is_not_asked_for_what_is_direct_or_private(session, upstream, plain):
    seen = len(upstream.requests)
    for host in ("data.test", "127.0.0.1"):
        assert "sha256" in curl(session, plain.url("/", host))
        assert "Proxy-Authorization" not in plain.requests[-1]["headers"]
    for host in ("localhost", "a.localhost", "127.0.0.2"):
        assert "allow_addresses" in curl(session, plain.url("/", host))
    assert len(upstream.requests) == seen


@pytest.mark.parametrize("port", [80, 443])
def test_a_tunnel_to_a_usual_port_must_carry_tls(session, port):
    code = f"""line, near = tunnel('other.test:{port}')
near.sendall(b'GET / HTTP/1.1\\r\\nHost: elsewhere.test\\r\\n\\r\\n')
assert rest(near) == b''
raise OSError(line)"""
    message = session.run(code)["error"]["message"]
    assert " 200 " in message and "did not begin with TLS" in message
