"""gVisor on cgroup v2, without root. Slow, so `./run test` runs this only if given its path."""

import pytest

from tests.api.harness import RUNSC

from .machine import TIME_LIMIT_S, Guest, Suite, obstacle

pytestmark = pytest.mark.timeout(TIME_LIMIT_S + 600)

# The guest's clock counts instructions, so that the emulator's slowness misses no deadline of the
# server's for a kernel's start.
SLOW_CLOCK = ("-icount", "shift=0")


def test_gvisor_works_for_an_ordinary_user_on_cgroup_v2(tmp_path):
    if reason := obstacle():
        pytest.skip(reason)
    assert RUNSC is not None, "needs runsc, which ./run test fetches"
    guest = Guest(tmp_path, *SLOW_CLOCK)
    guest.run({"gvisor": Suite(as_root=False, arguments=["tests/guest/inside/check_gvisor.py"])})
    print(guest.console())
    mishaps = guest.mishaps("gvisor")
    assert not mishaps, "\n".join(mishaps)
