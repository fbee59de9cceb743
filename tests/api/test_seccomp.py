"""System calls that a cell may not make.

Each is given arguments that Linux rejects, or that ask for nothing. So the same call can be made
outside the sandbox, where it does no harm and must get a different answer.
"""

import ctypes
import errno
import fcntl
import os
import socket
import termios

import pytest

from .containment import value_of

CLONE_SIGHAND = 0x800  # Invalid without CLONE_VM.
BAD_SOCKET_FLAGS = 0x7000_0000
BAD_SOCKET_TYPE = BAD_SOCKET_FLAGS | socket.SOCK_STREAM

CALLS = {
    **{
        name: (name, 0, 0, 0, 0, 0)
        for name in (
            *("mount", "umount2", "pivot_root", "chroot", "fsopen", "open_tree", "move_mount"),
            *("unshare", "clone3", "add_key", "request_key", "perf_event_open"),
            *("io_uring_setup", "io_setup", "process_vm_readv", "process_vm_writev"),
        )
    },
    **{
        name: (name, -1, 0, 0, 0, 0)
        for name in (
            *("setns", "ptrace", "pidfd_getfd", "bpf", "keyctl", "userfaultfd", "syncfs"),
            *("open_by_handle_at", "mincore", "set_mempolicy", "fanotify_init", "fallocate"),
            *("shmctl", "semctl", "msgctl"),
        )
    },
    **{
        f"clone with CLONE_{name}": ("clone", flag | CLONE_SIGHAND, 0, 0, 0, 0)
        for name, flag in (("NEWUSER", 1 << 28), ("NEWNET", 1 << 30), ("PARENT", 1 << 15))
    },
    **{
        f"socket of {family.name}": ("socket", int(family), BAD_SOCKET_TYPE, 0)
        for family in (socket.AF_PACKET, socket.AF_VSOCK, socket.AF_ALG)
    },
    "socket of SCTP": ("socket", int(socket.AF_INET), BAD_SOCKET_TYPE, socket.IPPROTO_SCTP),
    "socket of type DCCP": ("socket", int(socket.AF_INET), BAD_SOCKET_FLAGS | 6, 0),
    "shmget": ("shmget", 0, 0, 0),
    "PR_SET_DUMPABLE": ("prctl", 4, 9, 0, 0, 0),
    "F_SETPIPE_SZ": ("fcntl", -1, fcntl.F_SETPIPE_SZ, 0),
    "TIOCSTI": ("ioctl", -1, termios.TIOCSTI, 0),
    "TIOCSTI with high bits": ("ioctl", -1, termios.TIOCSTI | 1 << 32, 0),
    "F_SETLEASE": ("fcntl", -1, fcntl.F_SETLEASE, 0),
}

MAKE_CALL = """
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
outcome = ctypes.get_errno() if libc.syscall(*map(ctypes.c_long, {})) < 0 else 0
outcome"""


def outcomes(session, name, *arguments):
    """The call's error number outside the sandbox, and inside."""
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())
    assert number >= 0
    code = MAKE_CALL.format([number, *arguments])
    outside = {}
    exec(code, outside)
    return outside["outcome"], value_of(session, code)


@pytest.fixture(scope="module")
def session(new_module_session):
    return new_module_session()


@pytest.mark.parametrize("call", CALLS)
def test_the_filter_refuses(session, call):
    outside, inside = outcomes(session, *CALLS[call])
    assert inside == (errno.EOPNOTSUPP if call == "fallocate" else errno.ENOSYS)
    if outside == inside:
        pytest.skip("this Linux lacks the call, so the refusal proves nothing")


@pytest.mark.parametrize(
    "call",
    [
        ("clone", CLONE_SIGHAND, 0, 0, 0, 0),
        ("socket", int(socket.AF_INET), BAD_SOCKET_TYPE, 0),
        ("ioctl", -1, termios.FIONREAD, 0),
        ("fcntl", -1, fcntl.F_GETFL, 0),
    ],
    ids=lambda call: call[0],
)
def test_the_same_calls_with_ordinary_arguments_reach_linux(session, call):
    outside, inside = outcomes(session, *call)
    assert inside == outside != errno.ENOSYS


def test_a_cell_cannot_let_its_crashes_reach_the_hosts_crash_handler(session):
    code = """
from resource import *
before = getrlimit(RLIMIT_CORE)
for limit in (RLIMIT_CORE, RLIMIT_MEMLOCK): setrlimit(limit, (0, 0))
before, getrlimit(RLIMIT_CORE), getrlimit(RLIMIT_MEMLOCK)"""
    before, after, control = value_of(session, code)
    assert control == (0, 0)
    if before == (0, 0):
        pytest.skip("the tests were started with a hard limit of 0 on core files")
    assert before == after == (1, 1)


def test_ordinary_programs_are_not_refused(session):
    session.ok("""
import multiprocessing, psutil, socket, subprocess
assert 'lo' in psutil.net_if_stats()
subprocess.run('nice ionice -c3 tar cf /dev/null /etc/passwd', shell=True, check=True)
with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]""")
    if os.path.exists("/etc/services"):
        assert value_of(session, "socket.getservbyname('http'), socket.getprotobyname('tcp')") == (
            80,
            6,
        )
