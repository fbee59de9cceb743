"""An agent loads too large a CSV, spawns processes recursively and fills /tmp. Nobody notices."""

import threading

from .containment import (
    LINGER,
    QUIET_AND_PATIENT,
    Bystander,
    has_file,
    in_background,
    message_of,
    processes_of,
    value_of,
)
from .harness import is_running, wait_until

MAKE_CSV = """
with open('sales.csv', 'w') as file:
    file.write(','.join('abcdefgh') + '\\n')
    for _ in range(30): file.write('1,2,3,4,5,6,7,8\\n' * 65536)"""

# Each process starts two more: 255 in all, if nothing stopped it.
SPAWN = """
import os, time
def spawn(depth):
    try:
        for _ in range(2 if depth else 0):
            if os.fork() == 0: spawn(depth - 1)
    except BlockingIOError:
        open('refused', 'w').close()
    time.sleep(600)
spawn(7)"""

FILL_TMP = """
import time
for n in range(200):
    open(f'/tmp/spill{n}', 'wb').write(bytes(1 << 20)); time.sleep(0.002)"""

IN_CHUNKS = (
    "import pandas; sum(len(part) for part in pandas.read_csv('sales.csv', chunksize=50000))"
)


def test_each_excess_is_one_failed_cell_that_says_what_to_do(new_server):
    server = new_server(*QUIET_AND_PATIENT).start()
    bystander = Bystander(server)
    over = threading.Event()

    def carry_on():
        while not over.wait(0.02):
            bystander.assert_unharmed()
            assert server.client.get("/healthz").status_code == 200

    def running_in(session):
        return list(filter(is_running, processes_of(server, session)))

    neighbour = in_background(carry_on)
    try:
        agent = server.session(limits={"memory_mb": 96, "cpus": 1, "processes": 12, "disk_mb": 48})
        agent.ok(MAKE_CSV)

        reply = agent.run("import pandas; sales = pandas.read_csv('sales.csv')")
        message = message_of(reply, "out_of_memory")
        assert "96 MiB" in message
        assert "chunks" in message
        assert reply["kernel_state"] != "reset"

        spawning = in_background(agent.run, SPAWN)
        wait_until(lambda: has_file(agent, "refused"), "a fork has been refused")
        assert agent.get()["usage"]["processes"] <= 12 + 3  # Those are for its twin.
        agent.client.post(f"{agent.path}/interrupt")
        message_of(spawning.result(), "interrupted")
        agent.ok("pass")  # If the kernel outstayed the grace, this gives its successor a twin.
        wait_until(lambda: len(running_in(agent)) == 3, "init, the kernel and its twin are left")

        message = message_of(agent.run(FILL_TMP + LINGER), "out_of_disk")
        assert "48 MiB" in message
        assert "Delete files" in message

        agent.ok("import glob, os\nfor path in glob.glob('/tmp/spill*'): os.remove(path)")
        assert value_of(agent, IN_CHUNKS) == 30 * 65536
        assert agent.get()["usage"]["disk_mb"] < 48
    finally:
        over.set()
    neighbour.result()
    bystander.assert_no_trace()
