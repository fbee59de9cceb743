"""The command line of `./run bench`."""

import argparse
import signal
import sys
from functools import partial

from . import (
    chart,
    doors,
    egress,
    floor,
    gvisor,
    hop,
    large_pause,
    neighbour,
    notebook,
    overhead,
    scale,
    transfer,
)
from .comparison import compare
from .contestant import BenchError
from .measures import MEASURES
from .report import describe_machine, format_table

OWN_TABLES = (
    "doors",
    "egress",
    "floor",
    "gvisor",
    "hop",
    "large-pause",
    "neighbour",
    "neighbour-rollback",
    "notebook",
    "overhead",
    "transfer",
    *scale.NAMES,
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run bench",
        description="Measure warmcell beside Jupyter. It takes half an hour and 18 GiB of memory.",
        epilog="The exit status is 1 if a target is not met and 2 if a measure could not be taken.",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=[*(measure.name for measure in MEASURES), *OWN_TABLES],
        help="take only this measure; may be repeated",
    )
    parser.add_argument("--rounds", type=int, help="turns for each side, instead of the default")
    parser.add_argument(
        "--transfer-mb",
        type=int,
        default=4000,
        help="the size of the file that is transferred (4000); twice that must be free on disk",
    )
    parser.add_argument("--chart", metavar="PNG", help="also draw the comparisons, into this file")
    scale.add_arguments(parser)
    arguments = parser.parse_args()
    if arguments.transfer_mb < 1:
        parser.error("--transfer-mb must be at least 1")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def report_failure(name: str, error: Exception) -> None:
    notes = getattr(error, "__notes__", [])
    print(f"bench: {name} failed: {error}", *notes, sep="\n", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    machine = describe_machine()
    comparisons = []
    failed = False
    for measure in MEASURES:
        if arguments.only and measure.name not in arguments.only:
            continue
        print(f"bench: measuring {measure.name}", file=sys.stderr)
        try:
            comparisons.append(compare(measure, arguments.rounds or measure.rounds))
        except (BenchError, OSError) as error:
            report_failure(measure.name, error)
            failed = True

    met = all(comparison.target_met for comparison in comparisons)
    if comparisons:
        print(f"{format_table(comparisons)}\n")
    if comparisons and arguments.chart:
        chart.draw(comparisons, arguments.chart)
    without_peer = {
        "doors": partial(doors.measure_and_print, arguments.rounds),
        "egress": partial(egress.measure_and_print, arguments.rounds),
        "floor": floor.measure_and_print,
        "gvisor": gvisor.measure_and_print,
        "hop": hop.measure_and_print,
        "large-pause": partial(large_pause.measure_and_print, arguments.rounds),
        "neighbour": partial(neighbour.measure_and_print, rollback=False),
        "neighbour-rollback": partial(neighbour.measure_and_print, rollback=True),
        "notebook": partial(notebook.measure_and_print, arguments.rounds),
        "overhead": overhead.measure_and_print,
        "transfer": partial(transfer.measure_and_print, arguments.transfer_mb, arguments.rounds),
        **scale.tables(arguments),
    }
    for name, measure_and_print in without_peer.items():
        if arguments.only and name not in arguments.only:
            continue
        print(f"bench: measuring {name}", file=sys.stderr)
        try:
            met &= measure_and_print()
        except (BenchError, OSError) as error:
            report_failure(name, error)
            failed = True
    print(machine)
    if failed:
        return 2
    return 0 if met else 1


if __name__ == "__main__":
    # Unwind as on Ctrl-C, so that the servers are stopped.
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
