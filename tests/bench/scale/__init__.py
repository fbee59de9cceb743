"""Many sessions, and much of everything else. Together these take about six minutes."""

import argparse
from collections.abc import Callable
from functools import partial

from . import burst, growth, lifecycles, live, paused, start

NAMES = ("start", "burst", "lifecycles", "growth", "paused", "live")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 10:
        raise argparse.ArgumentTypeError("must be a whole number, and at least 10")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, default, meaning in (
        ("--burst", 100, "sessions created at once; Jupyter needs 80 MiB for each"),
        ("--live", 2000, "live sessions; each needs 7 MiB"),
        ("--paused", 10000, "paused sessions"),
    ):
        parser.add_argument(
            flag, type=_count, default=default, metavar="COUNT", help=f"{meaning} ({default})"
        )


def tables(arguments: argparse.Namespace) -> dict[str, Callable[[], bool]]:
    """Each prints its table, and returns whether its targets were met."""
    return {
        "start": partial(start.measure_and_print, arguments.rounds),
        "burst": partial(burst.measure_and_print, arguments.burst, arguments.rounds),
        "lifecycles": partial(lifecycles.measure_and_print, arguments.rounds),
        "growth": partial(growth.measure_and_print, arguments.rounds),
        "paused": partial(paused.measure_and_print, arguments.paused, arguments.rounds),
        "live": partial(live.measure_and_print, arguments.live),
    }
