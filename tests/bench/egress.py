"""A download in a sandbox, beside the same client and origin on the host's own loopback.

The client throws the bytes away, so that neither side waits for a disk. The two take turns, and the
figures are the medians of the rounds.
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from tests.network.origins import Origin, make_certificate

from .contestant import BenchError
from .report import markdown_table
from .warmcell import WarmcellSession, start_warmcell

MIB = 1 << 20
SIZE_MIB = 500
ROUNDS = 5
TARGET_RATIO = 0.5
NAME = "data.test"

# Each prints the bytes that it got, and the seconds that they took.
CLIENTS = {
    "curl": "curl -sS -o /dev/null -w '%{size_download} %{time_total}' \"$1\"",
    "requests": """python -c '
import requests, sys, time
started = time.perf_counter()
pieces = requests.get(sys.argv[1], stream=True).iter_content(1 << 16)
print(sum(map(len, pieces)), time.perf_counter() - started)' "$1"
""",
}


def _speed(printed: str) -> float:
    size, seconds = printed.split()
    if int(size) != SIZE_MIB * MIB:
        raise BenchError(f"a download had {size} bytes")
    return int(size) / 1e6 / float(seconds)


def _direct(client: str, origin: Origin, authority: Path) -> float:
    env = {
        "PATH": f"{Path('build/env/bin').absolute()}:{os.defpath}",
        "CURL_CA_BUNDLE": str(authority),
    }
    argv = ["sh", "-c", client, "sh", origin.url(f"/mb/{SIZE_MIB}", "127.0.0.1")]
    return _speed(subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout)


def _relayed(client: str, origin: Origin, session: WarmcellSession) -> float:
    argv = ["sh", "-c", client, "sh", origin.url(f"/mb/{SIZE_MIB}", NAME)]
    reply = session.execute(f"import subprocess; subprocess.run({argv!r}, check=True);")
    if reply["status"] != "ok":
        raise BenchError(f"a download ended as {reply['status']}: {reply['stderr']}")
    return _speed(reply["stdout"])


def measure_and_print(rounds: int | None) -> bool:
    """Returns whether every target was met."""
    rows = [(f"A download of {SIZE_MIB} MiB", "Direct", "Relayed", "Ratio", "Target")]
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as folder:
        os.chmod(folder, 0o755)
        certificate = make_certificate(Path(folder))
        flags = ("--pin-hosts", f"{NAME}=127.0.0.1", "--ca-file", str(certificate[0]))
        with Origin() as plain, Origin(certificate=certificate) as secure:
            rules = [plain.rule(NAME), secure.rule(NAME)]
            with start_warmcell(0, flags=(*flags, "--allow-network", ",".join(rules))) as server:
                for origin in (secure, plain):
                    for name, client in CLIENTS.items():
                        server.prepare()
                        session = server.open_session(network={"allow": rules})
                        samples = [
                            (
                                _direct(client, origin, certificate[0]),
                                _relayed(client, origin, session),
                            )
                            for _ in range(rounds or ROUNDS)
                        ]
                        session.close()
                        rows.append(_row(f"{name}, {origin.scheme.upper()}", samples))
    print(f"{markdown_table(rows)}\n")
    return not any("NOT" in row[-1] for row in rows)


def _row(name: str, samples: list[tuple[float, float]]) -> tuple[str, str, str, str, str]:
    direct, relayed = map(statistics.median, zip(*samples, strict=True))
    ratio = relayed / direct
    verdict = f"{TARGET_RATIO}: {'met' if ratio >= TARGET_RATIO else 'NOT met'}"
    return name, f"{direct:.0f} MB/s", f"{relayed:.0f} MB/s", f"{ratio:.2f}", verdict
