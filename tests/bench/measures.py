"""The table of what is measured, against whom, and what warmcell has to reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import latency, memory
from .contestant import Contestant, Rounds, Starter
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
    target: float
    ours: Starter = start_warmcell
    peer: Starter = start_jupyter_server


MEASURES = (
    # First, while Linux is not still freeing the namespaces and cgroups of other measures.
    Measure(
        name="memory",
        title="Host memory per live pandas session",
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
        target=100,
    ),
    Measure(
        name="create-unpooled",
        title="Create to first pandas result, --pool 0",
        unit="ms",
        method=latency.first_result,
        rounds=30,
        target=30,
        ours=partial(start_warmcell, pool=0),
    ),
    Measure(
        name="warm-cell",
        title="Warm cell",
        unit="ms",
        method=latency.warm_cell,
        rounds=10,
        target=5,
        peer=start_ipykernel,
    ),
)
