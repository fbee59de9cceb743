"""Starts and stops the servers under test."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from .contestant import BenchError
from .http_client import HOST, TIMEOUT_S

LOG_TAIL_BYTES = 4000


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"waited {TIMEOUT_S} s for {what}")
        time.sleep(0.02)


@contextmanager
def running_server(
    name: str, argv: Sequence[str], env: Mapping[str, str], is_ready: Callable[[], bool]
) -> Iterator[int]:
    """Run a server for the context, which gets its id. An error takes the end of its log along."""
    with tempfile.TemporaryFile("a+b") as log:
        # In a session of its own, the server gets one SIGTERM from us and no Ctrl-C besides.
        process = subprocess.Popen(
            argv, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )

        def has_started() -> bool:
            if process.poll() is not None:
                raise BenchError(f"{name} exited with status {process.returncode}")
            return is_ready()

        try:
            wait_until(has_started, f"{name} to start")
            yield process.pid
        except Exception as error:
            log.seek(0)
            if tail := log.read()[-LOG_TAIL_BYTES:].decode(errors="replace"):
                error.add_note(f"The log of {name} ends:\n{tail}")
            raise
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
