"""What the other tests rely on to tell that a process has gone."""

import subprocess

import pytest

from .harness import Pid, is_running, wait_until_gone


def test_a_process_is_not_mistaken_for_an_earlier_one_with_its_id():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        present, earlier = Pid(process.pid), Pid(process.pid)
        earlier.began -= 1
        assert (is_running(present), is_running(earlier)) == (True, False)
        with pytest.raises(AssertionError, match=rf"{process.pid} \(cat\)"):
            wait_until_gone([earlier, present], seconds=0)
    wait_until_gone([present], seconds=0)
