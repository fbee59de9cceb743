"""The table of what is measured, against whom, and what warmcell has to reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import job, latency, memory
from .contestant import Contestant, Rounds, Starter
from .peer_bubblewrap import start_bubblewrap
from .peer_kernel import start_ipykernel
from .peer_server import start_jupyter_server
from .warmcell import start_warmcell


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A comparison in which less is better. `target` is the least peer-to-warmcell ratio."""

    name: str
    title: str
    unit: str
    method: Callable[[Contestant], Rounds]
    rounds: int
    target: float = 0
    ours: Starter = start_warmcell
    peer: Starter = start_jupyter_server


MEASURES = (
    # First, while Linux is not still freeing the namespaces and cgroups of other measures.
    Measure(
        name="memory",
        title="Host memory per live pandas session, rollback off",
        unit="MiB",
        method=memory.per_session,
        rounds=5,
        target=12,
        ours=partial(start_warmcell, rollback=False),
    ),
    Measure(
        name="memory-rollback",
        title="Host memory per live pandas session, rollback on",
        unit="MiB",
        method=memory.per_session,
        rounds=5,
        target=8,
    ),
    Measure(
        name="create-pooled",
        title="Create to first pandas result, pool ready",
        unit="ms",
        method=latency.first_result,
        rounds=30,
        target=250,
    ),
    Measure(
        name="create-unpooled",
        title="Create to first pandas result, --pool 0",
        unit="ms",
        method=latency.first_result,
        rounds=30,
        target=60,
        ours=partial(start_warmcell, pool=0),
    ),
    Measure(
        name="create-idle",
        title="The same, after 3 s of idleness",
        unit="ms",
        method=partial(latency.first_result, quiet_s=3),
        rounds=8,
        ours=partial(start_warmcell, pool=0),
    ),
    Measure(
        name="create-bubblewrap",
        title="The same, beside bubblewrap",
        unit="ms",
        method=latency.first_result,
        rounds=20,
        ours=partial(start_warmcell, pool=0),
        peer=start_bubblewrap,
    ),
    Measure(
        name="job",
        title="Create, upload a CSV, group, chart, download",
        unit="ms",
        method=job.chart_a_file,
        rounds=20,
        target=12,
    ),
    Measure(
        name="job-bubblewrap",
        title="The same, beside bubblewrap",
        unit="ms",
        method=job.chart_a_file,
        rounds=12,
        peer=start_bubblewrap,
    ),
    Measure(
        name="warm-cell",
        title="Warm cell, rollback off",
        unit="ms",
        method=latency.warm_cell,
        rounds=10,
        target=10,
        ours=partial(start_warmcell, rollback=False),
        peer=start_ipykernel,
    ),
    Measure(
        name="warm-cell-thinking",
        title="Warm cell, rollback on, after 50 ms of thinking",
        unit="ms",
        method=partial(latency.warm_cell, thinking_s=0.05),
        rounds=10,
        target=4,
        peer=start_ipykernel,
    ),
    Measure(
        name="warm-cell-rollback",
        title="Warm cell, rollback on, back to back",
        unit="ms",
        method=latency.warm_cell,
        rounds=10,
        target=1.5,
        peer=start_ipykernel,
    ),
    Measure(
        name="recovery",
        title="Recovery from a segfault, beside a restart",
        unit="ms",
        method=latency.recovery,
        rounds=20,
        target=20,
    ),
    Measure(
        name="resume",
        title="Resume of a small session, beside a start",
        unit="ms",
        method=latency.resume,
        rounds=20,
        target=15,
    ),
)
