"""The part of a warmcell kernel that runs inside the embedded interpreter.

The embedding program calls these four functions, always on the main thread:

    warm_up      once, in the template
    after_fork   once in each kernel, which is by then confined
    configure    when a session claims the kernel, and when its limits change
    execute      for each cell

What it offers in return is described in _warmcell.pyi.
"""

from . import preload as preload
from .cell import execute
from .environment import configure
from .fork import after_fork
from .template import warm_up

__all__ = ["after_fork", "configure", "execute", "warm_up"]
