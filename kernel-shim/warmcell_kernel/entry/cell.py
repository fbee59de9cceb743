"""Runs one cell from start to end, and says how it ended."""

import functools
import os
import sys
from typing import NoReturn

from .. import bash, display, environment, errors, figures, imports, interrupts, manner, streams
from ..errors import Failure
from ..packages import site
from ..shell import Shell
from . import children, chores

# A waiting kernel runs this, so that its first real cell finds the pages it writes already copied.
_REHEARSAL = """
import pandas as _warmcell_pd
_warmcell_df = _warmcell_pd.DataFrame({"a": [1, 2]})
del _warmcell_pd
float(globals().pop("_warmcell_df")["a"].sum())
"""

_shell = functools.cache(Shell.instance)


def execute(code: str, env: dict[str, str], count: int, how: int = 0) -> Failure | None:
    """Returns None on success, and never raises. `env` holds for this cell only.

    A `count` of 0 is no cell: `code` asks for a chore, or is empty for a rehearsal.
    """
    try:
        manner.current = how
        if count:
            return _execute(code, env, count)
        return chores.perform(code) if code else _rehearse()
    except BaseException as error:
        return errors.describe_briefly(error)


def rehearse_cell() -> None:
    """Takes the steps that every cell takes, and few others."""
    _rehearse("print(end=''); 1")


def _rehearse(code: str = _REHEARSAL) -> Failure | None:
    with display.muted():
        failure = _execute(code, {}, 0)
    _shell().forget_cells()
    return failure


def _execute(code: str, env: dict[str, str], count: int) -> Failure | None:
    """What prepares and tidies up is done here, where no interrupt can leave it half done."""
    shell = _shell()
    shell.start_cell(count)
    children.start_cell(interrupts.was_received())
    streams.recover()
    imports.forget_session_folders()
    previous_env = environment.update(env)
    try:
        code = code.removeprefix("\ufeff")
        if manner.current & manner.BASH:
            return interrupts.allowing(bash.run, code, env)
        return interrupts.allowing(_run, shell, code)
    except KeyboardInterrupt as interrupt:
        # Time is short: open figures go undrawn, and no other exception's code gets to run.
        interrupt.__cause__ = None
        return errors.describe(interrupt)
    finally:
        shell.caught = None
        figures.discard()
        environment.update(previous_env)


def _run(shell: Shell, code: str) -> Failure | None:
    """Everything that can call user code, and so can hang."""
    pid = os.getpid()
    failure = None
    try:
        site.refresh()
        shell.run_cell(code, store_history=True)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if os.getpid() != pid:
            _exit_child(error)
        if not _is_clean_exit(error):
            failure = _describe(error)
    finally:
        streams.flush()

    try:
        figures.show()
    except Exception:
        shell.showtraceback()

    if shell.caught is not None:
        if failure is None:
            return _describe(shell.caught)
        shell.showtraceback((None, shell.caught, None))
    return failure


def _describe(error: BaseException) -> Failure:
    """Libraries turn an interrupt into errors of their own, and `traceback` swallows one."""
    if not interrupts.was_received():
        try:
            failure = errors.describe(error)
        except Exception:
            failure = errors.describe_briefly(error)
        if not interrupts.was_received():
            return failure
    raise KeyboardInterrupt().with_traceback(error.__traceback__)


def _is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (None, 0)


def _exit_child(error: BaseException) -> NoReturn:
    """Ends a process that the cell forked, the way that the exception would end a script."""
    status = 1
    try:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        else:
            sys.stderr.write(errors.format_traceback(error))
        streams.flush()
    finally:
        os._exit(status & 0xFF)
