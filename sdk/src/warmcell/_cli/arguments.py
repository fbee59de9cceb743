"""The commands, their options and their help."""

import argparse
import os
from typing import NoReturn

from warmcell import __version__

from .run import DEFAULT_OUTPUT
from .status import Problem

SERVER = """\
It uses the server in WARMCELL_URL with the key in WARMCELL_TOKEN, or else the one that
is running on this machine. The server itself is another program, `warmcell`."""
STATUSES = """\
exit status:
  the code's own, or 1 for an exception, or 128+N if signal N killed it; otherwise
  122 out of disk   124 timeout   125 wcell failed   130 interrupted   137 out of memory"""
EXAMPLES = {
    "run": [
        "wcell run -f sales.csv report.py --year 2026",
        "wcell run -s work -c 'x = 6 * 7; x'",
        "wcell run - one two < script.py",
    ],
    "sh": ["wcell sh -f . pytest -q", "wcell sh -s work 'ls | wc -l'"],
    "repl": ["wcell repl -f sales.csv"],
    "ls": ["wcell ls", "wcell ls -r work:data"],
    "cp": ["wcell cp sales.csv data work:", "wcell cp work:out/report.pdf .", "wcell cp work: all"],
    "fork": ["wcell fork work --name trial"],
    "mcp": ['{"mcpServers": {"warmcell": {"command": "wcell", "args": ["mcp"]}}}'],
}
STARTING = """\
If no server is configured or running, this starts one, which outlives it. The program is
WARMCELL_COMMAND, or `warmcell` on PATH, or ./run of the checkout that wcell came from."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Problem(f"{message}; see `{self.prog} --help`")


class Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28)


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise argparse.ArgumentTypeError(f"{name} is not set here; give NAME=VALUE")
    return name, value if equals else os.environ[name]


def seconds(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ValueError
    return float(text)


def add_sandbox_options(parser: Parser, usual_timeout: str) -> None:
    add = parser.add_argument_group("the sandbox").add_argument
    add("-s", "--session", metavar="NAME", help="use or make this one, and keep it; or an id")
    add("--timeout", type=seconds, metavar="SECONDS", help=f"0 is the most ({usual_timeout})")
    add("--memory-mb", type=int, metavar="MB", help="the session's memory limit")
    add("--template", metavar="NAME", help="one of the operator's, for a new session")
    text = "let the session reach this, from now on"
    add("--allow", action="append", default=[], metavar="HOST[:PORT]", help=text)
    text = "set a variable, or pass on your own"
    add(
        "-e", "--env", action="append", default=[], type=variable, metavar="NAME[=VALUE]", help=text
    )

    add = parser.add_argument_group("files in and out").add_argument
    text = "copy a file or a folder in first"
    add("-f", "--file", action="append", default=[], metavar="PATH", help=text)
    text = "leave this out of folders that go in"
    add("--exclude", action="append", default=[], metavar="GLOB", help=text)
    text = f"for charts, and new or changed files ({DEFAULT_OUTPUT})"
    add("-o", "--output", default=DEFAULT_OUTPUT, metavar="DIR", help=text)
    add("--overwrite", action="store_true", help="replace files there; else new ones get a number")
    add("--no-save", action="store_true", help="bring nothing back")


def build() -> Parser:
    wcell = Parser(
        "wcell",
        description="Runs Python and commands in warmcell's sandboxes.",
        epilog=f"{SERVER}\n\n`wcell COMMAND --help` has options and examples.",
        formatter_class=Formatter,
        allow_abbrev=False,
    )
    wcell.add_argument("--version", action="version", version=f"wcell {__version__}")
    commands = wcell.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, summary: str, usage: str, note: str = "", json: bool = True) -> Parser:
        examples = "\n  ".join(["examples:", *EXAMPLES[name]]) if name in EXAMPLES else ""
        parser = commands.add_parser(
            name,
            prog=f"wcell {name}",
            help=summary,
            usage=f"wcell {name} [OPTIONS] {usage}".rstrip(),
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"{examples}\n\n{note}".strip(),
            formatter_class=Formatter,
            allow_abbrev=False,
        )
        if json:
            parser.add_argument("--json", action="store_true", help="print one line of JSON")
        return parser

    run = command("run", "run Python", "[SCRIPT | - | -c CODE] [ARGUMENTS]", STATUSES)
    run.add_argument("-c", dest="code", help="run this as a cell, and print its last value")
    sh = command("sh", "run a line of bash, or a program", "COMMAND [ARGUMENTS]", STATUSES)
    for each in (run, sh):
        each.add_argument("-i", "--stdin", action="store_true", help="pass on standard input")
        each.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
        add_sandbox_options(each, "the server's default, usually 60")
    add_sandbox_options(command("repl", "type Python at a prompt", "", json=False), "0")

    add = command("ls", "list sessions, or the files of one", "[SESSION[:PATH]]").add_argument
    add("place", nargs="?", help=argparse.SUPPRESS)
    add("-r", "--recursive", action="store_true", help="list what is in folders too")

    add = command("cp", "copy files and folders to or from a session", "FROM... TO").add_argument
    add("sources", nargs="+", metavar="FROM", help="a local path, or SESSION:PATH")
    add("target", metavar="TO", help="the other kind; a session is made if need be")
    add("--exclude", action="append", default=[], metavar="GLOB", help="leave this out, going in")
    add("--overwrite", action="store_true", help="merge into a local folder that is not empty")

    add = command("fork", "copy a session, with its variables and files", "SESSION").add_argument
    add("session", metavar="SESSION", help="a name or an id")
    add("--name", help="a name for the copy")
    add("--count", type=int, default=1, metavar="N", help="how many copies; their ids are printed")

    for each in (
        command("pause", "save sessions to disk until they are next used", "SESSION..."),
        command("rm", "delete sessions, with their variables and files", "SESSION..."),
    ):
        each.add_argument("sessions", nargs="+", metavar="SESSION", help="a name or an id")

    add = command(
        "mcp", "serve MCP on stdio, for desktop clients", "", STARTING, False
    ).add_argument
    add("-s", "--session", metavar="NAME", help="use and keep this one, not a throwaway one")
    add("--listen", metavar="ADDRESS:PORT", help="for a server that this starts (127.0.0.1:8420)")
    return wcell
