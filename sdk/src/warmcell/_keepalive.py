"""TCP keepalive, which tells a server that is silent from a connection that has died."""

import socket
from contextlib import suppress

PROBES = 3
LONGEST_S = 32767  # Linux takes no more.


def keep_alive(connection: socket.socket, silence_s: float) -> None:
    """Makes it fail after about `silence_s` without a sign of the other machine."""
    interval_s = int(min(max(silence_s / (PROBES + 1), 1), LONGEST_S))
    options = {
        "TCP_KEEPIDLE": interval_s,
        "TCP_KEEPALIVE": interval_s,  # The same, on macOS.
        "TCP_KEEPINTVL": interval_s,
        "TCP_KEEPCNT": PROBES,
    }
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
