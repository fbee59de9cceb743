"""Runs the cells of a kernel whose language is bash.

Each cell gets a shell of its own, which starts by taking up the state that the last one wrote down
as it ended. So a cell's processes are stopped like any other's, `exit` does no harm, and the state
is only text, which a pause or a fork takes along. Jobs go on running, but `wait` and `%1` do not
reach those of an earlier cell.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Collection
from typing import BinaryIO

from .errors import Cause, Failure

# Writes down the state as it starts and as it ends, in case the cell has taken the trap for its
# own use. It becomes one line, so that the numbers in bash's messages are those of the cell.
_DRIVER = r"""
IFS= read -rd '' _warmcell_state <&$1; IFS= read -rd '' _warmcell_code <&$1;
eval "exec 253>&$2 $1<&- $2>&-"; set --;
_warmcell_note() {
    builtin printf '%s\0' "$PWD"; builtin shopt -p; builtin printf '\0';
    builtin declare -p; builtin printf '\0';
    builtin declare -f; builtin alias -p; builtin umask -p; builtin set +o; builtin printf '\0';
} >&253;
readonly -f _warmcell_note; shopt -s expand_aliases; _warmcell_note;
trap '{ _warmcell_note; } 2>/dev/null' EXIT;
eval "$_warmcell_state" 2>/dev/null;
eval "$_warmcell_code";
{ _warmcell_status=$?; _warmcell_note; builtin set +x; } 2>/dev/null;
builtin exit $_warmcell_status
""".replace("\n", " ")
_FIELDS = 4

# A shell whose folder has been deleted stays there. Anywhere else, `rm *` would do harm.
_ENTER = 'cd -- {} || {{ cd "$(mktemp -d)" && rmdir "$PWD"; }}\n'
_DECLARATION = re.compile(r"^declare -\S+ (\w+).*", re.MULTILINE)
_SHELLS_OWN = re.compile(
    r"_|_warmcell_\w+|BASH\w*|DIRSTACK|EPOCH\w+|FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PWD"
    r"|S?RANDOM|SECONDS|SHELLOPTS"
)

# Commands, in the order of their running. Only those variables are here that cells have changed.
_state = {"before": "", "after": ""}
_variables: dict[str, str] = {}


def run(code: str, given: Collection[str]) -> Failure | None:
    """`given` names the variables of the environment that hold for this cell only."""
    lasting = (command for name, command in _variables.items() if name not in given)
    state = "\n".join((_state["before"], *lasting, _state["after"]))
    code = code.replace("\r\n", "\n")
    with _scratch_file() as orders, _scratch_file() as notes:
        orders.write(os.fsencode(f"{state}\0{code}\0"))
        orders.seek(0)
        try:
            status = _call_bash(orders.fileno(), notes.fileno())
        except KeyboardInterrupt:
            raise KeyboardInterrupt from None  # Without Python's frames.
        finally:
            notes.seek(0)
            _take_notes(os.fsdecode(notes.read()), given)
    if status == 0:
        return None
    traceback = b"CommandFailed: The cell's last command exited with status %d.\n" % status
    return b"CommandFailed", b"%d" % status, traceback, Cause.ORDINARY


def saved() -> dict[str, object]:
    return {"state": dict(_state), "variables": dict(_variables)}


def adopt(changes: dict[str, dict[str, str]]) -> None:
    _state.update(changes.get("state", {}))
    _variables.update(changes.get("variables", {}))


def _scratch_file() -> BinaryIO:
    return open(os.memfd_create("bash"), "w+b")


def _call_bash(*fds: int) -> int:
    shell = subprocess.Popen(["bash", "-c", _DRIVER, "bash", *map(str, fds)], pass_fds=fds)
    try:
        status = shell.wait()
    except KeyboardInterrupt:
        shell.wait()  # It has had the signal too, and is writing. A second one ends this wait.
        raise
    return status if status >= 0 else 128 - status


def _take_notes(notes: str, given: Collection[str]) -> None:
    """A shell that was killed, or replaced by `exec`, leaves the state as it was."""
    fields = notes.split("\0")[:-1]
    end = len(fields) - len(fields) % _FIELDS
    if end <= _FIELDS:
        return
    folder, options, declarations, rest = fields[end - _FIELDS : end]
    _state.update(before=_ENTER.format(shlex.quote(folder)) + options, after=rest)

    first, last = _by_name(fields[2]), _by_name(declarations)
    for name in (first.keys() | last.keys() | _variables.keys()) - set(given):
        if first.get(name) == last.get(name):
            _variables.pop(name, None)
        else:
            _variables[name] = f"unset -v {name}; {last.get(name, '')}"


def _by_name(declarations: str) -> dict[str, str]:
    found = _DECLARATION.finditer(declarations)
    return {one[1]: one[0] for one in found if not _SHELLS_OWN.fullmatch(one[1])}
