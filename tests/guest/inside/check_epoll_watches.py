"""Cells share the server's allowance of epoll watches. Only in a guest may a test lower it."""

from pathlib import Path

import pytest

from tests.api.containment import processes_of
from tests.api.harness import PATIENCE, read_proc, wait_until

ALLOWANCE = Path("/proc/sys/fs/epoll/max_user_watches")


@pytest.fixture
def small_allowance():
    if "tests/guest/inside/main.py" not in read_proc(1, "cmdline"):
        pytest.skip("this changes a setting of the whole machine, so it runs only in the guest")
    usual = ALLOWANCE.read_text()
    ALLOWANCE.write_text("80000")
    yield
    ALLOWANCE.write_text(usual)


def take_watches(hundreds):
    return f"""
import os, select, time
events = [os.eventfd(0) for _ in range(100)]
polls = [select.epoll() for _ in range({hundreds})]
try:
    for poll in polls:
        for event in events: poll.register(event, select.EPOLLIN)
except OSError as error: print(error.strerror)
"""


def test_a_cell_that_takes_every_watch_loses_its_sandbox_and_nobody_else_does(
    small_allowance, server
):
    neighbour, hoarder = server.session(), server.session()
    assert neighbour.ok(take_watches(10) + "answer = 42")["stdout"] == ""

    code = take_watches(900) + f"time.sleep({3 * PATIENCE})"
    reply = hoarder.run(code, timeout_s=60 * PATIENCE)
    assert reply["status"] == "crashed", reply
    assert "epoll watches" in reply["error"]["message"]

    # Until then the watches are still taken, and a connection can be dropped for want of one.
    wait_until(lambda: not processes_of(server, hoarder), "the hoarder's processes have gone")
    reply = neighbour.ok("answer")
    assert (reply["result"], reply["kernel_state"]) == ("42", "kept")
    assert server.session().ok("6 * 7")["result"] == "42"
    assert hoarder.ok("6 * 7")["result"] == "42"
