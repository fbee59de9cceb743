"""What the tests of rollback share."""

from .containment import processes_of
from .harness import wait_until

SEGFAULT = "import ctypes; ctypes.string_at(0)"


def crash(session, doing=""):
    """Runs a cell that dies after `doing` something, and returns the variables that were lost."""
    reply = session.run(f"{doing}\n{SEGFAULT}")
    assert (reply["status"], reply["kernel_state"]) == ("crashed", "rolled_back"), reply
    return reply["lost_variables"]


def raised_by(session, code):
    """The name of the exception with which `code` must fail."""
    reply = session.run(code)
    assert (reply["status"], reply["kernel_state"]) == ("error", "kept"), reply
    return reply["error"]["name"]


def twins_of(server, session):
    return processes_of(server, session, "warmcell-twin")


def the_twin(server, session):
    """Waits for it. A listing of variables queues behind its making."""
    assert session.client.get(f"{session.path}/variables").status_code == 200
    return wait_until(
        lambda: len(twins := twins_of(server, session)) == 1 and twins[0], "there is one twin"
    )
