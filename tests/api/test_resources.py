"""A session's memory, CPU and processes. After each test a bystander is checked, and the server."""

import os

import pytest

from .containment import (
    has_file,
    message_of,
    processes_of,
    refusal,
    sandbox_cgroups,
    set_limits,
    start_cell,
    too_much,
    value_of,
)
from .harness import LAUNCH_PREFIX, PATIENCE, is_running, wait_until
from .rollback import the_twin

SERVER_FLAGS = ()
pytestmark = pytest.mark.usefixtures("no_trace")


def test_a_session_gets_the_default_limits_and_may_choose_some(server):
    defaults = {"memory_mb": 2048, "cpus": 2, "processes": 256, "disk_mb": 10240}
    assert server.session().get()["limits"] == defaults
    assert server.session(limits={"cpus": 0.5}).get()["limits"] == defaults | {"cpus": 0.5}


# Memory

HOGS = {
    "one large allocation": "data = b'x' * (256 << 20)",
    "slow growth": "data = []\nfor _ in range(1024): data.append(b'x' * (256 << 10))",
    "an allocation that Linux refuses outright": "import numpy; numpy.empty(1 << 60, 'u1')",
    "a child process": (
        "import subprocess\n"
        "subprocess.run('dd if=/dev/zero of=/dev/null bs=256M count=1'.split(), check=True)"
    ),
    "a memfd": (
        "import os; fd = os.memfd_create('hog')\nfor _ in range(256): os.write(fd, bytes(1 << 20))"
    ),
    "/dev/shm and the heap together": (
        "with open('/dev/shm/hog', 'wb') as file:\n"
        "    for _ in range(44): file.write(bytes(1 << 20))\n"
        f"data = {too_much(64)}"
    ),
}


@pytest.mark.parametrize("hog", HOGS)
def test_running_out_of_memory_costs_one_cell_and_names_the_limit(server, hog):
    session = server.session(limits={"memory_mb": 96})
    session.upload("input.txt", b"kept")
    session.ok("earlier = 1")

    reply = session.run(f"print('so far')\n{HOGS[hog]}")
    assert "96 MiB (`limits.memory_mb`)" in message_of(reply, "out_of_memory")
    assert reply["stdout"] == "so far\n"

    after = session.ok("data = b'x' * (30 << 20); 'earlier' in dir(), open('input.txt').read()")
    assert reply["kernel_state"] in ("kept", "rolled_back")
    assert after["result"] == "(True, 'kept')"


def test_an_ordinary_error_after_running_out_of_memory_is_ordinary(server):
    session = server.session(limits={"memory_mb": 96})
    message_of(session.run(HOGS["one large allocation"]), "out_of_memory")
    assert message_of(session.run("1 / 0"), "error") == "division by zero"


def test_a_file_larger_than_memory_can_be_written_and_read(server):
    session = server.session(limits={"memory_mb": 48})
    code = """
with open('large', 'wb') as file:
    for _ in range(64): file.write(bytes(1 << 20))
with open('large', 'rb') as file:
    total = sum(map(len, iter(lambda: file.read(1 << 20), b'')))
total >> 20"""
    assert value_of(session, code) == 64


def test_memory_can_be_raised_and_lowered_without_losing_variables(server):
    session = server.session(limits={"memory_mb": 64})
    session.ok("earlier = 1")
    set_limits(session, memory_mb=256)
    session.ok("len(b'x' * (100 << 20))")
    set_limits(session, memory_mb=64)
    assert value_of(session, "earlier") == 1
    assert "64 MiB" in message_of(session.run(f"len({too_much(100)})"), "out_of_memory")


def test_memory_cannot_be_lowered_below_what_is_in_use(server):
    session = server.session(limits={"memory_mb": 256})
    session.ok("data = b'x' * (80 << 20)")
    response = session.client.patch(session.path, json={"limits": {"memory_mb": 64, "cpus": 1}})
    assert "memory_mb" in refusal(response, 409, "conflict")
    assert session.get()["limits"].items() >= {"memory_mb": 256, "cpus": 2}.items()
    session.ok("del data")
    set_limits(session, memory_mb=64)


