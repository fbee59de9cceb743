"""`wcell ls` and `wcell cp`. A path in a session is SESSION:PATH, as with scp."""

import os
import posixpath
from argparse import Namespace
from pathlib import Path

from warmcell import Client, ConflictError, NotFoundError, Session
from warmcell._targets import is_in_use

from . import sessions, terminal
from .status import Problem

TYPE_MARKS = {"directory": "/", "symlink": "@"}


def split(word: str) -> tuple[str | None, str]:
    """The session, if it names one, and the path."""
    session, colon, path = word.partition(":")
    if colon and session and "/" not in session and not os.path.splitdrive(word)[0]:
        return session, path or "."
    return None, word


def is_folder(session: Session, path: str) -> bool:
    try:
        next(session.files(path), None)
    except (ConflictError, NotFoundError):
        return False
    return True


def list_files(client: Client, options: Namespace) -> None:
    if options.place is None:
        sessions.list_sessions(client, options)
        return
    name, _, path = options.place.partition(":")
    found = list(sessions.find(client, name).files(path or ".", recursive=options.recursive))
    if options.json:
        terminal.print_json([each.raw for each in found])
        return
    rows = [
        (
            terminal.size_text(each.size) if each.type == "file" else "-",
            sessions.time_text(each.modified_at),
            each.path + TYPE_MARKS.get(each.type, ""),
        )
        for each in found
    ]
    terminal.print_table([("SIZE", "MODIFIED", "PATH"), *rows])


def own_name(path: str) -> str:
    """As with cp, `.` stands for what is in a folder."""
    name = posixpath.basename(path.replace(os.sep, "/").rstrip("/"))
    return "" if name in (".", "..") else name


def upload(session: Session, local: str, remote: str, exclude: list[str]) -> str:
    with terminal.progress(local) as on_progress:
        return session.upload(local, remote, exclude=exclude, on_progress=on_progress)


def copy_in(client: Client, name: str, target: str, options: Namespace) -> list[str]:
    for local in options.sources:
        os.stat(local)
    session = sessions.look_up(client, name)
    if session is None:
        session = client.session(name)
        terminal.say(f"made the session '{name}'")
    goes_inside = len(options.sources) > 1 or target.endswith("/") or is_folder(session, target)
    stored = []
    for local in options.sources:
        remote = posixpath.join(target, own_name(local)) if goes_inside else target
        stored.append(upload(session, local, remote, options.exclude))
    return stored


def copy_out(session: Session, remote: str, options: Namespace) -> str:
    local = Path(options.target)
    if len(options.sources) > 1 or options.target.endswith("/") or local.is_dir():
        local /= own_name(remote)
    # The user named a file, but the sandbox names what is in a folder.
    if is_in_use(local) and not options.overwrite and is_folder(session, remote):
        raise Problem(f"{local} is not empty; copy to a new folder, or give --overwrite")
    with terminal.progress(remote) as on_progress:
        copied = session.download(remote, local, merge=options.overwrite, on_progress=on_progress)
    return str(copied)


def copy(client: Client, options: Namespace) -> None:
    name, target = split(options.target)
    sources = [split(each) for each in options.sources]
    if any((source is None) == (name is None) for source, _ in sources):
        raise Problem("one side of a copy must be SESSION:PATH, and the other a local path")
    if name is not None:
        copied = copy_in(client, name, target, options)
    else:
        copied = [copy_out(sessions.find(client, at or ""), path, options) for at, path in sources]
    if options.json:
        terminal.print_json(copied)
