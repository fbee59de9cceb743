"""Reads what a client asks for, and writes it anew in a form that can mean only names and versions.

A requirements file can also name options, paths, URLs and environment variables. So uv never sees
a client's own text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._,\[\]<>=!~*+-]*")
_FILE_ENDINGS = (".whl", ".tar.gz", ".zip", ".txt")
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s--hash[= ](sha(?:256|384|512):[0-9a-fA-F]+)(?=\s|$)")


class InstallError(Exception):
    """Its message completes "Nothing was installed: "."""


@dataclass(frozen=True)
class Wanted:
    name: str
    line: str
    versions: SpecifierSet

    def accepts(self, version: str) -> bool:
        return self.versions.contains(version, prereleases=True)


def parse(text: str) -> Wanted | None:
    """None if its marker says that it is for another system."""
    refusal = InstallError(
        f"{text[:100]!r} is not a package's name with optional extras and versions, such as "
        "'networkx>=3'. Options, URLs and paths are not accepted"
    )
    try:
        requirement = Requirement(text.strip())
        applies = requirement.marker is None or requirement.marker.evaluate()
    except (ValueError, KeyError, RecursionError):
        raise refusal from None
    name = canonicalize_name(requirement.name)
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    line = f"{name}{extras}{requirement.specifier}"
    is_file = requirement.name.endswith(_FILE_ENDINGS) or line.endswith(_FILE_ENDINGS)
    if requirement.url or is_file or not _PLAIN.fullmatch(line):
        raise refusal
    return Wanted(name, line, requirement.specifier) if applies else None


def parse_lock_file(text: str) -> list[Wanted]:
    lines = list(_logical_lines(text))
    if not lines:
        raise InstallError("`lock_file` names no package")
    wanted = []
    for number, line in lines:
        hashes = "".join(f" --hash={found.lower()}" for found in _HASH.findall(line))
        try:
            one = parse(_HASH.sub("", line))
            if one and not (hashes and "==" in one.line):
                raise InstallError(
                    f"{one.name} needs `==VERSION` and a `--hash`, as `uv pip compile "
                    "--generate-hashes` writes them"
                )
        except InstallError as error:
            raise InstallError(f"line {number} of `lock_file`: {error}") from None
        if one:
            wanted.append(replace(one, line=one.line + hashes))
    return wanted


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and with the number of the first of the lines that were joined."""
    parts: list[str] = []
    for number, written in enumerate([*text.removeprefix("\ufeff").splitlines(), ""], start=1):
        line = _COMMENT.sub("", written).strip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := " ".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts.clear()
