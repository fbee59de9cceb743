"""Host memory for each live pandas session, in MiB, with the Linux kernel's share included.

A process's RSS or PSS leaves out page tables, slab, kernel stacks, namespaces, cgroups and per-CPU
data, which are a large part of a forked sandbox. So this counts from the other end, in the same way
for both sides. Memory in use is all of the machine's memory, less what is free and less the page
cache:

    MemTotal - MemFree - pages on the per-CPU free lists - Active(file) - Inactive(file)

Reading or evicting files only moves pages between the terms that are subtracted, so it does not
change the figure. Anonymous memory, tmpfs, the server's own growth and every kernel allocation,
reclaimable slab too, stay in it. Shared libraries are page cache and are free for both sides.

A round reads the figure, opens a batch of sessions, runs the pandas cell in each, reads it again
and divides the growth by the size of the batch. The cost is therefore marginal: the servers, the
template and the full pool are there at both readings. Sessions stay open to the end, so that a
batch cannot reuse what an earlier one left in an allocator's caches.

The figure is the whole machine's, so other programs disturb it. Run it on a quiet machine.
"""

import os
import re
import statistics
import time
from pathlib import Path

from .cells import check_frame_is_kept, run_pandas_cell
from .contestant import BenchError, Contestant, Rounds, Session

MIB = 1024 * 1024
SESSIONS_PER_ROUND = 8
MIN_AVAILABLE_MIB = 1024
# Linux folds its per-CPU counters into the totals once a second.
SETTLE_S = 1.5


def per_session(contestant: Contestant) -> Rounds:
    """Growth of the host's memory in use for each further session."""
    # The first live session pays for whatever a server sets up only once.
    contestant.prepare()
    sessions = [_open_pandas_session(contestant)]
    while True:
        if read_meminfo()["MemAvailable"] < MIN_AVAILABLE_MIB * MIB:
            raise BenchError("too little memory is left for more sessions; try a lower --rounds")
        before = settled_bytes_in_use(contestant)
        sessions += [_open_pandas_session(contestant) for _ in range(SESSIONS_PER_ROUND)]
        after = settled_bytes_in_use(contestant)
        for session in sessions[-SESSIONS_PER_ROUND:]:
            check_frame_is_kept(session)
        yield [(after - before) / SESSIONS_PER_ROUND / MIB]


def read_meminfo() -> dict[str, int]:
    """The sizes in /proc/meminfo, in bytes."""
    fields = re.findall(r"^(\S+):\s+(\d+) kB$", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(kib) * 1024 for name, kib in fields}


def _open_pandas_session(contestant: Contestant) -> Session:
    session = contestant.open_session()
    run_pandas_cell(session)
    return session


def settled_bytes_in_use(contestant: Contestant) -> float:
    contestant.prepare()
    time.sleep(SETTLE_S)
    readings = []
    for _ in range(5):
        readings.append(_bytes_in_use())
        time.sleep(0.05)
    return statistics.median(readings)


def _bytes_in_use() -> int:
    info = read_meminfo()
    page_cache = info["Active(file)"] + info["Inactive(file)"]
    return info["MemTotal"] - info["MemFree"] - _per_cpu_free_bytes() - page_cache


def _per_cpu_free_bytes() -> int:
    """Free pages that MemFree leaves out. They come and go by the hundred MiB."""
    counts = re.findall(r"^\s+count:\s+(\d+)$", Path("/proc/zoneinfo").read_text(), re.MULTILINE)
    return sum(map(int, counts)) * os.sysconf("SC_PAGE_SIZE")
