"""The tests that cannot hold with WARMCELL_TEST_ISOLATION=gvisor, and why. See docs/gvisor.md.

A test that looks for a sandbox's processes from the host skips itself: see containment.py.
"""

from fnmatch import fnmatch

# These need no more of a session than an empty workspace and no variables.
SHARING = (
    "test_archives.py::*",
    "test_artifacts.py::*",
    "test_cells.py::test_an_odd_display_*",
    "test_cells.py::test_the_result_is_*",
    "test_charts.py::test_a_chart_is_shown_once_*",
    "test_charts.py::test_a_plotly_figure_*",
    "test_charts.py::test_a_rich_value_*",
    "test_files.py::*",
    "test_http.py::*",
    "test_libraries.py::test_a_library_does_real_work*",
    "test_limits.py::test_displays*",
    "test_limits.py::test_json_size*",
    "test_limits.py::test_output*",
    "test_limits.py::test_paths*",
    "test_links.py::*",
    "test_output.py::*",
    "test_python.py::test_a_notebook_habit_*",
)

DIFFERENCES = {
    "a gVisor template has no template process": (
        "test_metrics.py::test_creates_hit_the_pool_or_miss_it",
        "test_logs.py::test_what_the_helpers_print_*",
        "test_templates.py::test_a_killed_template_*",
        "test_startup.py::test_a_killed_template_*",
        "test_faults_processes.py::*warmcell-templ*",
        "test_resources.py::test_kernels_may_run_on_all_*",
    ),
    "gVisor's /proc lacks what the test reads": (
        "test_commands.py::test_a_command_is_confined_as_a_cell_is",
        "test_commands.py::test_a_command_inherits_no_descriptors_*",
        "test_isolation.py::test_a_kernel_holds_only_its_streams_*",
        "test_isolation.py::test_a_kernel_shares_no_namespace_*",
        "test_variables.py::test_inspecting_leaves_no_trace",
    ),
    "gVisor has mounts of its own, and its /dev can be written": (
        "test_isolation.py::test_a_kernels_mounts_*",
        "test_isolation.py::test_only_the_workspace_and_the_temporary_folders_*",
    ),
    "under gVisor, init is not out of cells' reach": (
        "test_isolation.py::test_init_cannot_be_read*",
        "test_isolation.py::test_init_cannot_be_killed_*",
    ),
    "gVisor writes no core dumps, so they are not limited in it": (
        "test_seccomp.py::test_a_cell_cannot_let_its_crashes_reach_*",
    ),
    "under gVisor, reading so many files can take too long": (
        "test_commands.py::test_artifacts_are_found_among_many_files",
        "test_artifacts.py::test_nothing_is_missed_after_more_events_*",
    ),
    "gVisor cannot resize /dev/shm": ("test_resources.py::test_shared_memory_gets_half_*",),
    "usage includes gVisor's own": (
        "test_limits_admission.py::test_sessions_together_leave_*",
        "test_story.py::*",
        "test_templates.py::test_a_large_table_is_shared_*",
        "test_resources.py::test_usage_follows_memory",
        "test_resources.py::test_recursive_forking_is_held_*",
    ),
    "under gVisor, a cell may borrow what the kernel's allowance leaves over": (
        "test_variables.py::test_close_to_the_memory_limit_*",
    ),
    "gVisor's CPU clocks run on while a process waits for a processor": (
        "test_resources.py::test_the_cpu_limit_covers_*",
        "test_resources.py::test_cpus_can_be_changed_*",
        "test_resources.py::test_usage_follows_cpu_time",
    ),
    "under gVisor, no error names the limit on processes": (
        "test_limits.py::test_the_operators_defaults_*",
        "test_resources.py::test_lowering_the_process_limit_*",
        "test_resources.py::test_without_a_twin_the_process_limit_is_exact_and_named",
        "test_resources.py::test_threads_count_as_processes",
    ),
    "gVisor has no I/O priorities": ("test_seccomp.py::test_ordinary_programs_are_not_refused",),
    "older gVisors have only a part of a terminal": (
        "test_e2b_pty.py::test_a_long_paste_*",
        "test_e2b_pty.py::test_dev_tty_*",
        "test_e2b_pty.py::test_control_keys_*",
        "test_e2b_pty.py::test_killing_a_terminal_*",
    ),
    "under gVisor, a named pipe is no file on the host": (
        "test_faults_sandbox.py::test_a_fifo_where_*",
        "test_files.py::test_a_listing_describes_each_entry",
        "test_files.py::test_a_fifo_*",
    ),
    "under gVisor, a rollback cannot tell whose a library's threads are, and is also a restore": (
        "test_rollback_libraries.py::test_it_carries_on_in_the_twin?pyarrow?",
        "test_rollback_libraries.py::test_it_carries_on_in_the_twin?duckdb?",
        "test_rollback_losses.py::test_a_duckdb_file_*",
    ),
    "a cold kernel keeps a few files of its own in /tmp": (
        "test_faults_sandbox.py::test_links_that_point_outside_*",
        "test_limits.py::test_folders_made_by_an_upload_*",
        "test_full_disk.py::test_on_a_full_disk_an_overwrite_*",
        "test_disk.py::test_a_session_may_fill_its_quota_*",
        "test_disk.py::test_an_upload_that_just_fits_*",
        "test_limits.py::test_files_made_by_a_cell*",
    ),
    "under gVisor, warm-up code runs in each kernel, and may do what a cell may": (
        "test_saved_templates.py::test_only_changes_*",
        "test_templates.py::test_a_table_that_is_larger_than_*",
        "test_templates.py::*cannot_warm_up*?thread?",
        "test_templates.py::*cannot_warm_up*?open file?",
        "test_templates.py::*cannot_warm_up*?mapping?",
    ),
    "a gVisor template that cannot start spares the others, and only its last line is logged": (
        "test_startup.py::test_a_python_environment_without_*",
        "test_logs.py::test_a_start_that_fails_says_why_in_json",
        "test_templates.py::*cannot_warm_up*?no libraries?",
        "test_templates.py::*cannot_warm_up*?unknown module?",
        "test_templates.py::*cannot_warm_up*?exception?",
    ),
    "under gVisor, descriptors in flight are not the host's, and have no limit there": (
        "test_isolation_host.py::test_a_cell_that_hoards_*",
    ),
}


def matches(test_id, patterns):
    return any(fnmatch(test_id, f"*/{pattern}") for pattern in patterns)


def can_share(test_id):
    return matches(test_id, SHARING)
