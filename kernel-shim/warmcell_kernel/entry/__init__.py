"""What the embedding program calls, always on the main thread.

    warm_up         once, in the template or a cold kernel
    customize       once, after that
    rehearse_start  once, after that, to learn what a new kernel writes to
    rehearse_cell   likewise, for what any cell writes to
    after_fork      once in each forked kernel, which is by then confined; or after_cold_start
    configure       when a session claims the kernel, and when its limits change
    execute         for each cell, and each chore
    before_twin     before each fork that makes a twin
    after_twin      after it, in the kernel
    read_random     in a twin that is woken, before Python learns of the fork
    after_waking    after that, with the answer

What it offers in return is described in _warmcell.pyi.
"""

from ..environment import configure
from ..rollback.twin import after_fork as after_twin
from ..rollback.twin import after_waking, read_random
from ..rollback.twin import before_fork as before_twin
from .cell import execute, rehearse_cell
from .custom import customize
from .fork import after_cold_start, after_fork
from .template import rehearse_start, warm_up

__all__ = [
    "after_cold_start",
    "after_fork",
    "after_twin",
    "after_waking",
    "before_twin",
    "configure",
    "customize",
    "execute",
    "read_random",
    "rehearse_cell",
    "rehearse_start",
    "warm_up",
]
