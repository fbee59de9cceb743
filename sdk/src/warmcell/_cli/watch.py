"""Follows one execution: shows its output, says how it ended, and saves what it made."""

import re
import shlex
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from warmcell import Client, Execution, Job, Output, WarmcellError

from . import status, terminal
from .folder import OutputFolder

CUT = re.compile(r"\n\[\.\.\. \d+ characters cut \.\.\.\]\n")
LAUNCHER_FRAMES = re.compile(r'  File "<cell \d+>".*\n(    .*\n)*(  File "<wcell>".*\n)+')
OUR_WORDS = {
    "`timeout_s`": "--timeout",
    "`limits.memory_mb`": "--memory-mb",
    " The variables are kept.": "",
    " Those in `lost_variables` did not come back; make them again.": "",
}
KERNEL_STATES = {
    "rolled_back": "the variables are as they were before the cell that failed; files are not",
    "reset": "the kernel was restarted, so all variables and imports are gone; files remain",
}


class Watch:
    """With no `folder`, nothing is saved. Unless it is `live`, the output is not shown."""

    def __init__(self, client: Client, folder: OutputFolder | None, *, live: bool = True) -> None:
        self._client = client
        self._folder = folder
        self._live = live
        self._line_is_open = self._coloured = False
        self.saved: list[Path] = []
        self.lost_something = False
        self.interruption: KeyboardInterrupt | None = None

    def follow(self, job: Job) -> Execution:
        """The first Ctrl-C stops the execution, and is kept in `interruption`."""
        with job:
            try:
                self._stream(job)
            except KeyboardInterrupt as interruption:
                self.interruption, self._line_is_open = interruption, True
                job.cancel()
                self._stream(job)
            finally:
                self._tidy_terminal()
        if self._live:
            explain_end(job.execution)
        self._save_files(job.execution)
        return job.execution

    def _stream(self, job: Job) -> None:
        with closing(job.stream()) as outputs:
            for output in outputs:
                if (image := output.image) and self._folder is not None:
                    self._save("a chart", partial(self._folder.save_chart, image))
                elif self._live:
                    self._show(output)

    def _show(self, output: Output) -> None:
        if output.type == "gap" or (output.type == "stdout" and CUT.search(output.text)):
            self.lost_something |= not sys.stdout.isatty()
            self._say("some output came too fast and is missing; write large data to a file")
        if output.type in ("error", "gap", "clear") or not output.text:
            return
        text = output.text if output.type in ("stdout", "stderr") else f"{output.text}\n"
        stream = sys.stderr if output.type == "stderr" else sys.stdout
        terminal.relay(text, stream)
        if stream.isatty():
            self._line_is_open = not text.endswith("\n")
            self._coloured |= "\x1b" in text

    def _tidy_terminal(self) -> None:
        """So that what comes next is not hidden by what the code printed."""
        text = terminal.PLAIN_COLOURS * self._coloured + "\n" * self._line_is_open
        self._line_is_open = self._coloured = False
        for stream in (sys.stderr, sys.stdout):
            if stream.isatty():
                print(text, end="", file=stream, flush=True)
                return

    def _say(self, message: str) -> None:
        self._tidy_terminal()
        terminal.say(message)

    def _save(self, what: str, save: Callable[[], Path]) -> None:
        try:
            self.saved.append(save())
        except (status.Problem, WarmcellError, OSError) as error:
            self.lost_something = True
            self._say(f"could not save {what}: {terminal.explain(error)}")
        else:
            if self._live:
                self._say(f"saved {self.saved[-1]}")

    def _save_files(self, run: Execution) -> None:
        if self._folder is None:
            return
        for artifact in run.artifacts:
            if artifact.url is not None:
                self._save(artifact.path, partial(self._folder.save_file, self._client, artifact))
        if run.artifacts_truncated:
            self.lost_something = True
            self._say("there were too many files to save them all; use --session, then `wcell cp`")


def explain_end(run: Execution) -> None:
    if (argument := status.exit_argument(run)) is not None:
        if not status.is_number(argument):
            terminal.relay(f"{argument}\n", sys.stderr)
    elif run.error is not None:
        if run.kind == "cell" and (run.status == "error" or "  File " in run.error.traceback):
            traceback = LAUNCHER_FRAMES.sub("", run.error.traceback, count=1)
            terminal.relay(f"{traceback.rstrip()}\n", sys.stderr)
        if run.status != "error":
            terminal.say(in_our_words(run.error.message))
    if run.status in ("ok", "error") and run.kernel_state in KERNEL_STATES:
        terminal.say(KERNEL_STATES[run.kernel_state])
    if run.lost_variables:
        terminal.say(f"these variables were lost: {', '.join(run.lost_variables)}")
    if run.network_denied:
        flags = " ".join(f"--allow {shlex.quote(host)}" for host in run.network_denied)
        terminal.say(f"a connection was refused; if you trust the host, add {flags}")


def in_our_words(message: str) -> str:
    for theirs, ours in OUR_WORDS.items():
        message = message.replace(theirs, ours)
    return message
