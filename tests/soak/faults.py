"""What can befall a session in the middle of its life, and the reply that each must get."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from random import Random
from typing import Any

from . import processes
from .client import Client, Session, cell_reply, expect, wait_until

MEMORY_MB = 96
DISK_MB = 8
PROCESSES = 16


class Outcome(Enum):
    KEPT = auto()  # Or rolled back, which the failed cell's reply has said already.
    RESTORED = auto()
    RESET = auto()  # The variables are gone, and the files remain.
    EITHER = auto()  # It depends on timing, so the next cell's `kernel_state` must tell.
    DELETED = auto()


@dataclass
class Scene:
    session: Session
    random: Random
    server_pid: int
    recovers: bool
    total: int  # The value of the session's variable of that name.

    def killed(self, reply: Any) -> Outcome:
        """For a cell that must have cost the kernel its life."""
        expect("kernel_state", reply["kernel_state"], "rolled_back" if self.recovers else "reset")
        return Outcome.KEPT if self.recovers else Outcome.RESET

    def stopped(self, reply: Any) -> Outcome:
        """For one that may have, on a busy machine."""
        return Outcome.KEPT if reply["kernel_state"] == "kept" else self.killed(reply)


@contextmanager
def running_cell(session: Session) -> Iterator[Client]:
    """The connection on which a long cell, which has begun, will be answered."""
    code = "import time\nopen('begun', 'w').close()\nfor _ in range(6000): time.sleep(0.1)"
    with closing(session.client.another()) as waiting:
        waiting.send("POST", f"{session.path}/execute", {"code": code, "timeout_s": 600})
        wait_until(lambda: session.has_file("begun"), "the cell has begun")
        yield waiting


def exception(scene: Scene) -> Outcome:
    number = scene.random.getrandbits(32)
    error = scene.session.run(f"raise ValueError({number})", "error")["error"]
    expect("the error", (error["name"], error["message"]), ("ValueError", str(number)))
    return Outcome.KEPT


def timeout(scene: Scene) -> Outcome:
    code = scene.random.choice(
        ["while True: pass", "import os; os.system('setsid sleep 600 & sleep 600')", "!sleep 600"]
    )
    return scene.stopped(scene.session.run(code, "timeout", timeout_s=0.2))


def timeout_in_c(scene: Scene) -> Outcome:
    return scene.stopped(scene.session.run("sum(range(10 ** 12))", "timeout", timeout_s=0.2))


def crash(scene: Scene) -> Outcome:
    code = scene.random.choice(["import ctypes; ctypes.string_at(0)", "import os; os._exit(3)"])
    for _ in range(scene.random.randint(1, 3)):
        outcome = scene.killed(scene.session.run(f"total = -1\n{code}", "crashed"))
        if outcome == Outcome.RESET:
            break
    return outcome


def out_of_memory(scene: Scene) -> Outcome:
    code = f"total = -1\nb'x' * ({4 * MEMORY_MB} << 20)"  # The twin has as much again.
    return scene.killed(scene.session.run(code, "out_of_memory"))


def out_of_disk(scene: Scene) -> Outcome:
    code = f"with open('large', 'wb') as file: file.write(bytes({2 * DISK_MB} << 20))"
    reply = scene.session.run(code, "out_of_disk")
    scene.session.client.request("DELETE", f"{scene.session.path}/files/large", status=204)
    return scene.stopped(reply)


def output_flood(scene: Scene) -> Outcome:
    write = scene.random.choice(["print('x' * 65536)", "os.write(1, b'x' * 65536)"])
    code = f"import os\nprint('first')\nfor _ in range(160): {write}\nos.write(1, b'last')"
    reply = scene.session.run(code)
    ends = (reply["stdout"][:5], reply["stdout"][-4:], reply["truncated"])
    expect("what is left of the output", ends, ("first", "last", True))
    return Outcome.KEPT


def process_flood(scene: Scene) -> Outcome:
    code = f"import subprocess\nfor _ in range({2 * PROCESSES}): subprocess.Popen(['sleep', '600'])"
    expect("the error", scene.session.run(code, "error")["error"]["name"], "BlockingIOError")
    return Outcome.KEPT


def interrupt(scene: Scene) -> Outcome:
    with running_cell(scene.session) as waiting:
        scene.session.client.request("POST", f"{scene.session.path}/interrupt")
        return scene.stopped(cell_reply(waiting, "interrupted"))


def restart(scene: Scene) -> Outcome:
    scene.session.client.request("POST", f"{scene.session.path}/restart")
    return Outcome.RESET


def pause(scene: Scene) -> Outcome:
    paused = scene.session.client.json("POST", f"{scene.session.path}/pause")
    expect("the paused session", (paused["state"], paused["lost_variables"]), ("paused", []))
    return Outcome.RESTORED


def pause_when_idle(scene: Scene) -> Outcome:
    client, session = scene.session.client, scene.session

    def is_paused() -> bool:
        listed = client.json("GET", "/v1/sessions?state=paused&limit=1000")["sessions"]
        return any(each["id"] == session.id for each in listed)

    client.request("PATCH", session.path, {"idle_timeout_s": 0.05})
    wait_until(is_paused, "the session is paused")
    client.request("PATCH", session.path, {"idle_timeout_s": 900})
    return Outcome.RESTORED


def crash_after_pause(scene: Scene) -> Outcome:
    pause(scene)
    expect("kernel_state", scene.session.run("pass")["kernel_state"], "restored")
    return crash(scene)


def fork(scene: Scene) -> Outcome:
    """What each child changes, neither its siblings nor its parent may see."""
    outcome = pause(scene) if scene.random.random() < 0.5 else Outcome.KEPT
    table = scene.session.download("input.csv")
    with scene.session.fork(scene.random.randint(1, 3)) as children:
        for child in children:
            expect("a child's file", child.download("input.csv"), table)
            reply = child.run("total += 1\nopen('input.csv', 'r+').write('?')\ntotal")
            seen = (reply["result"], reply["kernel_state"])
            expect("a child's variable", seen, (str(scene.total + 1), "restored"))
    return outcome


def delete_during_pause(scene: Scene) -> Outcome:
    with closing(scene.session.client.another()) as waiting:
        waiting.send("POST", f"{scene.session.path}/pause")
        scene.session.delete()
        waiting.receive(200, 410)
    return Outcome.DELETED


def disconnect(scene: Scene) -> Outcome:
    with running_cell(scene.session):
        return Outcome.EITHER


def abandoned_upload(scene: Scene) -> Outcome:
    """Over the file that the rest of the lifecycle reads."""
    part = scene.random.randbytes(scene.random.randrange(1 << 20))
    with closing(scene.session.client.another()) as uploader:
        uploader.send("PUT", f"{scene.session.path}/files/input.csv", part, missing_bytes=1)
    return Outcome.KEPT


def delete_during_cell(scene: Scene) -> Outcome:
    with running_cell(scene.session) as waiting:
        scene.session.delete()
        cell_reply(waiting, "interrupted")
    return Outcome.DELETED


def kill_init(scene: Scene) -> Outcome:
    server, session = scene.server_pid, scene.session
    with running_cell(session) as waiting:
        wait_until(
            lambda: processes.kill_one(server, processes.inits(server, session.id)),
            "the session's init is found",
        )
        expect("kernel_state", cell_reply(waiting, "crashed")["kernel_state"], "reset")
    return Outcome.RESET


def kill_helper(server: int, name: str) -> Outcome:
    """No session may notice, this one or any other."""
    wait_until(
        lambda: processes.kill_one(server, processes.outside_sandboxes(server, name)),
        f"{name} runs",
    )
    return Outcome.KEPT


def kill_template(scene: Scene) -> Outcome:
    return kill_helper(scene.server_pid, processes.TEMPLATE)


def kill_launcher(scene: Scene) -> Outcome:
    return kill_helper(scene.server_pid, processes.LAUNCHER)


Fault = Callable[[Scene], Outcome]

# The rare ones hold up every client, or take a processor for a second.
WEIGHTS: dict[Fault, int] = {
    exception: 6,
    timeout: 6,
    timeout_in_c: 2,
    crash: 6,
    out_of_memory: 4,
    out_of_disk: 4,
    output_flood: 4,
    process_flood: 4,
    interrupt: 6,
    restart: 6,
    pause: 6,
    pause_when_idle: 4,
    crash_after_pause: 4,
    fork: 6,
    delete_during_pause: 4,
    disconnect: 6,
    abandoned_upload: 6,
    delete_during_cell: 6,
    kill_init: 6,
    kill_template: 1,
    kill_launcher: 1,
}
