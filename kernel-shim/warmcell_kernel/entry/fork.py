"""Gives a new kernel its own copy of what it must not share with its siblings.

Python has already reseeded `random`. The seed of string hashes cannot be changed, and is shared.
"""

import multiprocessing
import os
import random
import ssl
import tempfile

import numpy as np
import numpy.random  # Loaded on first use otherwise, which would be in every kernel.

_SEED_BYTES = 32


def after_fork() -> None:
    np.random.seed(np.frombuffer(os.urandom(_SEED_BYTES), np.uint32))
    multiprocessing.current_process().authkey = os.urandom(_SEED_BYTES)

    # These two notice a fork by the process id, which another PID namespace can repeat.
    ssl.RAND_add(os.urandom(_SEED_BYTES), _SEED_BYTES)
    vars(tempfile)["_name_sequence"] = None

    tempfile.tempdir = None


def after_cold_start() -> None:
    """The operator's warm-up code may have chosen seeds, which no forked kernel keeps."""
    random.seed()
    after_fork()
