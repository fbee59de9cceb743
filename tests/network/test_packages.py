"""Installing packages into one session, from an index that the tests run."""

import hashlib
import json
import signal
import subprocess

import pytest
from warmcell import Client

from tests.api.containment import covers
from tests.api.harness import ADMIN_KEY, BINARY, Server, Session, error_of, finish, wait_until

from .conftest import PINS
from .index import Index, make_wheel

PASSWORD = "pass/word@of:the-index"
ALLOWED = (
    "TINY shapes tool unknown needy elsewhere linked unbuilt grow tabulate locked pinned "
    "stalled bulky cached front picky disguised"
)
SITE = "/opt/warmcell/packages/site"
LISTING = f"import subprocess; print(subprocess.getoutput('find {SITE} -printf \"%p %i\\n\"'))"

# A build that tells the index what it can see.
REPORTER = """
import os, subprocess
def status(url):
    return subprocess.getoutput("curl -so /dev/null -w '%{{http_code}}' " + url)
index, other = {!r}, {!r}
seen = len(os.listdir("/home/user")), os.environ.get("TOKEN"), status(index), status(other)
status(index.replace("built", "saw-%s-%s-%s-%s" % seen))
"""


@pytest.fixture(scope="module")
def index(certificate):
    with Index(certificate, login=f"reader:{PASSWORD}") as own:
        own.add("tiny")
        own.add("numpy", "99")
        own.add("shapes", files={"shapes.py": "class Square:\n    side = 1"})
        yield own


@pytest.fixture(scope="module")
def server(tmp_path_factory, certificate, index):
    url = index.url("/simple").replace("://", "://reader:pass%2Fword%40of:the-index@")
    flags = ("--package-index", url, "--pin-hosts", PINS, "--ca-file", certificate[0])
    flags += ("--drain-s", 0, "--allow-packages", ALLOWED)
    own = Server(tmp_path_factory.mktemp("packages"), "--pool", 0, "--package-cache-mb", 8, *flags)
    try:
        yield own.start()
    finally:
        finish(own)


@pytest.fixture
def session(new_session):
    return new_session(recover_variables=False)


def post(session, *requirements, **fields):
    body = {"requirements": list(requirements) or None, **fields}
    return session.client.post(f"{session.path}/packages", json=body)


def install(session, *requirements, status="ok", **fields):
    response = post(session, *requirements, **fields)
    assert response.status_code in (200, 202), response.text
    reply = response.json()
    assert reply["status"] == status, (reply["error"], reply["stderr"])
    return reply


def failure(session, *requirements, **fields):
    return install(session, *requirements, status="error", **fields)["error"]["message"]


def version_of(session, name):
    return session.ok(f"import {name}; print({name}.VERSION)")["stdout"].strip()


def lacks(session, name):
    return (session.run(f"import {name}")["error"] or {}).get("name") == "ModuleNotFoundError"


def command(session, text):
    return session.client.post(f"{session.path}/commands", json={"command": text}).json()