def test_changed_limits_outlast_a_restart(server):
    session = server.session()
    set_limits(session, memory_mb=64)
    assert session.client.post(f"{session.path}/restart").status_code == 200
    assert "64 MiB" in message_of(session.run(f"len({too_much(100)})"), "out_of_memory")


def test_shared_memory_gets_half_of_the_memory_and_follows_a_change(server):
    session = server.session(limits={"memory_mb": 64})
    fill = (
        "with open('/dev/shm/a', 'wb') as file:\n    for _ in range(40): file.write(bytes(1 << 20))"
    )
    size = "import shutil; shutil.disk_usage('/dev/shm').total >> 20"
    assert value_of(session, size) == 32
    reply = session.run(fill)
    assert "/dev/shm" in message_of(reply, "out_of_disk")
    assert reply["kernel_state"] == "kept"

    set_limits(session, memory_mb=128)
    wait_until(lambda: value_of(session, size) == 64, "/dev/shm has grown")
    session.ok(fill)


def test_usage_follows_memory(server):
    session = server.session()
    assert 0 < wait_until(lambda: session.get()["usage"]["memory_mb"], "Linux has counted") < 40
    session.ok("data = b'x' * (64 << 20)")
    wait_until(lambda: 64 <= session.get()["usage"]["memory_mb"] < 104, "the memory is counted")
    session.ok("del data")
    wait_until(lambda: session.get()["usage"]["memory_mb"] < 40, "the memory is counted as free")


# CPU

# The share of a processor that two busy children get together. Load can only lower it.
SHARE = """
import os, subprocess, time
before = os.times()
children = [subprocess.Popen(['sha256sum', '/dev/zero']) for _ in range(2)]
time.sleep(1.5)
for child in children: child.kill()
for child in children: child.wait()
after = os.times()
(sum(after[2:4]) - sum(before[2:4])) / (after.elapsed - before.elapsed)"""


