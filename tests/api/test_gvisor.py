"""A template under gVisor, beside one that is not. docs/gvisor.md says how to run more.

A sandbox takes seconds to start here, so these tests share two sessions.
"""

import os
import signal

import pytest

from tests.network.index import Index
from tests.network.origins import NAMES
from tests.network.test_packages import install

from . import test_cases
from .containment import MIB, UNDER_GVISOR, message_of, processes_of, refusal, set_limits, value_of
from .executions import cancel, outcome, stdout_of, submit_cell, submit_command
from .harness import ISOLATION, RUNSC, Server, finish, read_proc, runsc_lets_go, wait_until
from .lifecycle import fork, pause
from .rollback import crash
from .running_cells import has_file

pytestmark = [
    pytest.mark.skipif(RUNSC is None, reason="needs runsc, which ./run test fetches"),
    pytest.mark.skipif(ISOLATION == "gvisor", reason="it sets one back end beside the other"),
    pytest.mark.timeout(600),
]

CONFIG = """
[template strangers]
isolation = gvisor
pool = 1
data.shared = shared
"""

BROKEN = '#!/bin/sh\ncat "${0%/*}/gvisor-bin/complaint" >&2; exit 1'

# The later ones import large libraries. These need a session of their own, or are slow here.
LEFT_OUT = ("hard-exit", "segfault", "variables-survive", "wait-with", "flood", "child-output")
LAST_CASE = [case["name"] for case in test_cases.CASES].index("plotly-show")
CASES = [case for case in test_cases.CASES[:LAST_CASE] if not case["name"].startswith(LEFT_OUT)]


def write_config(folder):
    (folder / "shared").mkdir()
    (folder / "shared").chmod(0o755)
    (folder / "config").write_text(CONFIG)
    return folder / "config"


