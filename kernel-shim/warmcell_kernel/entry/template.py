"""Prepares the process that kernels are forked from.

Whatever is done here is done once, and its memory is shared by every session. So the template
runs some typical cells, for the imports and caches that they leave behind, and then forgets them.
"""

import contextlib
import gc
import io
import linecache
import multiprocessing.process
import os
from pathlib import Path

import pandas as pd
from matplotlib import font_manager

from .. import (
    commands,
    descriptions,
    display,
    environment,
    figures,
    fonts,
    imports,
    interrupts,
    plotly_output,
    progress,
    prompts,
    shell,
    sources,
    streams,
    threadpools,
    workers,
)
from ..rollback import twin_threads
from ..saves import frames, settings
from . import heap
from .cell import execute
from .fork import after_fork

_USUAL_CPUS = 2  # A session with this many has nothing to resize.
_REHEARSALS = 64

_CELLS = (
    """
import io, json, math, os, re, sys
import numpy as np
import pandas as pd
import matplotlib.pyplot as plt
""",
    """
csv = "day,city,sales,units\\n2024-01-01,Oslo,1.5,3\\n2024-01-02,Lima,,4\\n2024-01-03,Oslo,2.5,5\\n"
df = pd.read_csv(io.StringIO(csv), parse_dates=["day"])
print(df.head(), df.dtypes, df.describe(), df["city"].value_counts())
df.info()
df.to_csv(io.StringIO(), index=False)
df[df["units"] > 3].sort_values("sales").merge(df, on="city")
""",
    """
totals = df.groupby("city")["sales"].sum()
display(totals, {"mean": np.arange(6.0).mean()}, np.eye(2))
df.groupby("city").agg({"units": "max"}).to_dict()
pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 1.5, 2.5]})
""",
    """
ax = totals.plot(kind="bar", title="Sales")
ax.plot([0, 1], [1.5, 2.5], marker="o", label="trend")
ax.legend()
""",
    "%time len(df)",
)
_FAILING_CELL = "df['missing']"


def warm_up(in_a_hurry: bool = False) -> None:
    """Practice is of no use to a cold kernel for which someone is waiting."""
    streams.install()
    interrupts.install()
    sources.install()
    os.system = commands.system  # type: ignore[assignment]
    workers.install()
    fonts.install()
    plotly_output.install()
    descriptions.install()
    progress.install()
    frames.install()
    threadpools.resize(_USUAL_CPUS, {})
    figures.become_backend()
    kernel_shell = shell.create()
    figures.install(kernel_shell.display_formatter)
    # As in a notebook. Taking this for a terminal, pandas would drop columns to fit its width.
    pd.set_option("display.max_columns", 20)

    namespace = dict(kernel_shell.user_ns)
    # Other versions of the libraries may fail at these, and yet be of use.
    if not in_a_hurry and not imports.replaces_preloaded():
        _run_typical_cells()
    kernel_shell.forget_cells()
    kernel_shell.user_ns.clear()
    kernel_shell.user_ns.update(namespace)
    linecache.clearcache()
    font_manager._get_font.cache_clear()  # type: ignore[attr-defined]  # Fonts hold their files.

    # Both noted the template's working folder, and a kernel starts in HOME.
    kernel_shell.history_manager.dir_hist[:] = [Path.home()]
    vars(multiprocessing.process)["ORIGINAL_DIR"] = os.environ["HOME"]

    imports.install()
    prompts.install()
    environment.install()
    settings.install()
    if not in_a_hurry:
        _rehearse_a_kernel()
    threadpools.prepare()
    twin_threads.install()
    heap.settle()
    gc.enable()


def _run_typical_cells() -> None:
    with display.muted(), contextlib.redirect_stdout(io.StringIO()):
        for count, code in enumerate(_CELLS, start=1):
            if failure := execute(code, {}, count):
                _name, _message, traceback, _cause = failure
                raise RuntimeError(f"a warm-up cell failed:\n{traceback.decode()}")
        execute(_FAILING_CELL, {}, len(_CELLS) + 1)


def _rehearse_a_kernel() -> None:
    """Takes the first steps of every kernel, whose costs then need not be paid in each.

    OpenSSL needs milliseconds to set itself up. And CPython rewrites the bytecode of a function
    that has been called often enough, which in a fork would copy its page.
    """
    for _ in range(_REHEARSALS):
        rehearse_start()


def rehearse_start() -> None:
    after_fork()
    execute("", {}, 0)
