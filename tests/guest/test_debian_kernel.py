import pytest

from .machine import TIME_LIMIT_S, Guest, Suite, obstacle

pytestmark = pytest.mark.timeout(TIME_LIMIT_S + 600)

SUITES = {
    "rootless": Suite(
        as_root=False,
        arguments=[
            "tests/api/test_main_job.py",
            "tests/api/test_resources.py",
            "tests/api/test_disk.py",
        ],
    ),
    "start-and-stop": Suite(as_root=True, arguments=["tests/guest/inside/check_start_and_stop.py"]),
}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    if reason := obstacle():
        pytest.skip(reason)
    machine = Guest(tmp_path_factory.mktemp("guest"))
    machine.run(SUITES)
    return machine


@pytest.mark.parametrize("suite", SUITES)
def test_every_test_passes_on_cgroup_v2(guest, suite):
    print(guest.console())
    outcomes = guest.outcomes(suite)
    assert outcomes, "the guest ended, or ran out of time, before this suite did"
    assert {test: outcome for test, outcome in outcomes.items() if outcome != "passed"} == {}