def listing(server):
    return {one["name"]: one for one in server.client.get("/v1/templates").json()["templates"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory, origin):
    folder = tmp_path_factory.mktemp("gvisor")
    with Index() as index:
        index.add("tiny")
        flags = ["--config", write_config(folder), "--runsc", RUNSC, "--pool", 0]
        flags += ["--pin-hosts", ",".join(f"{name}=127.0.0.1" for name in NAMES)]
        flags += ["--allow-network", origin.rule(), "--package-index", index.url("/simple")]
        own = Server(folder, *flags)
        try:
            yield own.start()
        finally:
            finish(own)


def from_the_pool(server, **settings):
    wait_until(lambda: listing(server)["strangers"]["pool"]["ready"], "the pool is full", 120)
    waiting = set(os.listdir(server.state / "sessions"))
    session = server.session(template="strangers", **settings)
    assert session.id in waiting
    return session


@pytest.fixture(scope="module")
def session(server):
    return from_the_pool(server, limits={"memory_mb": 256})


@pytest.fixture(scope="module")
def without_twin(server):
    return from_the_pool(server, recover_variables=False)


def test_only_that_template_runs_under_gvisor(server, session):
    described = {name: (one["isolation"], one["problem"]) for name, one in listing(server).items()}
    assert described == {"default": ("namespaces", None), "strangers": ("gvisor", None)}
    usual = server.session()
    assert (value_of(session, UNDER_GVISOR), value_of(usual, UNDER_GVISOR)) == (True, False)

    # Linux sees no process of the session's, only gVisor's.
    assert processes_of(server, usual, "python")
    assert processes_of(server, session) and not processes_of(server, session, "python")
    usual.delete()


def test_runsc_is_confined_too(server, session):
    [keeper] = processes_of(server, session, "warmcell-keeper")
    for pid in set(processes_of(server, session)) - {keeper}:
        status = read_proc(pid, "status")
        assert status == "" or ("\nSeccomp:\t2" in status and "\nUid:\t0\t" not in status)
    interfaces = [line.split(":")[0].strip() for line in read_proc(keeper, "net/dev").splitlines()]
    assert "lo" in interfaces and len(read_proc(keeper, "net/route").splitlines()) <= 1


def test_the_other_layers_hold_inside(session):
    session.ok("import errno, os; open('mine', 'w').close()")
    assert value_of(session, "os.getuid(), os.stat('mine').st_uid") == (1000, 1000)
    assert "CapPrm:\t0000000000000000" in stdout_of(session, "cat /proc/self/status")
    assert "Read-only" in message_of(session.run("open('/opt/mine', 'w')"), "error")
    assert "not implemented" in message_of(session.run("os.chroot('/')"), "error")
    assert value_of(session, "os.path.exists('/root'), os.listdir('/run')") == (False, ["cpus"])


def test_what_changes_outside_is_seen_inside_and_is_no_artifact(server, session):
    session.ok("for n in range(70): open(f'many-{n}', 'w').close()")
    for text in ("first", "second"):
        session.client.put(session.file_url("sent"), content=text).raise_for_status()
        (server.state.parent / "shared/given").write_text(text)
        (server.state.parent / "shared/given").chmod(0o644)
        reply = session.ok("open('sent').read(), open('/data/shared/given').read()")
        assert (reply["result"], reply["artifacts"]) == (repr((text, text)), [])
    session.upload("deep/er/sent", b"")
    append = "for path in 'sent', 'deep/er/sent': print('!', end='', file=open(path, 'a'))"
    changes = {each["path"]: each["change"] for each in session.ok(append)["artifacts"]}
    assert changes == {"sent": "modified", "deep/er/sent": "modified"}
    assert session.download("sent") == b"second!"


def test_a_crash_and_a_hang_roll_the_variables_back(session):
    session.ok("import signal; kept = 1")
    assert crash(session, "kept = 2") == []
    deaf = "kept = 3; signal.signal(signal.SIGINT, signal.SIG_IGN); open('deaf', 'w').close()"
    hang = submit_cell(session, f"{deaf}; signal.pause()", timeout_s=300)
    wait_until(lambda: has_file(session, "deaf"), "the cell hangs", 120)
    cancel(session, hang)
    reply = outcome(session, hang)
    assert (reply["status"], reply["kernel_state"]) == ("interrupted", "rolled_back")
    assert value_of(session, "kept") == 1


def test_stopping_kills_only_what_that_execution_started(session):
    session.ok("import subprocess; earlier = subprocess.Popen(['sleep', '1000'])")
    job = submit_command(session, "setsid sh -c ': >apart; exec sleep 1001' & sleep 1002")
    wait_until(lambda: has_file(session, "apart"), "the job has left its group", 120)
    cancel(session, job)
    assert outcome(session, job)["status"] == "interrupted"
    running = stdout_of(session, "cat /proc/[0-9]*/cmdline; true")
    assert "1000" in running and "1001" not in running and "1002" not in running
    session.ok("earlier.kill(); earlier.wait()")


def test_a_rollback_names_the_files_whose_locks_it_loses(session):
    session.ok(
        "import fcntl\n"
        "whole, record, free = (open(name, 'w') for name in ('whole', 'record', 'free'))\n"
        "fcntl.flock(whole, fcntl.LOCK_EX); fcntl.lockf(record, fcntl.LOCK_EX)"
    )
    assert crash(session) == ["record", "whole"]
    session.ok("free.close(); del free")


def test_init_outlives_signals_and_a_command_that_leaves_its_input_unread(session):
    stdout_of(session, "kill -TERM 1; exec <&-; sleep 0.1", allow_input=True, stdin="x" * 200_000)
    assert session.ok("1")["kernel_state"] == "kept"


def test_running_out_of_memory_costs_only_the_cell(session):
    session.ok("kept = 5")

    # Beyond the cgroup's limit too, which would end gVisor if the warden did not act first.
    flood = "import time\nheld = []\nfor _ in range(250): held.append(b'x' * (4 << 20))"
    reply = session.run(flood + "; time.sleep(0.004)", timeout_s=300)
    assert (reply["status"], reply["kernel_state"]) == ("out_of_memory", "rolled_back")
    assert value_of(session, "kept") == 5


def test_a_mapped_file_is_not_memory(session):
    session.ok("import mmap, time; file = open('sparse', 'w+b'); file.truncate(500 << 20)")
    session.ok("view = mmap.mmap(file.fileno(), 0); sum(view[:: 64 << 10]); time.sleep(0.3)")
    session.ok("view.close(); file.close(); del view, file; import os; os.remove('sparse')")


def test_a_memory_limit_below_what_is_held_is_refused(without_twin):
    without_twin.ok("with open('/dev/shm/held', 'wb') as file: file.write(bytes(200 << 20))")
    lower = without_twin.client.patch(without_twin.path, json={"limits": {"memory_mb": 64}})
    assert "is using" in refusal(lower, 409, "conflict")
    set_limits(without_twin, memory_mb=512)
    without_twin.ok("import os; os.remove('/dev/shm/held')")


def test_the_limit_on_processes_can_be_changed(without_twin):
    start = (
        "import threading\n"
        "go = threading.Event()\n"
        "threads = [threading.Thread(target=go.wait) for _ in range(20)]\n"
        "try:\n"
        "    for thread in threads: thread.start()\n"
        "finally:\n"
        "    go.set()"
    )
    set_limits(without_twin, processes=16)
    assert "can't start new thread" in message_of(without_twin.run(start), "error")
    set_limits(without_twin, processes=128)
    without_twin.ok(start)


def test_the_quota_counts_a_deleted_file_only_while_it_is_open(without_twin):
    def used_mb():
        return without_twin.get()["usage"]["disk_mb"]

    write = f"file = open('large', 'wb'); file.write(bytes({8 * MIB})); file.flush()"
    without_twin.ok(f"import os; {write}; os.remove('large')")
    wait_until(lambda: used_mb() >= 8, "the deleted file is counted")
    without_twin.ok(f"{write}; file.close(); os.remove('large')")
    wait_until(lambda: used_mb() < 8, "neither file takes any disk")


def test_a_file_that_is_deleted_from_outside_frees_its_disk(without_twin):
    if not runsc_lets_go():
        pytest.skip("this runsc is too old to be made to close it")
    without_twin.ok(f"with open('large', 'wb') as file: file.write(bytes({8 * MIB}))")
    without_twin.client.delete(without_twin.file_url("large")).raise_for_status()
    wait_until(lambda: without_twin.get()["usage"]["disk_mb"] < 8, "gVisor has let go of it")


def test_only_allowed_hosts_are_reached(without_twin, origin):
    fetch = f"import urllib.request; urllib.request.urlopen({origin.url('/table.csv')!r}).read()"
    assert without_twin.run(fetch)["network_denied"] == [origin.rule()]
    allow = {"network": {"allow": [origin.rule()]}}
    assert without_twin.client.patch(without_twin.path, json=allow).status_code == 200
    assert value_of(without_twin, fetch) == b"a,b\n1,2\n3,4\n"

    direct = f"import socket; socket.create_connection(('127.0.0.1', {origin.port}))"
    assert without_twin.run(direct)["error"]["name"] == "ConnectionRefusedError"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_cell_case(without_twin, case):
    without_twin.ok("%reset -f\n%cd -q ~\nimport os; os.system('rm -rf ./*'); del os")
    test_cases.test_the_last_cell_gives_what_its_author_would_expect(without_twin, case)


def test_packages_and_variables_come_through_a_pause_and_a_fork(session):
    install(session, "tiny")
    session.ok("import tiny; kept = [6]; print('mine', file=open('note', 'w'))")
    pause(session)
    [child] = fork(session)
    assert value_of(child, f"kept, tiny.__name__, {UNDER_GVISOR}") == ([6], "tiny", True)
    assert child.download("note") == b"mine\n"


def test_gvisor_dies_with_the_server(server, without_twin):
    assert len(processes_of(server, without_twin)) > 2
    assert server.stop(signal.SIGKILL) == -signal.SIGKILL  # It waits until they have gone.


@pytest.mark.parametrize(
    ("script", "problem", "logged"),
    [
        (None, "`runsc` setting names no program", "it needs gVisor"),
        (BROKEN, "did not work under gVisor", "no platform"),
    ],
    ids=["missing", "broken"],
)
def test_without_runsc_only_that_template_fails(new_server, tmp_path, script, problem, logged):
    runsc = tmp_path / "runsc"
    if script is not None:
        runsc.write_text(script)
        (tmp_path / "gvisor-bin").mkdir()
        (tmp_path / "gvisor-bin/complaint").write_text("no platform")
        for path in runsc, tmp_path / "gvisor-bin", tmp_path / "gvisor-bin/complaint":
            path.chmod(0o755)
    server = new_server("--config", write_config(tmp_path), "--runsc", runsc, "--pool", 0).start()
    assert logged in server.log()
    assert problem in listing(server)["strangers"]["problem"]
    create = server.client.post("/v1/sessions", json={"template": "strangers"})
    assert problem in refusal(create, 503, "unavailable")

    usual = server.session()
    usual.ok("1")
    refused = server.client.post(f"{usual.path}/fork", json={"template": "strangers"})
    assert problem in refusal(refused, 503, "unavailable")
