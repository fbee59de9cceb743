"""Each kind of traffic, through the nginx configuration in deploy/."""

import hashlib
import json
import os
import ssl
import subprocess
import sys
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from tests.api.containment import MIB, refusal, unfinished_uploads
from tests.api.executions import outcome, stream_cell, text_of
from tests.api.harness import ADMIN_KEY, PATIENCE, ROOT, Client, wait_until
from tests.api.running_cells import until_file
from tests.compat.jupyter_clients import Channel
from tests.network.origins import make_certificate

from .support import find_program, reserved_port, warmcell

MAIN_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    access_log access.log;
    include warmcell.conf;
}
"""


@contextmanager
def nginx(folder, port, upstream_port):
    """Gives a client with the admin key. Only what an operator would change is changed."""
    program = find_program("nginx", "nginx/usr/sbin")
    certificate, key = make_certificate(folder)
    config = (ROOT / "deploy/nginx/warmcell.conf").read_text()
    for shipped, own in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8420": f"127.0.0.1:{upstream_port}",
        "/etc/ssl/warmcell/fullchain.pem": certificate,
        "/etc/ssl/warmcell/privkey.pem": key,
        "/var/log/nginx": folder,
    }.items():
        assert shipped in config
        config = config.replace(shipped, str(own))
    (folder / "warmcell.conf").write_text(config)
    (folder / "nginx.conf").write_text(MAIN_CONFIG)

    trust = ssl.create_default_context(cafile=certificate)
    client = Client(
        base_url=f"https://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {ADMIN_KEY}"},
        verify=trust,
        timeout=100 * PATIENCE,
        trust_env=False,
    )
    client.trust, client.certificate, client.folder = trust, certificate, folder
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_until(lambda: process.poll() or (folder / "nginx.pid").exists(), "nginx listens")
        assert process.returncode is None
        yield client
    finally:
        client.close()
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def proxy(operated, tmp_path_factory):
    with nginx(tmp_path_factory.mktemp("nginx"), operated.public_port, operated.port) as client:
        yield client


@pytest.fixture
def session(server, proxy):
    return proxy.session()


def logs_of(proxy, awaited):
    def read():
        return "".join(path.read_text() for path in proxy.folder.glob("*.log"))

    wait_until(lambda: awaited in read(), "nginx has logged it")
    return read()


def test_a_cell_and_its_signed_link(server, proxy, session):
    reply = session.post_cell("open('é 1%.txt', 'w').write('made')")
    link = reply.json()["artifacts"][0]["url"]
    assert link.startswith(f"{server.public_url}/")
    download = proxy.get(link, headers={"Authorization": ""})
    assert download.text == "made"
    logged = logs_of(proxy, f"request={download.headers['X-Request-Id']}")
    assert link.partition("signature=")[2] not in logged


def test_output_arrives_before_the_cell_ends_and_leaving_interrupts_it(session):
    with stream_cell(session, f"print('early')\n{until_file('never')}") as stream:
        left = stream.next("start")["id"]
        assert text_of(stream.until("output")).startswith("early")
    assert outcome(session, left)["status"] == "interrupted"


def test_a_large_upload_is_passed_on_as_it_arrives(server, session):
    block = os.urandom(MIB)

    def body():
        yield from [block] * 4
        wait_until(lambda: unfinished_uploads(server), "the server has some of it")
        yield from [block] * 28

    assert session.upload("large", body())["size"] == 32 * MIB
    assert hashlib.sha256(session.download("large")).digest() == hashlib.sha256(block * 32).digest()


def test_jupyters_websocket_with_its_token_in_the_query(server, proxy):
    kernel = proxy.post("/api/kernels").json()["id"]
    url = f"wss://127.0.0.1:{server.public_port}/api/kernels/{kernel}/channels?token={ADMIN_KEY}"
    with connect(url, ssl=proxy.trust, proxy=None, origin=server.public_url) as socket:
        assert Channel(socket).run("6 * 7").result == "42"
    assert ADMIN_KEY not in logs_of(proxy, "/channels 101")


def test_the_notebooks_sign_in(server, proxy):
    flags = ("--state-dir", server.state, "--public-url", server.public_url)
    page, code = warmcell("link", *flags).stdout.strip().split("#code=")
    stranger = {"Authorization": "", "Origin": server.public_url}
    policy = proxy.get(page).headers["Content-Security-Policy"]
    assert f"script-src 127.0.0.1:{server.public_port}/assets/" in policy
    elsewhere = stranger | {"Origin": "https://elsewhere.test"}
    refusal(
        proxy.post("/sign-in", json={"code": code}, headers=elsewhere), 403, "origin_not_allowed"
    )
    assert proxy.post("/sign-in", json={"code": code}, headers=stranger).json()["key"] == ADMIN_KEY


def test_http_2(server, proxy, session):
    curl = ["curl", "-sS", "--http2", "--noproxy", "*", "--cacert", proxy.certificate]
    curl += ["-H", f"Authorization: Bearer {ADMIN_KEY}", "-w", "%{http_version}"]
    url = server.public_url + session.file_url("piped")
    said = subprocess.run([*curl, "-T", "-", url], input=b"text", capture_output=True, check=True)
    reply, version = said.stdout.rsplit(b"\n", 1)
    assert (json.loads(reply)["size"], version) == (4, b"2")


SDKS = """
import os
from e2b_code_interpreter import Sandbox
from warmcell import Client

with Client(os.environ["E2B_API_URL"], os.environ["E2B_API_KEY"]).session() as session:
    print(session.run("1 + 1").result)
with Sandbox.create() as sandbox:
    sandbox.files.write("word", "three")
    print(sandbox.commands.run("cat word").stdout, sandbox.run_code("2 + 2").text)
"""


def test_our_sdk_and_e2bs(server, proxy):
    key = server.client.post("/v1/keys", json={"tenant": "default"}).json()["key"]
    env = {"E2B_API_URL": server.public_url, "E2B_SANDBOX_URL": server.public_url}
    env |= {"E2B_API_KEY": key, "E2B_DOMAIN": "localhost", "PYTHONPATH": ROOT / "sdk/src"}
    env |= {"SSL_CERT_FILE": proxy.certificate}
    done = subprocess.run([sys.executable, "-c", SDKS], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "three", "4"], done.stderr


def test_while_the_server_is_down_clients_are_told_to_retry_and_no_query_is_logged(tmp_path):
    with reserved_port() as port, reserved_port() as dead, nginx(tmp_path, port, dead) as proxy:
        refusal(proxy.post("/v1/sessions?token=hidden"), 503, "unavailable")
        assert "hidden" not in logs_of(proxy, "POST /v1/sessions 503")
