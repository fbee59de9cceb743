"""Takes a session's variables through a pause."""


def pause(session):
    """Returns the names of the variables that could not be saved."""
    response = session.client.post(f"{session.path}/pause")
    assert response.status_code == 200, response.text
    assert response.json()["state"] == "paused"
    return response.json()["lost_variables"]


def resume(session):
    """Returns the names of the variables that did not come back."""
    reply = session.ok("")
    assert reply["kernel_state"] == "restored"
    return reply["lost_variables"]


def round_trip(session, *cells):
    """Runs the cells, pauses and resumes. Loading must lose no more than saving said."""
    for cell in cells:
        session.ok(cell)
    lost = pause(session)
    assert resume(session) == lost
    return lost
