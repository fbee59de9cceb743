"""The tests that cannot hold with WARMCELL_TEST_ISOLATION=gvisor, and why. See docs/gvisor.md.

A test that looks for a sandbox's processes from the host skips itself: see containment.py.
"""

DIFFERENCES = {
    "a gVisor template has no template process": ("test_faults_processes.py::*warmcell-templ*",),
    "gVisor's /proc lacks what the test reads": (
        "test_commands.py::test_a_command_is_confined_as_a_cell_is",
        "test_commands.py::test_a_command_inherits_no_descriptors_*",
        "test_isolation.py::test_a_kernel_holds_only_its_streams_*",
        "test_isolation.py::test_a_kernel_shares_no_namespace_*",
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
    "gVisor has no I/O priorities": ("test_seccomp.py::test_ordinary_programs_are_not_refused",),
    "older gVisors have only a part of a terminal": (
        "test_e2b_pty.py::test_a_long_paste_*",
        "test_e2b_pty.py::test_dev_tty_*",
        "test_e2b_pty.py::test_control_keys_*",
        "test_e2b_pty.py::test_killing_a_terminal_*",
    ),
}
