"""Serving the notebook's files, and signing a browser in."""

import os
import pty
import re
import select
import shutil
import subprocess
import time

import pytest

from .containment import refusal
from .harness import ADMIN_KEY, BINARY, LAUNCH_PREFIX, PATIENCE, wait_until

BUILT = BINARY.parent / "warmcell-web"
PUBLIC_URL = "https://cells.example.com/behind"


@pytest.fixture(scope="module")
def stranger(server):
    return server.client_for(None)


def policy_of(response):
    directives = map(str.split, response.headers["Content-Security-Policy"].split(";"))
    return {name: values for name, *values in directives}


def link_command(server, *flags):
    command = [BINARY, "link", "--state-dir", server.state, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def new_code(server):
    link = link_command(server).stdout
    return re.fullmatch(rf"{server.url}/#code=(\w+)\n", link)[1]


def exchange(client, code, **options):
    return client.post("/sign-in", json={"code": code}, **options)


# Files


def test_the_page_may_run_only_our_scripts_and_reach_only_us(server, stranger):
    page = stranger.get("/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert page.headers["Cache-Control"] == "no-store"
    assert page.headers["Referrer-Policy"] == "no-referrer"

    policy = policy_of(page)
    assert policy.pop("script-src") == [f"127.0.0.1:{server.port}/assets/"]
    assert policy.pop("frame-src") == [f"127.0.0.1:{server.port}/frame.html"]
    for name in ("default-src", "frame-ancestors", "form-action", "base-uri"):
        assert policy.pop(name) == ["'none'"]
    assert set().union(*policy.values()) <= {
        "'none'",
        "'self'",
        "'unsafe-inline'",
        "data:",
        "blob:",
    }


def test_the_frame_is_a_sandbox_that_may_fetch_nothing(stranger):
    policy = policy_of(stranger.get("/frame.html"))
    assert policy.pop("sandbox") == ["allow-scripts"]
    assert policy.pop("default-src") == ["'none'"]
    assert policy.pop("frame-ancestors") == ["'self'"]
    allowed = {"'none'", "'block'", "'unsafe-inline'", "'unsafe-eval'", "data:", "blob:"}
    assert set().union(*policy.values()) <= allowed


def test_a_host_that_a_policy_cannot_spell_is_left_out_of_it(stranger):
    assert policy_of(stranger.get("/", headers={"Host": "[::1]:1"}))["script-src"] == ["'self'"]


def test_every_asset_is_served_for_good_and_compressed_for_those_who_ask(stranger):
    types = {".js": "text/javascript", ".css": "text/css", ".woff2": "font/woff2"}
    files = [file for file in (BUILT / "assets").iterdir() if file.suffix != ".gz"]
    assert {file.suffix for file in files} == set(types)
    for file in files:
        assert re.search(r"-[A-Z0-9]{8}$", file.stem)
        response = stranger.get(f"/assets/{file.name}")
        assert response.content == file.read_bytes()
        assert response.headers["Content-Type"].startswith(types[file.suffix])
        assert "immutable" in response.headers["Cache-Control"]
        assert response.headers["Vary"] == "Accept-Encoding"
        assert ("Content-Encoding" in response.headers) == (file.suffix != ".woff2")


@pytest.mark.parametrize(
    ("accepted", "encoding"),
    [("identity", None), ("br, gzip;q=0", None), ("br, GZIP; q=0.5", "gzip")],
)
def test_compression_is_the_clients_choice(stranger, accepted, encoding):
    script = re.search(r'src="(assets/\S+)"', stranger.get("/").text)[1]
    response = stranger.get(script, headers={"Accept-Encoding": accepted})
    assert response.headers.get("Content-Encoding") == encoding
    assert response.content == (BUILT / script).read_bytes()


@pytest.mark.parametrize("name", ["gone.js", "..%2Findex.html", "..%2F..%2Fwarmcell", "%2E"])
def test_nothing_else_is_served(stranger, name):
    response = stranger.get(f"/assets/{name}")
    refusal(response, 404, "route_not_found")
    assert response.headers["Cache-Control"] == "no-store"


def test_a_server_without_the_page_says_so_and_still_works(new_server, tmp_path):
    for name in ("warmcell", "warmcell-sandbox", "warmcell-kernel.so", "warmcell-kernel.zip"):
        shutil.copy(BINARY.with_name(name), tmp_path)
    tmp_path.chmod(0o755)
    server = new_server("--pool", 0)
    server.command[len(LAUNCH_PREFIX)] = tmp_path / "warmcell"
    page = server.start().client.get("/")
    assert page.status_code == 404
    assert "built without its notebook" in page.text
    assert "./run build" in page.text
    assert server.client.get("/v1/info").status_code == 200


# Signing in


def test_a_link_gives_the_key_once_and_neither_is_logged(server, stranger):
    code = new_code(server)
    for wrong in (None, "", code[:-1], f"{code}0", code[:-1] + "x"):
        refusal(exchange(stranger, wrong), 401, "unauthorized")
    foreign = exchange(stranger, code, headers={"Origin": "null"})
    refusal(foreign, 403, "origin_not_allowed")

    assert exchange(stranger, code).json() == {"key": ADMIN_KEY}
    assert "./run link" in refusal(exchange(stranger, code), 401, "unauthorized")
    assert "./run link" in server.log()
    assert not re.search(f"{code}|{ADMIN_KEY}|#code", server.log())


def test_a_new_link_replaces_the_last(server, stranger):
    codes = new_code(server), new_code(server)
    assert [exchange(stranger, code).status_code for code in codes] == [401, 200]


@pytest.mark.parametrize(("minutes", "status"), [(5, 200), (10.1, 401)])
def test_a_link_expires(server, stranger, minutes, status):
    code = new_code(server)
    then = time.time() - 60 * minutes
    os.utime(server.state / "sign-in", (then, then))
    assert exchange(stranger, code).status_code == status


def test_a_terminal_is_shown_a_link_to_the_public_url(new_server):
    server = new_server("--pool", 0, "--public-url", f"{PUBLIC_URL}/", env={})
    screen, terminal = pty.openpty()
    on_terminal = ["sh", "-c", 'exec "$@" >"$0"', os.ttyname(terminal)]
    server.command[:0] = on_terminal
    stranger = server.start().client
    shown = bytearray()

    def code_shown():
        if select.select([screen], [], [], PATIENCE)[0]:
            shown.extend(os.read(screen, 4096))
        return re.search(rf"{PUBLIC_URL}/#code=(\w+)\s", shown.decode())

    code = wait_until(code_shown, "the link is shown")[1]
    key = exchange(stranger, code).json()["key"]
    assert server.client_for(key).get("/v1/info").status_code == 200
    assert code not in server.log()
    assert "cells.example.com/behind/assets/" in policy_of(stranger.get("/"))["script-src"]

    server.process.kill()
    wait_until(lambda: "no server" in link_command(server).stderr, "there is no link to give")
    server.process.wait()
    os.close(screen)
    os.close(terminal)
