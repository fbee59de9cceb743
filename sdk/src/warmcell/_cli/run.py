"""`wcell run` and `wcell sh`."""

import codecs
import inspect
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warmcell import Client, Job, Limits, Session

from . import files, launcher, sessions, status, terminal
from .folder import OutputFolder
from .status import Problem
from .watch import Watch

DEFAULT_OUTPUT = "wcell-out"
JSON_OUTPUT_CHARS = 1_000_000


def place_of(local: str) -> str:
    """What is under the current folder keeps its path, so that code finds it as it would here."""
    path = Path(os.path.abspath(local))
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


@contextmanager
def prepared_session(client: Client, options: Namespace, on_idle: str) -> Iterator[Session]:
    """The chosen session or a throwaway one, with the files in it."""
    limits: Limits = {} if options.memory_mb is None else {"memory_mb": options.memory_mb}
    session = None if options.session is None else sessions.look_up(client, options.session)
    if session is None:
        session = client.session(
            options.session,
            template=options.template,
            limits=limits,
            network={"add": options.allow} if options.allow else None,
            on_idle=on_idle if options.session is None else None,
        )
    elif options.template not in (None, session.info.template):
        raise Problem(f"that session exists, with the template '{session.info.template}'")
    else:
        if limits:
            session.update(limits=limits)
        if options.allow:
            session.allow(*options.allow)
    with session:
        for local in options.file:
            files.upload(session, local, place_of(local), [*options.exclude, DEFAULT_OUTPUT])
        yield session


def output_folder(options: Namespace) -> OutputFolder | None:
    return None if options.no_save else OutputFolder(Path(options.output), options.overwrite)


def read_input(options: Namespace) -> str | None:
    try:
        return sys.stdin.buffer.read().decode() if options.stdin else None
    except UnicodeDecodeError:
        raise Problem("--stdin takes only UTF-8 text; send other data with --file") from None


def read_script(path: str) -> bytes:
    if path == "-" and sys.stdin.isatty():
        raise Problem("give a script or -c CODE; for a prompt, use `wcell repl`")
    source = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise Problem(
            "the script is in UTF-16 or UTF-32, which Python cannot run; save it as UTF-8"
        )
    return source


def cell_for(options: Namespace) -> str:
    """Adds a script to the files that go in."""
    source: str | bytes
    if options.code is not None:
        if not (options.words or options.stdin or options.file):
            return str(options.code)
        source, argv = options.code, ["-c", *options.words]
    else:
        script, *arguments = options.words or ["-"]
        if script == "-" and options.stdin:
            raise Problem("standard input cannot be both the script and its input")
        source, argv = read_script(script), ["-", *arguments]
        if script != "-" and os.path.isfile(script):
            argv[0] = place_of(script)
            options.file.append(script)
    call = (source, argv, read_input(options), [place_of(each) for each in options.file])
    program = f"{inspect.getsource(launcher)}\nlaunch{call!r}"
    # Tracebacks quote the line that was running, so that one is kept short.
    return f"exec(\n    compile({program!r}, '<wcell>', 'exec'), {{}}\n)"


def output_chars(client: Client, options: Namespace) -> int | None:
    if not options.json:
        return None
    return min(JSON_OUTPUT_CHARS, int(client.server_info().limits["max_output_chars"]))


def finish(client: Client, job: Job, options: Namespace) -> int:
    watch = Watch(client, output_folder(options), live=not options.json)
    run = watch.follow(job)
    result = status.of(run) or (status.FAILED if watch.lost_something else 0)
    if options.json:
        terminal.print_json(run.raw | {"saved": list(map(str, watch.saved)), "exit_code": result})
    if watch.interruption is not None:
        raise watch.interruption
    return result


def run_python(client: Client, options: Namespace) -> int:
    code, chars = cell_for(options), output_chars(client, options)
    with prepared_session(client, options, on_idle="delete") as session:
        job = session.start(
            code, timeout_s=options.timeout, env=dict(options.env), max_output_chars=chars
        )
        return finish(client, job, options)


def run_command(client: Client, options: Namespace) -> int:
    if not options.words:
        raise Problem("give a command, as in: wcell sh 'ls | wc -l'")
    stdin, chars = read_input(options), output_chars(client, options)
    with prepared_session(client, options, on_idle="delete") as session:
        job = session.start_command(
            options.words[0] if len(options.words) == 1 else options.words,
            stdin=stdin,
            timeout_s=options.timeout,
            env=dict(options.env),
            max_output_chars=chars,
        )
        return finish(client, job, options)
