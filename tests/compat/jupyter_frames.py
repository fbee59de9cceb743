"""A WebSocket written by hand, for what a well-behaved client would not do."""

import socket

from tests.api.raw_http import Connection, head

CONTINUATION, TEXT, CLOSE, PING, PONG = 0, 1, 8, 9, 10
HANDSHAKE = {
    "Connection": "keep-alive, Upgrade",
    "Upgrade": "WebSocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "c2l4dGVlbiBieXRlcyBvaw==",
}

# More than the buffers of a connection, of the server and of a sandbox hold together.
FLOOD = "for i in range(2000): print(f'{i:9999}')\nopen('flooded', 'w').close(); 'end'"


def upgrade(kernel, query="", **changes):
    headers = (f"{name}: {value}" for name, value in (HANDSHAKE | changes).items())
    return head("GET", f"{kernel.path}/channels?{query}", *headers)


def frame(opcode, payload=b"", first=0x80, masked=True):
    """With a mask of zeros, which changes nothing."""
    size = (len(payload),) if len(payload) < 126 else (126, *divmod(len(payload), 256))
    start = bytes([first | opcode, size[0] | 0x80 * masked, *size[1:]])
    return start + bytes(4 * masked) + payload


class RawSocket(Connection):
    """Reads nothing until it is asked to. `early` goes along with the handshake."""

    def __init__(self, kernel, query="", early=b""):
        super().__init__(kernel.server)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        self.socket.sendall(upgrade(kernel, query) + early)
        assert self.reply().status == 101

    def read_frame(self):
        first, size = self.stream.read(2)
        if size >= 126:
            size = int.from_bytes(self.stream.read(2 if size == 126 else 8))
        return first & 15, self.stream.read(size)

    # These two make it fit for a Channel.
    def send(self, text):
        self.socket.sendall(frame(TEXT, text.encode()))

    def recv(self, _timeout):
        while (received := self.read_frame())[0] != TEXT:
            assert received[0] == PING, received
        return received[1]
