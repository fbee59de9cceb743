import pytest

from .machine import TIME_LIMIT_S, Guest, Suite, obstacle

pytestmark = pytest.mark.timeout(TIME_LIMIT_S + 600)

# Add a file, or FILE::TEST. An emulated test takes a second or two, but a server takes a minute to
# start. So these share one, with default limits, and a test that needs new_server is costly.
API_TESTS = [
    "test_main_job.py",
    "test_resources.py",
    "test_rollback.py::test_many_crashes_in_a_row_leave_nothing_behind",
    "test_rollback_invisible.py::test_a_session_near_its_limit_can_overwrite_all_that_it_holds",
    "test_rollback_invisible.py::test_the_twins_allowance_is_not_the_sessions_to_keep",
    "test_pause.py::test_only_the_latest_save_is_kept_and_a_restart_gives_that_up",
    "test_disk.py::test_a_session_may_fill_its_quota_and_usage_says_so",
    "test_disk.py::test_running_out_of_disk_costs_one_cell_and_a_cell_can_clean_up"
    "[a folder that nobody may read]",
    "test_disk.py::test_deleting_through_the_api_makes_room_again",
    "test_disk.py::test_deleted_files_that_are_held_open_count",
    "test_disk.py::test_a_background_writer_is_stopped_and_the_next_cell_is_told",
    "test_disk.py::test_a_thread_that_goes_on_writing_costs_the_kernel",
]

SUITES = {
    "rootless": Suite(
        as_root=False, arguments=["--one-server", *(f"tests/api/{test}" for test in API_TESTS)]
    ),
    "root": Suite(
        as_root=True,
        arguments=[
            "tests/guest/inside/check_epoll_watches.py",
            "tests/guest/inside/check_start_and_stop.py",
        ],
    ),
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
    mishaps = guest.mishaps(suite)
    assert not mishaps, "\n".join(mishaps)