def cpu_quota(server, session):
    cgroups = sandbox_cgroups(server, session)
    if "" in cgroups:
        quota, period = (cgroups[""] / "cpu.max").read_text().split()
    else:
        quota, period = (
            (cgroups["cpu"] / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period")
        )
    return int(quota) / int(period)


def test_the_cpu_limit_covers_all_of_a_sessions_processes(server):
    session = server.session(limits={"cpus": 0.2})
    assert 0 < value_of(session, SHARE) < 0.3


def test_cpus_can_be_changed_on_a_live_session(server):
    session = server.session(limits={"cpus": 0.5})
    for cpus in (0.25, 1):
        set_limits(session, cpus=cpus)
        assert cpu_quota(server, session) == cpus


def test_usage_follows_cpu_time(server):
    session = server.session()
    before = session.get()["usage"]["cpu_seconds"]
    spin = "import time; end = time.process_time() + 0.3\nwhile time.process_time() < end: pass"
    session.ok(spin)
    assert 0.25 < session.get()["usage"]["cpu_seconds"] - before < 3 * PATIENCE


POOL_SIZES = """
import multiprocessing, numpy, os, subprocess, threadpoolctl
numpy.ones((64, 64)) @ numpy.ones((64, 64))
{
    os.cpu_count(),
    multiprocessing.cpu_count(),
    int(os.environ['OMP_NUM_THREADS']),
    int(subprocess.check_output('nproc')),
    *[library['num_threads'] for library in threadpoolctl.threadpool_info()],
}"""


@pytest.mark.parametrize("most", [1, None])
def test_kernels_may_run_on_all_the_servers_processors_and_no_others(new_server, most):
    given = sorted(os.sched_getaffinity(0))[:most]
    prefix = ["taskset", "--cpu-list", ",".join(map(str, given)), *LAUNCH_PREFIX]
    server = new_server("--pool", 0, prefix=prefix).start()
    for session in server.session(), server.session():
        assert value_of(session, "sorted(__import__('os').sched_getaffinity(0))") == given


def test_thread_pools_are_sized_to_the_sessions_cpus(server):
    host_cpus = len(os.sched_getaffinity(0))
    session = server.session(limits={"cpus": 0.9})
    assert value_of(session, POOL_SIZES) == {1}
    for cpus, threads in ((1.5, 2), (1, 1), (16, 16)):
        set_limits(session, cpus=cpus)
        assert value_of(session, POOL_SIZES) == {min(threads, host_cpus)}


# Processes. Init and the kernel are two of a session's. A twin comes with slots of its own.

TWIN_SLOTS = 3


def sleepers(count):
    return f"import subprocess\nfor _ in range({count}): subprocess.Popen(['sleep', '600'])"


def test_a_twin_takes_none_of_the_processes_and_adds_few(server):
    session = server.session(limits={"processes": 8})
    session.ok(sleepers(6))
    the_twin(server, session)
    assert "limit of 8 processes" in message_of(session.run(sleepers(TWIN_SLOTS)), "error")
    assert len(processes_of(server, session, "sleep")) < 6 + TWIN_SLOTS


def test_without_a_twin_the_process_limit_is_exact_and_named(server):
    session = server.session(limits={"processes": 8}, recover_variables=False)
    session.ok(sleepers(6))
    assert session.get()["usage"]["processes"] == 8
    reply = session.run(sleepers(1))
    assert "limit of 8 processes" in message_of(reply, "error")
    assert reply["kernel_state"] == "kept"

    set_limits(session, processes=9)
    session.ok(sleepers(1))
    assert "limit of 9 processes" in message_of(session.run(sleepers(1)), "error")


def test_threads_count_as_processes(server):
    session = server.session(limits={"processes": 8})
    start = "threading.Thread(target=done.wait).start()"
    session.ok(f"import threading; done = threading.Event()\nfor _ in range(6): {start}")
    reply = session.run(f"for _ in range({TWIN_SLOTS} + 1): {start}")
    assert "`limits.processes`" in message_of(reply, "error")


def test_lowering_the_process_limit_ends_nothing_and_a_restart_makes_room(server):
    session = server.session()
    session.ok(sleepers(6))
    set_limits(session, processes=4)
    assert "limit of 4 processes" in message_of(session.run(sleepers(1)), "error")
    assert len(processes_of(server, session, "sleep")) == 6
    assert session.client.post(f"{session.path}/restart").status_code == 200
    session.ok(sleepers(1))


def test_a_session_with_every_process_taken_survives_losing_its_kernel(server):
    session = server.session(limits={"processes": 8})
    session.ok(sleepers(6))
    the_twin(server, session)
    set_limits(session, processes=4)
    message_of(session.run("import os; os._exit(1)"), "crashed")
    assert value_of(session, "1 + 1") == 2


def test_recursive_forking_is_held_to_the_limit_and_cleared_by_an_interrupt(server, bystander):
    session = server.session(limits={"processes": 16})
    code = """
import os, time
for _ in range(7):
    try: os.fork()
    except BlockingIOError: open('refused', 'w').close()
time.sleep(600)"""
    running = start_cell(session, code)
    wait_until(lambda: has_file(session, "refused"), "a fork has been refused")
    assert len(processes_of(server, session)) <= 16
    bystander.assert_unharmed()
    session.client.post(f"{session.path}/interrupt")
    message_of(running.result().json(), "interrupted")
    session.ok("pass")  # On a slow machine the kernel outstays the grace, and this starts another.
    wait_until(
        lambda: sum(map(is_running, processes_of(server, session, "python"))) == 1, "they have gone"
    )
    session.ok(sleepers(4))
