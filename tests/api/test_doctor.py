"""`warmcell doctor`."""

import re
import subprocess
import sys

import pytest

from .harness import BINARY, ISOLATION_FLAGS, LAUNCH_PREFIX, PATIENCE

LAYERS = [
    *("python", "namespaces", "read-only root", "no network", "no capabilities", "seccomp"),
    *("landlock", "CPU limit", "process limit", "disk limit", "memory limit"),
]

# Runs a command on what looks like a Linux without one system call.
WITHOUT_CALL = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, ERRNO = 0x7FFF0000, 0x00050000
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call = seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode())
assert seccomp.seccomp_rule_add(rules, ERRNO | errno.ENOSYS, call, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def doctor(*flags, without=None):
    prefix = [sys.executable, "-c", WITHOUT_CALL, without] if without else []
    return subprocess.run(
        [*LAUNCH_PREFIX, *prefix, BINARY, "doctor", *flags],
        capture_output=True,
        text=True,
        timeout=100 * PATIENCE,
        check=False,
    )


def verdicts(done):
    """The first word of the line about each layer."""
    lines = re.findall(r"^(\w+) +([^:\n]+)", done.stdout, re.MULTILINE)
    return {layer: verdict for verdict, layer in lines[1:]}


def test_it_tries_every_layer_and_template_and_leaves_the_state_folder_alone(server, tmp_path):
    layers = server.client.get("/v1/info").json()["sandbox"]["layers"]
    (tmp_path / "warmcell.conf").write_text("[template extra]\n")
    flags = ("--state-dir", tmp_path / "state", "--config", tmp_path / "warmcell.conf")
    done = doctor(*flags, *map(str, ISOLATION_FLAGS))
    assert done.returncode == 0, done
    assert done.stdout.splitlines()[0].endswith(" ".join(layers))
    landlock = "ok" if "landlock" in layers else "missing"
    expected = dict.fromkeys([*LAYERS, "template extra"], "ok") | {"landlock": landlock}
    if "gvisor" in layers:
        expected["gVisor"] = "ok"
        del expected["landlock"]
    assert verdicts(done) == expected
    assert not (tmp_path / "state").exists()


def test_missing_landlock_is_reported_with_its_fix_and_is_not_fatal():
    done = doctor(without="landlock_create_ruleset")
    assert done.returncode == 0, done
    assert verdicts(done) == dict.fromkeys(LAYERS, "ok") | {"landlock": "missing"}
    assert re.search(r"missing +landlock: .*Linux", done.stdout)


@pytest.mark.parametrize(("call", "said"), [("unshare", "user namespace"), ("pivot_root", "root")])
def test_a_missing_layer_that_is_required_is_fatal_and_named(call, said):
    done = doctor(without=call)
    assert done.returncode == 1, done
    assert said in done.stderr
    assert "ok " not in done.stdout


def test_a_missing_python_environment_is_named_with_its_fix(tmp_path):
    done = doctor("--python-env", tmp_path / "absent")
    assert done.returncode == 1, done
    assert "./run build" in done.stderr
