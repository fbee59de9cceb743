"""Says how to ask for a package. Whoever may run a cell need not be allowed to install."""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

_PIP_INSTALL = re.compile(
    rf"\s*(?:(?:python3?|{re.escape(sys.executable)})\s+-m\s+)?(?:pip3?|uv\s+pip)"
    r"(?:\s+-\S+)*\s+install\s+(.*)",
    re.DOTALL,
)
_END_OF_COMMAND = re.compile(r"\s*(?:\s\d?>|&|\||;\s|\n|\s#)")
_LEAVES_ENVIRONMENT = {"-t", "--target", "--prefix", "--root", "--dry-run", "-h", "--help"}
_TAKES_VALUE = {"-i", "--index-url", "--extra-index-url", "--trusted-host", "-f", "--find-links"}
_TAKES_VALUE |= {"-c", "--constraint", "--only-binary", "--no-binary", "--progress-bar"}


class InstallNeeded(Exception):  # Clients know it by this name.
    pass


def how_to_ask(requirements: list[str]) -> str:
    body = json.dumps({"requirements": requirements})
    return (
        f"Ask for it with POST /v1/sessions/{{id}}/packages {body}, MCP's install_packages or "
        "the SDK's session.install, and the next cell can import it"
    )


def answer_pip(command: str) -> bool:
    """Stands in for a `pip install` into the read-only environment. False if pip should run."""
    if not (found := _PIP_INSTALL.match(command)):
        return False
    arguments, *rest = _END_OF_COMMAND.split(found[1], maxsplit=1)
    try:
        words = shlex.split(arguments)
        if any(word.partition("=")[0] in _LEAVES_ENVIRONMENT for word in words):
            return False
        wanted = list(_requirements(words))
        missing = [text for text in wanted if not _is_met(Requirement(text))]
    except InvalidRequirement:
        raise InstallNeeded(
            "The environment is read-only. Install a file or a folder into the workspace, with "
            "`pip install --no-index --target . PATH`"
        ) from None
    except (ValueError, OSError):
        return False  # pip will say what is wrong.
    if missing:
        raise InstallNeeded(f"A cell cannot install a package itself. {how_to_ask(missing)}")
    if rest or not wanted:
        return False
    print(f"Requirement already satisfied: {', '.join(wanted)}")
    return True


def _requirements(words: list[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word in ("-r", "--requirement"):
            for line in Path(next(rest, "")).read_text("utf-8-sig").splitlines():
                if text := re.split(r"#|\\|(?:^|\s)-", line)[0].strip():
                    yield text
        elif word in _TAKES_VALUE:
            next(rest, None)
        elif word.endswith((".whl", ".tar.gz", ".zip")):
            raise InvalidRequirement(word)
        elif not word.startswith("-"):
            yield word


def _is_met(requirement: Requirement, extra: str = "") -> bool:
    if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
        return True
    try:
        present = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    needs = [] if extra else [Requirement(text) for text in present.requires or ()]
    return requirement.specifier.contains(present.version, prereleases=True) and all(
        _is_met(need, name) for name in requirement.extras for need in needs
    )
