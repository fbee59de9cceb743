"""IPython's shell, fitted to a kernel that has no terminal and keeps no records."""

# The methods inherited from IPython have no annotations.
# mypy: allow-untyped-calls

import builtins
import inspect
import sys
from types import CodeType
from typing import Any, NoReturn, cast

from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.utils.text import LSString, SList
from traitlets.config import Config

from . import commands, descriptions, errors, eventloop, pip_advice, sources
from .compiler import compile_cell
from .display import KEPT_RESULTS, Publisher, ResultHook, traits

# Python and IPython put these in the namespace as they go.
_NOT_VARIABLES = frozenset(
    f"__{word}__"
    for word in (
        "builtin",
        "builtins",
        "doc",
        "loader",
        "name",
        "package",
        "spec",
        "warningregistry",
    )
)


class Shell(InteractiveShell):
    display_formatter: DisplayFormatter
    displayhook: ResultHook
    history_manager: Any

    # An exception that IPython caught on the cell's behalf, in %run or a formatter, say.
    caught: BaseException | None = None
    _awaits_cell = False

    def start_cell(self, count: int) -> None:
        self.caught = None
        self._awaits_cell = True
        # IPython counts the cell to come. A trait's checks would touch fifty pages, each of which
        # has to be copied while there is a twin.
        traits(self)["execution_count"] = count + 1
        sys.displayhook = self.displayhook

    def run_cell(
        self,
        raw_cell: str,
        store_history: bool = False,
        silent: bool = False,
        shell_futures: bool = True,
        cell_id: str | None = None,
        cell_meta: dict[str, Any] | None = None,
    ) -> ExecutionResult:
        """Unlike IPython's, lets exceptions out, keeps no copy of output and compiles once."""
        is_outermost, self._awaits_cell = self._awaits_cell, False  # Magics can run others.
        info = ExecutionInfo(raw_cell, store_history, silent, shell_futures, cell_id)
        result: Any = ExecutionResult(info)
        result.execution_count = count = traits(self)["execution_count"] - 1

        self.user_global_ns.pop("__warningregistry__", None)  # Cells' line numbers overlap.
        events = self.events
        if any(events.callbacks.values()):
            events.trigger("pre_execute")
            events.trigger("pre_run_cell", info)
        try:
            source, steps = compile_cell(self, raw_cell, sources.new_name(count))
            if store_history:
                self._store_input(count, source, raw_cell)
            result.result = self._evaluate(steps)
            self.displayhook.ends_cell = is_outermost and not any(events.callbacks.values())
            if not silent:
                sys.displayhook(result.result)
        except BaseException as error:
            result.error_in_exec = error
            raise
        finally:
            self.displayhook.ends_cell = False
            if any(events.callbacks.values()):
                events.trigger("post_execute")
                events.trigger("post_run_cell", result)
            result.error_in_exec = None  # A cycle would keep the failed frames' data alive.
        return cast(ExecutionResult, result)

    def _evaluate(self, steps: list[CodeType]) -> object:
        if any(step.co_flags & inspect.CO_COROUTINE for step in steps):
            return eventloop.run(self._evaluate_async(steps))
        value = None
        for step in steps:
            value = eval(step, self.user_global_ns, self.user_ns)
        return value

    async def _evaluate_async(self, steps: list[CodeType]) -> object:
        value = None
        for step in steps:
            value = eval(step, self.user_global_ns, self.user_ns)
            if step.co_flags & inspect.CO_COROUTINE:
                value = await value
        return value

    def _store_input(self, count: int, source: str, raw: str) -> None:
        """Keeps `In[count]` true even though some counts never get here."""
        history = self.history_manager
        for inputs, text in (history.input_hist_parsed, source), (history.input_hist_raw, raw):
            inputs += [""] * (count - len(inputs))
            inputs.append(text.rstrip("\n"))

    def variables(self) -> dict[str, object]:
        """What cells have put in the namespace. A copy, since their threads keep running."""
        hidden = self.user_ns_hidden
        return {
            name: value
            for name, value in self.user_ns.copy().items()
            if type(name) is str
            and name not in _NOT_VARIABLES
            and not (name in hidden and hidden[name] is value)
        }

    def forget_cells(self) -> None:
        """Removes every sign that cells have run, except the variables that they assigned."""
        history, hook = self.history_manager, self.displayhook
        del history.input_hist_parsed[1:], history.input_hist_raw[1:]
        while history.output_hist:
            hook.cull_cache()
        hook._ = hook.__ = hook.___ = ""
        self.push({"_": "", "__": "", "___": ""}, interactive=False)
        sources.forget_all()
        self.start_cell(0)

    def showtraceback(self, exc_tuple: Any = None, *_args: object, **_kwargs: object) -> None:
        """The first exception shown fails the cell. Any more go to stderr."""
        error = exc_tuple[1] if exc_tuple else sys.exception()
        if isinstance(error, KeyboardInterrupt):
            raise error
        if self.caught is None:
            self.caught = error
        elif error is not None:
            sys.stderr.write(errors.format_traceback(error))

    def showsyntaxerror(self, *_args: object, **_kwargs: object) -> None:
        self.showtraceback()

    def system(self, cmd: str) -> None:
        command = self.var_expand(cmd, depth=1)
        self.user_ns["_exit_code"] = 0 if pip_advice.answer_pip(command) else commands.run(command)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> SList | LSString:
        self.user_ns["_exit_code"], text = commands.capture(self.var_expand(cmd, depth=depth + 1))
        return SList(text.splitlines()) if split else LSString(text)

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        """Figures are always inline, whatever %matplotlib asks for."""
        return None, "inline"

    def init_builtins(self) -> None:
        """Sets them once, where IPython would swap them around each cell."""
        super().init_builtins()
        self.builtin_trap.auto_builtins.clear()
        vars(builtins).update(get_ipython=self.get_ipython, exit=_exit, quit=_exit)

    def init_display_formatter(self) -> None:
        self.display_formatter = descriptions.Formatter(parent=self)
        self.configurables.append(self.display_formatter)  # type: ignore[arg-type]

    def init_user_ns(self) -> None:
        """Leaves out IPython's stand-ins for three builtins."""
        super().init_user_ns()
        for name in "exit", "quit", "open":
            del self.user_ns[name], self.user_ns_hidden[name]


def create() -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    config.HistoryManager.hist_file = ":memory:"
    config.AliasManager.user_aliases = [("ls", "ls -F"), ("ll", "ls -F -o")]  # Without --color.
    shell = Shell.instance(
        config=config,
        colors="nocolor",
        cache_size=KEPT_RESULTS,
        displayhook_class=ResultHook,
        display_pub_class=Publisher,
    )
    for callbacks in shell.events.callbacks.values():
        callbacks.clear()  # IPython's own, whose work run_cell does or needs not.
    shell.set_hook("show_in_pager", _print_page)
    return shell


def _exit(code: str | int | None = None) -> NoReturn:
    """Ends the cell. Python's own `exit` would also close stdin."""
    raise SystemExit(code)


def _print_page(_shell: Shell, data: str | dict[str, str], **_layout: int) -> None:
    print(data["text/plain"] if isinstance(data, dict) else data)
