"""PID 1 of the guest: does what systemd would for a user, runs the planned suites, powers off."""

import json
import os
import resource
import stat
import subprocess
import sys
from pathlib import Path

EXCHANGE = Path("/run/exchange")
CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = "+cpu +memory +pids"


def expose_checkout(path):
    """Puts the checkout at its path on the host, even if that is under a private folder."""
    for parent in reversed(path.parents):
        if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "cover", parent], check=True)
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "--bind", "/run/checkout", path], check=True)


def delegate_cgroup(uid):
    """Returns the cgroup for the tests themselves. `launch` makes the servers' beside it."""
    user = CGROUPS / "user"
    (CGROUPS / "cgroup.subtree_control").write_text(CONTROLLERS)
    (user / "tests").mkdir(parents=True)
    (user / "cgroup.subtree_control").write_text(CONTROLLERS)
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(user / name, uid, uid)
    return user / "tests"


def run_suite(name, suite, plan):
    checkout = Path(plan["checkout"])
    uid = 0 if suite["as_root"] else plan["uid"]
    report = Path(f"/tmp/{name}.xml")
    command = [checkout / "build/tools/bin/python", "-B", "-m", "pytest", "-v", "--color=no"]
    command += ["--durations=10", "--tb=short"]
    command += ["-p", "pytest_timeout", "-o", f"cache_dir=/tmp/{name}-cache", "--timeout=0"]
    command += [f"--basetemp=/tmp/{name}", f"--junit-xml={report}", *suite["arguments"]]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "WARMCELL_BINARY": "/run/programs/warmcell",
        "WARMCELL_LAUNCH_PREFIX": "/run/checkout/tests/guest/inside/launch",
        "WARMCELL_TEST_PATIENCE": str(plan["patience"]),
    }
    pytest = subprocess.Popen(
        command, cwd=checkout, env=environment, user=uid, group=uid, extra_groups=[]
    )
    while os.wait()[0] != pytest.pid:  # Orphans are ours to reap too.
        pass
    (EXCHANGE / report.name).write_bytes(report.read_bytes())


def main():
    if os.getpid() != 1:
        sys.exit("this is the first process of the test guest, and is not for running by hand")
    os.environ["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin"
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 524288))
    plan = json.loads((EXCHANGE / "plan.json").read_text())
    expose_checkout(Path(plan["checkout"]))
    (delegate_cgroup(plan["uid"]) / "cgroup.procs").write_text("0")
    for name, suite in plan["suites"].items():
        run_suite(name, suite, plan)
    os.execvp("busybox", ["busybox", "poweroff", "-f"])


main()
