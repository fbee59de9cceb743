"""Finding sessions, and the commands that manage them."""

from argparse import Namespace
from contextlib import suppress
from datetime import datetime

from warmcell import Client, NotFoundError, Session, SessionEndedError

from . import terminal
from .status import Problem


def look_up(client: Client, name_or_id: str) -> Session | None:
    if not name_or_id:
        raise Problem("a session's name cannot be empty")
    for session in client.sessions(name=name_or_id):
        return session
    with suppress(NotFoundError):
        return client.attach(name_or_id)
    return None


def find(client: Client, name_or_id: str) -> Session:
    try:
        if session := look_up(client, name_or_id):
            return session
    except SessionEndedError as error:
        raise Problem(f"{name_or_id}: {error}") from None
    raise Problem(f"there is no session '{name_or_id}'; `wcell ls` lists them")


def time_text(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def warn_of_losses(session: Session) -> None:
    if lost := session.info.lost_variables:
        terminal.say(f"these variables could not be saved: {', '.join(lost)}")


def list_sessions(client: Client, options: Namespace) -> None:
    found = [session.info for session in client.sessions()]
    if options.json:
        terminal.print_json([each.raw for each in found])
        return
    rows = [(each.id, each.state, time_text(each.last_used_at), each.name or "-") for each in found]
    terminal.print_table([("ID", "STATE", "LAST USED", "NAME"), *rows])


def pause(client: Client, options: Namespace) -> None:
    chosen = [find(client, each) for each in options.sessions]
    for session in chosen:
        session.pause()
        warn_of_losses(session)
    if options.json:
        terminal.print_json([session.info.raw for session in chosen])


def fork(client: Client, options: Namespace) -> None:
    children = find(client, options.session).fork(options.count, name=options.name)
    warn_of_losses(children[0])
    if options.json:
        terminal.print_json([child.info.raw for child in children])
    else:
        terminal.print_table([[child.id] for child in children])


def delete(client: Client, options: Namespace) -> None:
    chosen = [find(client, each) for each in options.sessions]
    for session in chosen:
        session.delete()
    if options.json:
        terminal.print_json([session.id for session in chosen])