def call_tool(session, requirements):
    call = {"name": "install_packages", "arguments": {"requirements": requirements}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    response = session.client.post("/mcp", params={"session": session.id}, json=message)
    return response.json()["result"]["content"][0]["text"]


def start(session, name):
    """Returns the execution's path."""
    reply = install(session, name, status="queued", background=True)
    return f"{session.path}/executions/{reply['id']}"


def stall(session, index):
    """Starts an install that waits for the index."""
    asked = index.requests.count("/simple/stalled/")
    path = start(session, "stalled")
    wait_until(lambda: index.requests.count("/simple/stalled/") > asked, "the index is asked")
    return path


def end_of(session, path):
    return session.client.get(path, params={"wait_s": 60}).json()


def test_a_package_is_there_for_the_next_cell_and_command_of_one_session(index, new_session):
    files = {
        "tool/__init__.py": "import tiny, numpy\nVERSION = '1.0'\ndef main(): print('tool ran')",
        "tool.pth": "import os; os.environ['TOOL_PTH'] = 'read'",
        "INFO/entry_points.txt": "[console_scripts]\ntool = tool:main",
    }
    index.add("tool", files=files, requires=["tiny", "numpy>=1"])
    session, other = new_session(), new_session()
    session.ok("kept = 1")
    assert lacks(session, "tool")

    reply = install(session, "Tool >= 1", "absent; sys_platform == 'win32'")
    assert (reply["kind"], reply["stdout"]) == ("packages", "tiny 1.0\ntool 1.0\n")
    assert "warning" not in reply["stderr"]
    cell = session.ok("import os, tool; print(kept, tool.VERSION, os.environ['TOOL_PTH'])")
    assert (cell["stdout"], cell["stderr"]) == ("1 1.0 read\n", "")
    assert command(session, "tool")["stdout"] == "tool ran\n"
    assert lacks(other, "tool")

    assert "already" in install(session, "tool", "pandas")["stdout"]
    assert "already" in install(session, "absent; sys_platform == 'win32'")["stdout"]
    history = session.client.get(f"{session.path}/executions").json()["executions"]
    assert "pip install tool pandas" in [one.get("command") for one in history]
    listed = session.client.get("/v1/sessions").json()["sessions"]
    assert {one["id"] for one in listed} == {session.id, other.id}


def test_the_session_gets_no_network_password_or_way_to_write(server, index, session):
    replies = [install(session, "tiny"), install(session, "unknown", status="error")]
    assert "unknown" in replies[1]["stderr"]
    fetch = command(session, f"curl -sS {index.url('/simple/tiny/')}")
    assert fetch["network_denied"] == [index.rule()]
    for change in f"echo >>{SITE}/tiny.py", f"touch {SITE}/../new", f"rm {SITE}/tiny.py":
        assert "Read-only file system" in command(session, change)["stderr"]
    assert command(session, f"ln {SITE}/tiny.py linked")["exit_code"] == 1
    assert command(session, f"cp {SITE}/tiny.py copied")["exit_code"] == 0

    assert "the-index" not in json.dumps(replies) + server.log()
    found = subprocess.run(["grep", "-rlsF", "the-index", server.state], capture_output=True)
    assert found.stdout == b""


def test_a_failed_install_changes_nothing(index, session):
    index.add("needy", requires=["shapes", "nowhere"])
    index.add("elsewhere", host="other.test")
    index.add("linked", requires=[f"shapes @ {index.url('/files/shapes-1.0-py3-none-any.whl')}"])
    index.add_source("unbuilt", "")
    install(session, "tiny")
    before = session.ok(LISTING)["stdout"]
    assert "tiny.py" in before

    for name, cause in ("needy", "nowhere"), ("unbuilt", "wheel"), ("linked", "URL"):
        assert cause in install(session, "shapes", name, status="error")["stderr"]
    message = failure(session, "elsewhere")
    assert index.rule("other.test") in message and "package_hosts" in message
    assert index.downloads("unbuilt") == index.downloads("elsewhere") == 0
    assert session.ok(LISTING)["stdout"] == before


def test_replacing_what_is_imported_takes_a_restart(index, session):
    old = {
        "grow/__init__.py": "VERSION = '1'",
        "grow/old/gone.py": "",
        "grow/a": "",
        "grow/b/c": "",
    }
    index.add("grow", "1", old)
    index.add("grow", "2", {"grow/__init__.py": "VERSION = '2'", "grow/a/c": "", "grow/b": ""})
    index.add("tabulate", "99")
    index.add("picky", requires=["grow<2"])
    install(session, "picky", "tiny")
    session.ok("import grow.old.gone, tabulate")

    reply = install(session, "grow==2", "tabulate==99")
    assert reply["stdout"].count("restart is needed") == 2 and "picky" in reply["stderr"]
    cell = session.ok("print(grow.VERSION)")
    assert cell["stdout"] == "1\n" and cell["stderr"].count("Restart the kernel") == 2
    assert session.client.post(f"{session.path}/restart").is_success
    cell = session.ok("import grow, tabulate, tiny; print(grow.VERSION, tabulate.VERSION)")
    assert (cell["stdout"], cell["stderr"]) == ("2 99\n", "")
    left = command(session, f"cd {SITE}; ls -d grow-*; find grow -mindepth 1 | sort")["stdout"]
    assert left.split() == ["grow-2.dist-info", "grow/__init__.py", "grow/a", "grow/a/c", "grow/b"]


def test_a_lock_file_needs_the_right_hashes(index, session):
    first, second = index.add("locked", requires=["pinned"]), index.add("pinned")
    head = f"\ufeff# made by hand\r\nlocked==1.0 \\\r\n    --hash={first}\r\n    # via nothing\r\n"
    assert "line 5" in failure(session, lock_file=f"{head}pinned==1.0")
    for rest in "", f"pinned==1.0 --hash={first}":
        assert "hash" in install(session, lock_file=head + rest, status="error")["stderr"].lower()
    assert lacks(session, "locked")
    install(session, lock_file=f"{head}pinned==1.0 ; os_name == 'posix' --hash={second}")
    assert version_of(session, "locked") == version_of(session, "pinned") == "1.0"


def test_requirements_are_only_names_and_versions(index, session):
    wheel = index.url("/files/tiny-1.0-py3-none-any.whl")
    asked = len(index.requests)
    for text in (
        "--no-binary=:all:",
        f"tiny @ {wheel}",
        "/tmp/cache",
        "tiny-1.0.tar.gz",
        "tiny\n-r /etc/passwd",
        "tiny===${UV_INDEX_OPERATOR_PASSWORD}",
    ):
        assert "is not a package's name" in failure(session, text)
    assert "line 1" in failure(session, lock_file=f"--index-url {index.url('/other')}")
    assert len(index.requests) == asked

    for body, field in (
        ({}, "either"),
        ({"requirements": ["a"], "lock_file": "a"}, "either"),
        ({"requirements": "tiny"}, "list"),
        ({"requirements": ["a", 1]}, "requirements[1]"),
        ({"requirements": ["a"], "env": {"UV_INDEX": "x"}}, "env"),
    ):
        response = session.client.post(f"{session.path}/packages", json=body)
        assert field in error_of(response, 400)["message"]


def test_installs_take_turns_and_can_be_stopped(server, index, new_session):
    session, doomed = new_session(), new_session()
    running = stall(session, index)
    skipped, waiting = start(session, "shapes"), start(session, "tiny")
    assert lacks(session, "tiny")
    for path in skipped, running:
        session.client.post(f"{path}/cancel")
        assert end_of(session, path)["status"] == "interrupted"
    assert end_of(session, waiting)["status"] == "ok"
    assert version_of(session, "tiny") == "1.0" and lacks(session, "shapes")

    assert (
        "timeout_s"
        in install(session, "stalled", status="timeout", timeout_s=0.2)["error"]["message"]
    )
    running = stall(session, index)
    assert session.client.post(f"{session.path}/pause").is_success
    assert "paused" in end_of(session, running)["error"]["message"]
    stall(doomed, index)
    doomed.delete()
    folders = server.state / "sessions"
    wait_until(lambda: [one.name for one in folders.iterdir()] == [session.id], "the rest has gone")


def test_packages_count_against_the_disk_limit(index, new_session):
    index.add("bulky", files={"bulky.bin": bytes(3 << 20)})
    session = new_session(limits={"disk_mb": 4})
    session.upload("data", bytes(2 << 20))
    assert "disk_mb" in install(session, "bulky", status="out_of_disk")["error"]["message"]
    session.client.delete(session.file_url("data"))
    install(session, "bulky")
    error_of(session.client.put(session.file_url("data"), content=bytes(2 << 20)), 413)
    fork = session.client.post(f"{session.path}/fork", json={"limits": {"disk_mb": 2}})
    assert "packages" in error_of(fork, 413)["message"]


@covers("package_cache_mb")
def test_each_tenant_has_a_cache_and_all_are_bounded(server, index, new_session):
    index.add("cached", files={"cached.bin": bytes(5 << 20)})

    def downloads(session):
        before = index.downloads("cached")
        install(session, "cached")
        return index.downloads("cached") - before

    def make(tenant):
        key = server.client.post("/v1/keys", json={"tenant": tenant}).json()["key"]
        sessions.append(server.client_for(key).session())
        return sessions[-1]

    sessions = []
    first = server.state / "caches" / hashlib.sha256(b"first").hexdigest()
    assert downloads(make("first")) > 0
    assert downloads(make("first")) == 0 and first.exists()
    assert downloads(make("second")) > 0
    wait_until(lambda: not first.exists(), "the older cache has gone")
    assert downloads(make("second")) == 0
    for session in sessions:
        session.delete()


def test_a_cell_is_told_how_to_ask(session):
    request = 'POST /v1/sessions/{id}/packages {"requirements": ["tiny>=1"]}'
    session.upload("needs.txt", b"numpy  # present\r\ntiny>=1\r\n")
    for code in (
        "%pip install -q pandas 'tiny>=1'",
        "!pip install -U 'tiny>=1' 2>&1 | tail -1",
        "!python -m pip -q install -r needs.txt",
    ):
        reply = session.run(code)
        assert request in reply["error"]["message"] and reply["network_denied"] == []
    assert "--target" in session.run("!pip install ./tiny.whl")["error"]["message"]
    assert '{"requirements": ["tiny"]}' in session.run("import tiny")["error"]["traceback"]
    assert "/packages" in command(session, "false pip install tiny")["error"]["message"]
    install(session, "tiny>=1")
    assert "already satisfied" in session.ok("%pip install pandas 'tiny>=1'")["stdout"]


def test_an_install_needs_its_kind_of_key_and_is_audited(server, session):
    def holder(*kinds):
        terms = {"may": kinds, "session_id": session.id}
        response = server.client.post("/v1/keys", json=terms)
        assert response.status_code == 201, response.text
        return response.json()

    def holding(key):
        return Session(server.client_for(key["key"]), session.description)

    lesser = holding(holder("cells", "commands", "files", "manage"))
    error_of(post(lesser, "tiny"), 403)
    assert "may not" in call_tool(lesser, "tiny") and lacks(session, "tiny")
    key = holder("packages")
    install(holding(key), "tiny")
    query = {"session": session.id, "action": "packages.install"}
    (record,) = wait_until(
        lambda: server.client.get("/v1/audit", params=query).json()["records"], "it is recorded"
    )
    assert (record["key"], record["outcome"]) == (key["id"], "ok")
    assert record["detail"]["installed"] == ["tiny==1.0"]


def test_a_model_installs_through_mcp(server, session):
    listing = server.client.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert "install_packages" in [tool["name"] for tool in listing.json()["result"]["tools"]]
    assert "shapes 1.0\ntiny 1.0" in call_tool(session, " tiny>=1\nshapes")
    assert version_of(session, "tiny") == "1.0"


def test_the_sdk_installs_and_streams(server):
    heard = []
    with Client(server.url, ADMIN_KEY) as client, client.session() as own:
        run = own.install("tiny", on_output=lambda output: heard.append(output.text))
        assert (run.kind, run.status) == ("packages", "ok") and "tiny 1.0\n" in "".join(heard)


def test_packages_and_their_variables_survive_a_fork_a_pause_and_a_restart(server, index):
    parent = server.session()
    install(parent, "shapes")
    parent.ok("from shapes import Square; square = Square(); square.side = 4")
    (forked,) = parent.client.post(f"{parent.path}/fork", json={}).json()["sessions"]
    child = Session(server.client, forked)
    assert child.client.post(f"{child.path}/pause").is_success
    install(child, "tiny")
    check = "import shapes; print(type(square) is shapes.Square, square.side)"
    assert child.ok(check)["stdout"] == "True 4\n"
    assert version_of(child, "tiny") == "1.0" and lacks(parent, "tiny")

    parent.delete()
    assert child.client.post(f"{child.path}/pause").is_success
    stall(child, index)
    server.stop(signal.SIGKILL)
    child.client = server.start().client
    assert child.ok(check)["stdout"] == "True 4\n"
    assert version_of(child, "tiny") == "1.0"
    stall(child, index)
    assert server.stop() == 0
    child.client = server.start().client
    last = child.client.get(f"{child.path}/executions").json()["executions"][-1]
    assert "the server is stopping" in last["error"]["message"]
    child.delete()


def test_only_listed_names_are_installed_as_dependencies_too(server, index, session):
    index.add("unlisted")
    index.publish("tin", *make_wheel("tin", "1.0", {"tin.py": ""}, (), "tiny"), "data.test")
    index.add("disguised", requires=["tin"])
    assert "another name" in failure(session, "disguised")
    index.add("front", requires=["unlisted"])
    for name in "unlisted", "front":
        assert "lacks unlisted" in failure(session, "tiny", name)
        assert ("/simple/unlisted/" in index.requests) == (name == "front")
    assert lacks(session, "tiny")
    terms = server.client.get("/v1/info").json()["packages"]
    assert terms == {"policy": "wheels", "allow": ALLOWED.split()}


@covers("install_timeout_s")
def test_the_operator_can_demand_lock_files_and_name_more_hosts(new_server):
    with Index() as index:
        lock_file = f"good==1.0 --hash={index.add('good', host='other.test')}"
        flags = ("--package-index", index.url("/simple"), "--package-policy", "locked")
        flags += ("--package-hosts", index.rule("other.test"), "--install-timeout-s", 0.001)
        session = new_server("--pool", 0, "--pin-hosts", PINS, *flags).start().session()
        assert "lock_file" in error_of(post(session, "good"), 403)["message"]
        install(session, lock_file=lock_file, status="timeout")
        install(session, lock_file=lock_file, timeout_s=60)
        assert version_of(session, "good") == "1.0"


def test_a_build_sees_no_workspace_cache_or_other_host(new_server, plain):
    with Index() as index:
        index.add_source("built", REPORTER.format(index.url("/simple/built/"), plain.url()))
        flags = ("--package-index", index.url("/simple"), "--package-policy", "source")
        flags += ("--allow-network", plain.rule())
        server = new_server("--pool", 0, "--pin-hosts", PINS, *flags).start()
        session = server.session(network={"allow": [plain.rule()]}, env={"TOKEN": "private"})
        session.upload("private", b"")
        install(session, "built")
        assert version_of(session, "built") == "1.0"
        assert "/simple/saw-0-None-200-403/" in index.requests
        assert not (server.state / "caches").exists()
        assert command(session, f"curl -f {plain.url()}")["exit_code"] == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--package-index", "data.test/simple"], "https://"),
        (["--package-index", "https://a:se/cret@data.test"], "%2F"),
        (["--package-index", "https://a:secret@data.test", "--package-policy", "source"], "login"),
        (["--package-index", "https://data.test", "--package-policy", "lock"], "locked"),
        (["--package-index", "https://data.test", "--allow-packages", "a==1"], "no version"),
    ],
)
def test_a_mistaken_setting_is_named(tmp_path, flags, cause):
    arguments = [BINARY, "serve", "--listen", "127.0.0.1:0", "--state-dir", tmp_path, *flags]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and cause in done.stderr and "cret" not in done.stderr
