"""Keyword arguments that go to the server as they are. It has the defaults, and checks them."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from ._execution import Output

LocalPath = str | os.PathLike[str]
OnOutput = Callable[[Output], object]
OnProgress = Callable[[int, int | None], object]  # Bytes so far, and in all if that is known.


class Limits(TypedDict, total=False):
    memory_mb: int
    cpus: float
    processes: int
    disk_mb: int


class Changes(TypedDict, total=False):
    limits: Limits | None
    metadata: Mapping[str, str | None] | None
    idle_timeout_s: float | None
    on_idle: str | None
    max_lifetime_s: float | None
    network: Mapping[str, Sequence[str]] | None


class Settings(Changes, total=False):
    template: str | None
    env: Mapping[str, str | None] | None
    recover_variables: bool | None


class ExecutionOptions(TypedDict, total=False):
    timeout_s: float | None
    max_output_chars: int | None
    env: Mapping[str, str] | None
    tag: str | None


class CellOptions(ExecutionOptions, total=False):
    kernel: str | None
    after: str | None
    allow_input: bool | None


class CommandOptions(ExecutionOptions, total=False):
    cwd: str | None
    stdin: str | None
    allow_input: bool | None


class OneShotOptions(ExecutionOptions, total=False):
    template: str | None
    limits: Limits | None
