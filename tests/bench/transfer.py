"""One large file, up and down over loopback, beside `cp` of the same file on the same disk.

All write a new file. An upload is on disk when it is answered, so its target is set against a `cp`
that is followed by a sync of the copy. A download, like a plain `cp`, does not wait for the disk.
Each starts with nothing left to write back. The figures are the medians of the rounds.
"""

import hashlib
import http.client
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from .contestant import BenchError
from .http_client import HOST
from .report import markdown_table
from .warmcell import Warmcell, start_warmcell

MB = 1_000_000
ROUNDS = 3
SMALL_BYTES = 1000
SMALL_UPLOADS = 200
PATIENCE_S = 600
TARGET_RATIO = 0.5
TARGET_GROWTH_MIB = 16
CELL = """\
import hashlib
digest = hashlib.sha256()
with open('large', 'rb') as file:
    while chunk := file.read(16 << 20):
        digest.update(chunk)
print(digest.hexdigest())"""


class _Seconds(NamedTuple):
    copying: float
    syncing_the_copy: float
    uploading: float
    downloading: float
    reading: float


def _write_source(path: Path, size_mb: int) -> None:
    """Every megabyte differs, so that one in the wrong place shows."""
    noise = random.Random(1).randbytes(MB - 8)
    with path.open("wb") as file:
        for number in range(size_mb):
            file.write(number.to_bytes(8) + noise)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seconds(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def _memory_mib(server: Warmcell, field: str) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    if not status.startswith("Name:\twarmcell\n"):
        raise BenchError("WARMCELL_LAUNCH_PREFIX must exec the server, for its memory to be read")
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def _connect(server: Warmcell, method: str, url: str, length: int) -> http.client.HTTPConnection:
    client = server.new_client()
    connection = http.client.HTTPConnection(HOST, client.port, timeout=PATIENCE_S)
    headers = {"Authorization": client.authorization, "Content-Length": str(length)}
    connection.request(method, url, headers=headers)
    return connection


def _response(connection: http.client.HTTPConnection, status: int) -> http.client.HTTPResponse:
    response = connection.getresponse()
    if response.status != status:
        raise BenchError(f"a transfer answered {response.status}: {response.read(500)!r}")
    return response


def _copy(source: Path, target: Path) -> None:
    # Where the file system could share the blocks instead, there would be nothing to compare with.
    subprocess.run(["cp", "--reflink=never", source, target], check=True)


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _upload(server: Warmcell, url: str, source: Path) -> None:
    with (
        closing(_connect(server, "PUT", url, source.stat().st_size)) as connection,
        source.open("rb") as file,
    ):
        connection.sock.sendfile(file)
        _response(connection, 201).read()


def _download(server: Warmcell, url: str, target: Path) -> None:
    block = memoryview(bytearray(1 << 20))
    with closing(_connect(server, "GET", url, 0)) as connection, target.open("wb") as file:
        response = _response(connection, 200)
        while count := response.readinto(block):
            file.write(block[:count])


def _round(server: Warmcell, source: Path, digest: str) -> _Seconds:
    """At most two copies exist at once."""
    copy = source.with_name("copy")
    os.sync()
    copying = _seconds(_copy, source, copy)
    syncing = _seconds(_sync, copy)
    copy.unlink()

    server.prepare()
    session = server.open_session()
    url = f"{session.path}/files/large"
    os.sync()
    uploading = _seconds(_upload, server, url, source)
    source.unlink()
    os.sync()
    downloading = _seconds(_download, server, url, source)
    if _digest(source) != digest:
        raise BenchError("the download differs from the upload")

    server.prepare()
    reply = session.execute(CELL, timeout_s=PATIENCE_S)
    if reply["stdout"].strip() != digest:
        raise BenchError(f"the cell ended as {reply['status']}, without the file's digest")
    session.close()
    return _Seconds(copying, syncing, uploading, downloading, reply["duration_ms"] / 1000)


def _small_upload_ms(server: Warmcell, source: Path) -> float:
    source.write_bytes(bytes(SMALL_BYTES))
    server.prepare()
    session = server.open_session()
    os.sync()
    urls = [f"{session.path}/files/{number}" for number in range(SMALL_UPLOADS)]
    samples = [_seconds(_upload, server, url, source) for url in urls]
    session.close()
    return statistics.median(samples) * 1000


def measure_and_print(size_mb: int, rounds: int | None) -> bool:
    """Returns whether every target was met."""
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as folder:
        source = Path(folder, "source")
        _write_source(source, size_mb)
        digest = _digest(source)
        with start_warmcell(pool=1) as server:
            server.prepare()
            before_mib = _memory_mib(server, "VmRSS")
            samples = [_round(server, source, digest) for _ in range(rounds or ROUNDS)]
            growth_mib = _memory_mib(server, "VmHWM") - before_mib
            small_ms = _small_upload_ms(server, Path(folder, "small"))
    median = _Seconds(*map(statistics.median, zip(*samples, strict=True)))
    durably_copying = statistics.median(each.copying + each.syncing_the_copy for each in samples)

    def verdict(within: bool) -> str:
        return "met" if within else "NOT met"

    def speed(seconds: float) -> str:
        return f"{size_mb / seconds:.0f} MB/s"

    def compared(name: str, seconds: float, baseline: float) -> tuple[str, ...]:
        ratio = baseline / seconds
        return (
            name,
            speed(seconds),
            f"{ratio:.2f}",
            f"{TARGET_RATIO}: {verdict(ratio >= TARGET_RATIO)}",
        )

    lean = growth_mib < TARGET_GROWTH_MIB
    growth_target = f"under {TARGET_GROWTH_MIB} MiB: {verdict(lean)}"
    rows: list[tuple[str, ...]] = [
        (f"A file of {size_mb} MB, matched byte for byte", "Result", "Ratio", "Target"),
        ("cp, then sync", speed(durably_copying), "", ""),
        compared("Upload, which syncs", median.uploading, durably_copying),
        ("cp", speed(median.copying), "", ""),
        compared("Download", median.downloading, median.copying),
        ("Growth of the server's peak RSS", f"{growth_mib:.1f} MiB", "", growth_target),
        ("A cell hashes it in chunks, default limits", speed(median.reading), "", "finishes: met"),
        (f"Upload of {SMALL_BYTES} bytes, on a new connection", f"{small_ms:.2f} ms", "", ""),
    ]
    print(f"{markdown_table(rows)}\n")
    slowest = min(durably_copying / median.uploading, median.copying / median.downloading)
    return lean and slowest >= TARGET_RATIO
