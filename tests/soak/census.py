"""Counts what a server at rest holds, and says which counts have grown too much."""

import contextlib
import os
import re
from pathlib import Path

from . import processes

Census = dict[str, int]

CGROUPS = Path("/sys/fs/cgroup")

# By how much a count may grow: once, and for each lifecycle. The others must not grow at all.
ALLOWANCES = {
    # The allocator keeps some of its peak, and SQLite's page caches fill.
    "server KiB": (8192, 0.0),
    # The template is killed now and then, and fresh ones differ by up to 1.1 MiB.
    "helpers KiB": (2048, 0.0),
    # Four files of a cgroup stay open for each of the 16 live sandboxes that ran last.
    "descriptors": (64, 0.0),
    # Linux frees these lazily, and under v1 counts them only for the whole host.
    "dying cgroups": (200, 0.0),
    # An ended session is remembered for a week, so that it can answer 410.
    "database KiB": (4096, 0.25),
    # Histories go with their sessions, and leave only the write-ahead log.
    "history KiB": (12288, 0.0),
}

# These are compared with the end of the first round, and the others with the fresh server.
WARMING = ("server KiB",)


def anonymous_kib(pid: int) -> int:
    found = re.search(r"RssAnon:\s*(\d+)", processes.read(pid, "status"))
    return int(found[1]) if found else 0


def count_folders(top: Path) -> int:
    return sum(1 for _ in os.walk(top))


def count_cgroups(server: int, state: Path) -> Census:
    folder = state.stat()
    name = f"warmcell-{folder.st_dev:x}-{folder.st_ino:x}"
    lines = [line.split(":", 2) for line in processes.read(server, "cgroup").splitlines()]
    own = {names: CGROUPS / names / path.lstrip("/") for _, names, path in lines}
    if "memory" not in own:
        top = own[""].parent  # The server is in a leaf.
        dying = int((top / "cgroup.stat").read_text().split("nr_dying_descendants")[1].split()[0])
        return {"cgroups": count_folders(top), "dying cgroups": dying}

    census = {"cgroups": sum(count_folders(path / name) for path in own.values())}
    if known := re.search(r"^memory\s+\d+\s+(\d+)", Path("/proc/cgroups").read_text(), re.M):
        census["dying cgroups"] = max(int(known[1]) - count_folders(CGROUPS / "memory"), 0)
    return census


def count_disk(state: Path) -> Census:
    return {
        "files": sum(len(folders) + len(files) for _, folders, files in os.walk(state)),
        "database KiB": sum(path.stat().st_size for path in state.glob("warmcell.db*")) // 1024,
        "history KiB": sum(path.stat().st_size for path in state.glob("history.db*")) // 1024,
    }


def take(server: int, state: Path) -> Census:
    helpers = [
        *processes.children(server),
        *processes.helpers(server, processes.TEMPLATE),
        *processes.helpers(server, processes.LAUNCHER),
    ]
    ours = [server, *helpers]
    census = {
        "server KiB": anonymous_kib(server),
        "helpers KiB": sum(map(anonymous_kib, helpers)),
        "processes": len(processes.descendants(server)),
        "threads": len(os.listdir(f"/proc/{server}/task")),
        "mounts": sum(processes.read(pid, "mountinfo").count("\n") for pid in ours),
    }
    # The server is not dumpable, so only root may look.
    with contextlib.suppress(PermissionError):
        census["descriptors"] = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in ours)
    return census | count_cgroups(server, state) | count_disk(state)


def growth(before: Census, after: Census, lifecycles: int) -> list[str]:
    complaints = []
    for name, was in before.items():
        once, each = ALLOWANCES.get(name, (0, 0.0))
        if after[name] > was + once + each * lifecycles:
            complaints.append(f"{name} grew from {was} to {after[name]}")
    return complaints
