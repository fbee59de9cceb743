"""Runs one measure on both sides."""

import math
import platform
import statistics
from dataclasses import dataclass, field
from importlib.metadata import version

from .cells import run_pandas_cell
from .contestant import Contestant, expect
from .measures import Measure

SHARED_LIBRARIES = ("ipython", "numpy", "pandas", "matplotlib")


@dataclass(frozen=True)
class Series:
    contestant: str
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p95(self) -> float:
        return self.percentile(95)

    def percentile(self, percent: int) -> float:
        """By nearest rank, so p95 is the largest of fewer than 20 samples."""
        return sorted(self.samples)[math.ceil(len(self.samples) * percent / 100) - 1]


@dataclass(frozen=True)
class Comparison:
    measure: Measure
    ours: Series
    peer: Series

    @property
    def ratio(self) -> float | None:
        """Of the medians, or None if a cost of zero or less shows that noise drowned a side."""
        if min(self.ours.samples + self.peer.samples) <= 0:
            return None
        return self.peer.median / self.ours.median

    @property
    def target_met(self) -> bool:
        return self.ratio is not None and self.ratio >= self.measure.target


def compare(measure: Measure, rounds: int) -> Comparison:
    """Start both sides afresh and let them take turns, a round each."""
    with measure.ours() as ours, measure.peer() as peer:
        _warm_up(ours)
        _warm_up(peer)
        comparison = Comparison(measure, Series(ours.name), Series(peer.name))
        our_rounds, peer_rounds = measure.method(ours), measure.method(peer)
        for _ in range(rounds):
            comparison.ours.samples.extend(next(our_rounds))
            comparison.peer.samples.extend(next(peer_rounds))
        return comparison


def _warm_up(contestant: Contestant) -> None:
    """Fill the page cache with a session that is not measured, and check what it runs on."""
    contestant.prepare()
    session = contestant.open_session()
    run_pandas_cell(session)
    expect(session, "import platform; platform.python_version()", repr(platform.python_version()))
    for library in SHARED_LIBRARIES:
        code = f"from importlib.metadata import version; version({library!r})"
        expect(session, code, repr(version(library)))
    session.close()
