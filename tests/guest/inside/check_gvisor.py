"""A session's life under gVisor. Run as an ordinary user, who has a delegated cgroup."""

import subprocess
from pathlib import Path

from tests.api.containment import MIB, UNDER_GVISOR, cgroups_of, the_process, value_of
from tests.api.harness import BINARY, GVISOR_FLAGS, LAUNCH_PREFIX, Server, finish, wait_until
from tests.api.lifecycle import look, pause, wait_for_pause
from tests.api.rollback import crash

from .scope import CGROUPS, is_as_new


def hold(mb):
    return f"held = []\nfor _ in range({mb // 4}): held.append(b'x' * (4 << 20))\ndel held"


def cgroup_of(server, session):
    return cgroups_of(the_process(server, session, "warmcell-keeper"))[""]


def live(server):
    session = server.session(limits={"memory_mb": 256})
    assert value_of(session, f"kept = 1; {UNDER_GVISOR}")

    assert crash(session, "kept = 2") == []
    assert value_of(session, "kept") == 1

    session.ok(hold(128))
    reply = session.run(hold(1000), timeout_s=300)
    assert (reply["status"], reply["kernel_state"]) == ("out_of_memory", "rolled_back"), reply

    pause(session)
    wait_for_pause(session)
    assert look(session, f"kept, {UNDER_GVISOR}") == ((1, True), "restored")

    # As if a cell had outrun the warden, so that Linux kills gVisor.
    cgroup = cgroup_of(server, session)
    (cgroup / "memory.max").write_text(str(int((cgroup / "memory.current").read_text()) + 16 * MIB))
    reply = session.run(hold(200), timeout_s=300)
    assert reply["status"] == "out_of_memory" and reply["kernel_state"] != "rolled_back", reply
    assert value_of(session, UNDER_GVISOR)

    sandboxes = cgroup_of(server, session).parent
    session.delete()
    wait_until(lambda: not any(map(Path.is_dir, sandboxes.iterdir())), "no cgroup is left", 1)


def test_a_session_rolls_back_resumes_and_leaves_no_cgroup(tmp_path):
    server = Server(tmp_path, *GVISOR_FLAGS)
    try:
        live(server.start())
    finally:
        print(server.log())
        finish(server)
    assert is_as_new(CGROUPS / f"user/scope-{server.pid}")


def test_the_doctor_passes():
    command = [*LAUNCH_PREFIX, BINARY, "doctor", *map(str, GVISOR_FLAGS)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cgroup_v2" in done.stdout and "ok       gVisor" in done.stdout
