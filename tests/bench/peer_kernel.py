"""ipykernel driven directly over ZeroMQ, with no server and no HTTP in between."""

import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from .http_client import HOST, TIMEOUT_S
from .jupyter import read_result, stock_environment


class KernelSession:
    def __init__(self, home: str, cleanup: ExitStack) -> None:
        self._manager = KernelManager(
            ip=HOST,
            connection_file=os.path.join(home, f"{uuid.uuid4().hex}.json"),
            # With no folders to search, the only kernel is this environment's ipykernel.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        )
        self._manager.start_kernel(env=stock_environment(home), cwd=home, stderr=subprocess.DEVNULL)
        self._client = self._manager.client()
        cleanup.callback(self.close)
        self._client.start_channels(stdin=False, hb=False)
        self._client.wait_for_ready(TIMEOUT_S)

    def run(self, code: str) -> str | None:
        # The channels' own get_msg is a plain poll. The client's helpers, such as
        # execute_interactive, enter an event loop for each message and would slow the peer down.
        request_id = self._client.execute(code, allow_stdin=False)
        result = read_result(lambda: self._client.iopub_channel.get_msg(TIMEOUT_S), request_id)
        self._client.shell_channel.get_msg(TIMEOUT_S)
        return result

    def close(self) -> None:
        if self._manager.has_kernel:
            self._client.stop_channels()
            self._manager.shutdown_kernel(now=True)


class Ipykernel:
    def __init__(self, home: str, cleanup: ExitStack) -> None:
        self._home = home
        self._cleanup = cleanup
        self.name = f"ipykernel {version('ipykernel')}"

    def open_session(self) -> KernelSession:
        return KernelSession(self._home, self._cleanup)

    def prepare(self) -> None:
        """There is no server to connect to or wait for."""


@contextmanager
def start_ipykernel() -> Iterator[Ipykernel]:
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as home, ExitStack() as cleanup:
        yield Ipykernel(home, cleanup)
