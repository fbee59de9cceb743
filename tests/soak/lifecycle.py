"""One session from create to delete, with values of its own so that a mix-up would show."""

from random import Random

from . import faults
from .client import Client, Session, expect
from .faults import Fault, Outcome, Scene

LIMITS = {"memory_mb": faults.MEMORY_MB, "disk_mb": faults.DISK_MB, "processes": faults.PROCESSES}
RECOVERING_SHARE = 0.8

ADD_UP = "import os, pandas\ntotal = int(pandas.read_csv('input.csv').n.sum())\ntotal"
REPORT = """
import os
with open('output.txt', 'w') as file: file.write(os.environ['MARK'] + open('input.csv').read())
print(os.environ['MARK'])
globals().get('total', 'gone')"""


def check_survivor(scene: Scene, outcome: Outcome, mark: str, table: str) -> None:
    session = scene.session
    reply = session.run(REPORT)
    if outcome == Outcome.EITHER:
        outcome = scene.stopped(reply)
    elif outcome != Outcome.RESET:
        expect("kernel_state", reply["kernel_state"], outcome.name.lower())
    expect(
        "the variable", reply["result"], repr("gone" if outcome == Outcome.RESET else scene.total)
    )
    expect("the lost variables", reply["lost_variables"], [])
    expect("stdout", reply["stdout"], f"{mark}\n")
    expect("the artifacts", [each["path"] for each in reply["artifacts"]], ["output.txt"])
    expect("the download", session.download("output.txt").decode(), mark + table)


def check_command(session: Session, mark: str) -> None:
    client, path = session.client, session.path
    order = {"command": "echo $MARK", "background": True}
    started = client.json("POST", f"{path}/commands", order, 202)
    ended = client.json("GET", f"{path}/executions/{started['id']}?wait_s=60")
    expect("the command's end", (ended["status"], ended["stdout"]), ("ok", f"{mark}\n"))
    history = client.json("GET", f"{path}/executions")["executions"]
    expect("the history", [each["kind"] for each in history], ["cell", "command"])


def live(client: Client, random: Random, fault: Fault | None, server_pid: int) -> None:
    mark = random.randbytes(8).hex()
    numbers = [random.randrange(10**6) for _ in range(random.randint(1, 200))]
    table = "\n".join(["n", *map(str, numbers)])

    recovers = random.random() < RECOVERING_SHARE
    settings = {"env": {"MARK": mark}, "limits": LIMITS, "recover_variables": recovers}
    session = Session(client, client.json("POST", "/v1/sessions", settings, 201))
    scene = Scene(session, random, server_pid, recovers, sum(numbers))
    try:
        session.upload("input.csv", table.encode())
        expect("the sum", session.run(ADD_UP)["result"], str(scene.total))
        check_command(session, mark)
        outcome = fault(scene) if fault else Outcome.KEPT
        if outcome != Outcome.DELETED:
            check_survivor(scene, outcome, mark, table)
    except Exception as error:
        error.add_note(f"in session {session.id}")
        client.close()  # It may be in the middle of a request.
        raise
    finally:
        session.delete()
    client.request("GET", session.path, status=410)
