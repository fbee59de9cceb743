"""Runs the lifecycles in rounds, and takes a census of the resting server after each."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from tests.api.harness import ADMIN_KEY, Server

from . import census, lifecycle, processes
from .census import Census
from .client import Client, expect, wait_until
from .faults import WEIGHTS, Fault

MAX_FAILURES = 20
SETTLE_S = 30


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run soak",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--lifecycles", type=positive, default=10_000, help="sessions to create, use and delete")
    add("--clients", type=positive, default=32, help="lifecycles under way at once")
    add("--rounds", type=positive, default=10, help="the first also warms the server up")
    add("--fault-share", type=float, default=0.25, help="the share of lifecycles with a fault")
    add("--seed", type=int, default=1, help="decides each lifecycle's values and fault")
    add("--time-limit-s", type=positive, default=3600, help="start no lifecycle after this")
    return parser.parse_args()


class Soak:
    def __init__(self, options: argparse.Namespace, port: int, pid: int, state: Path) -> None:
        self.options, self.port, self.pid, self.state = options, port, pid, state
        self.started = time.monotonic()
        self.failures: list[str] = []
        self.completed: list[str] = []  # The name of each one's fault.

    def must_stop(self) -> bool:
        overdue = time.monotonic() - self.started > self.options.time_limit_s
        return overdue or len(self.failures) >= MAX_FAILURES

    def live(self, number: int) -> None:
        if self.must_stop():
            return
        random = Random(f"{self.options.seed}/{number}")
        fault: Fault | None = None
        if random.random() < self.options.fault_share:
            (fault,) = random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        name = fault.__name__ if fault else "no_fault"
        try:
            with closing(Client(self.port, ADMIN_KEY)) as client:
                lifecycle.live(client, random, fault, self.pid)
        except Exception as error:
            notes = " ".join(getattr(error, "__notes__", []))
            self.failures.append(f"lifecycle {number} ({name}): {error!r} {notes}")
        else:
            self.completed.append(name)

    def rest(self) -> Census:
        """The census once teardown, which nothing waits for, has had its time."""
        with closing(Client(self.port, ADMIN_KEY)) as client:

            def is_ready() -> bool:
                pool = client.json("GET", "/v1/info")["pool"]
                launchers = processes.helpers(self.pid, processes.LAUNCHER)
                return bool(pool["ready"] == pool["size"] and launchers)

            expect("the sessions left", client.json("GET", "/v1/sessions")["sessions"], [])
            wait_until(is_ready, "the pool is full")
        return census.take(self.pid, self.state)

    def settle(self, baseline: Census, lifecycles: int) -> Census:
        deadline = time.monotonic() + SETTLE_S
        while census.growth(baseline, now := self.rest(), lifecycles):
            if time.monotonic() > deadline:
                break
            time.sleep(0.25)
        return now

    def show(self, done: int, counts: Census) -> None:
        row = {"lifecycles": done, "seconds": round(time.monotonic() - self.started), **counts}
        if done == 0:
            print("  ".join(row))
        print("  ".join(f"{count:{len(name)}}" for name, count in row.items()), flush=True)

    def run(self) -> None:
        total = self.options.lifecycles
        step = -(-total // self.options.rounds)
        baseline = self.rest()
        self.show(0, baseline)
        for first in range(0, total, step):
            done = min(first + step, total)
            with ThreadPoolExecutor(self.options.clients) as clients:
                list(clients.map(self.live, range(first, done)))
            if first == 0:
                baseline |= {name: self.rest()[name] for name in census.WARMING}
            counts = self.settle(baseline, done)
            self.show(done, counts)
            if self.must_stop():
                break
        self.failures += census.growth(baseline, counts, done)
        if len(self.completed) < total:
            self.failures.append(f"only {len(self.completed)} of {total} lifecycles were completed")
        if "descriptors" not in baseline:
            print("Descriptors were not counted: only root can see the server's.")


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="warmcell-soak-") as folder:
        server = Server(folder, "--max-sessions", max(256, 4 * options.clients))
        try:
            server.start()
            soak = Soak(options, server.port, server.pid, server.state)
            try:
                soak.run()
            except Exception as error:
                soak.failures.append(f"the soak could not go on: {error!r}")
        finally:
            status = server.stop()
        log: str = server.log()

    if status != 0:
        soak.failures.append(f"the server exited with status {status}")
    soak.failures += [line for line in log.splitlines() if "internal error" in line]
    print(", ".join(f"{name} {count}" for name, count in Counter(soak.completed).most_common()))
    if not soak.failures:
        print(f"passed, with seed {options.seed}")
        return 0
    with tempfile.NamedTemporaryFile("w", prefix="warmcell-soak-", delete=False) as kept:
        kept.write(log)
    print(*soak.failures, sep="\n")
    print(f"FAILED, with seed {options.seed}. The server's log is in {kept.name}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
