"""The part of a warmcell kernel that runs inside the embedded interpreter.

The modules here are the shell, and import from no folder. Each folder adds one ability to it, and
`entry/`, which is the place to start reading, puts them together.
"""

from . import preload as preload
