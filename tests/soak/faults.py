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
    KEPT = auto()
    RESET = auto()  # The variables are gone, and the files remain.
    EITHER = auto()  # It depends on timing, so the next cell's `kernel_state` must tell.
    DELETED = auto()


@dataclass
class Scene:
    session: Session
    random: Random
    server_pid: int


def reported(reply: Any) -> Outcome:
    return {"kept": Outcome.KEPT, "reset": Outcome.RESET}[reply["kernel_state"]]


def must_reset(reply: Any) -> Outcome:
    expect("kernel_state", reply["kernel_state"], "reset")
    return Outcome.RESET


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
    return reported(scene.session.run(code, "timeout", timeout_s=0.2))


def timeout_in_c(scene: Scene) -> Outcome:
    return reported(scene.session.run("sum(range(10 ** 12))", "timeout", timeout_s=0.2))


def crash(scene: Scene) -> Outcome:
    code = scene.random.choice(["import ctypes; ctypes.string_at(0)", "import os; os._exit(3)"])
    return must_reset(scene.session.run(code, "crashed"))


def out_of_memory(scene: Scene) -> Outcome:
    return must_reset(scene.session.run(f"b'x' * ({2 * MEMORY_MB} << 20)", "out_of_memory"))


def out_of_disk(scene: Scene) -> Outcome:
    code = f"with open('large', 'wb') as file: file.write(bytes({2 * DISK_MB} << 20))"
    reply = scene.session.run(code, "out_of_disk")
    scene.session.client.request("DELETE", f"{scene.session.path}/files/large", status=204)
    return reported(reply)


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
        return reported(cell_reply(waiting, "interrupted"))


def restart(scene: Scene) -> Outcome:
    scene.session.client.request("POST", f"{scene.session.path}/restart")
    return Outcome.RESET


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
        return must_reset(cell_reply(waiting, "crashed"))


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
    disconnect: 6,
    abandoned_upload: 6,
    delete_during_cell: 6,
    kill_init: 6,
    kill_template: 1,
    kill_launcher: 1,
}
