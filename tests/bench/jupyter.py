"""What the two Jupyter contestants share: a clean configuration and the kernel's messages."""

import os
import sys
from collections.abc import Callable
from typing import Any

from .contestant import BenchError
from .http_client import HOST

Message = dict[str, Any]


def stock_environment(home: str) -> dict[str, str]:
    """An environment in which none of the user's settings, extensions or kernels are found."""
    return {
        "HOME": home,
        "LANG": "C.UTF-8",
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath]),
        "JUPYTER_NO_CONFIG": "1",
        "JUPYTER_PREFER_ENV_PATH": "1",
    }


def server_argv(module: str, port: int, home: str) -> list[str]:
    return [
        *(sys.executable, "-m", module),
        "--allow-root",
        "--no-browser",
        "--log-level=WARN",
        f"--ip={HOST}",
        f"--port={port}",
        "--port-retries=0",
        f"--ServerApp.root_dir={home}",
    ]


def read_result(receive: Callable[[], Message], request_id: str) -> str | None:
    """Read messages until the kernel is idle after a request, and return that request's result.

    Only `idle` tells a client that it has all of a cell's output, as warmcell's reply does.
    """
    result = None
    while True:
        message = receive()
        if message["parent_header"].get("msg_id") != request_id:
            continue
        kind, content = message["header"]["msg_type"], message["content"]
        if kind == "execute_result":
            result = str(content["data"]["text/plain"])
        elif kind == "error":
            raise BenchError(f"the cell raised {content['ename']}: {content['evalue']}")
        elif kind == "status" and content["execution_state"] == "idle":
            return result
