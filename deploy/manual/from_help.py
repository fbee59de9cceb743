"""Build step: fills in the man page or the example config file from `warmcell --help`.

Usage: from_help.py PROGRAM CONFIG_PATH TEMPLATE OUTPUT
"""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Flag:
    name: str
    value: str  # Its default, or a word that stands for its value.
    meaning: str


Sections = dict[str, list[Flag]]


def read_commands(usage: str) -> list[tuple[str, str]]:
    return re.findall(r"^  (warmcell(?: \S+)+) *(.*)$", usage, re.MULTILINE)


def read_flags(usage: str) -> Sections:
    sections: Sections = {}
    for paragraph in usage[usage.index("Settings:") :].split("\n\n"):
        heading, *lines = paragraph.splitlines()
        sections[heading] = [Flag(*line.removeprefix("  --").split(maxsplit=2)) for line in lines]
    return sections


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("~", r"\(ti")
    return r"\&" + re.sub(r"`(.*?)`", r"\\fB\1\\fR", escaped)


def man_entry(term: str, meaning: str) -> str:
    return f".TP\n{roff(term)}\n{roff(meaning)}"


def man_flags(sections: Sections) -> str:
    lines = []
    for heading, flags in sections.items():
        lines += [".PP", roff(heading)]
        lines += [man_entry(f"`--{flag.name}` {flag.value}", flag.meaning) for flag in flags]
    return "\n".join(lines)


def comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")


def config_lines(sections: Sections) -> str:
    paragraphs = []
    for heading, flags in sections.items():
        paragraphs.append(f"#{comment(heading)}")
        paragraphs += [
            f"{comment(flag.meaning)}\n#{flag.name} = {flag.value}"
            for flag in flags
            if flag.name not in ("config", "state-dir")  # The template sets the second.
        ]
    return "\n\n".join(paragraphs)


def fill(program: str, config_path: str, template: str, output: str) -> None:
    def ask(flag: str) -> str:
        return subprocess.check_output([os.path.abspath(program), flag], text=True)

    usage = ask("--help")
    flags = read_flags(usage)
    parts = {
        "VERSION": ask("--version").strip(),
        "CONFIG": config_path,
        "MAN_COMMANDS": "\n".join(
            man_entry(f"`{use}`", does) for use, does in read_commands(usage)
        ),
        "MAN_FLAGS": man_flags(flags),
        "CONFIG_LINES": config_lines(flags),
    }
    text = Path(template).read_text()
    Path(output).write_text(re.sub(r"@(\w+)@", lambda found: parts[found[1]], text))


if __name__ == "__main__":
    fill(*sys.argv[1:])
