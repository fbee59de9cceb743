"""What the tests of commands and terminals share."""

import json
import struct

import pytest
from e2b import CommandExitException

STREAMING = {"Content-Type": "application/connect+json"}


def failure_of(handle):
    with pytest.raises(CommandExitException) as caught:
        handle.wait()
    return caught.value


def read_until(handle, wanted):
    """All that a command or a terminal prints until it has printed `wanted`."""
    text = ""
    for stdout, stderr, pty in handle:
        text += stdout or stderr or pty.decode()
        if wanted in text:
            return text
    pytest.fail(f"it ended without {wanted!r}: {text!r}")


def envelope(message, flags=0):
    payload = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(payload)) + payload


def messages_of(response):
    """Yields a streamed reply's messages, and last its end frame as {"end": ...}."""
    assert response.status_code == 200
    assert response.headers["Content-Type"] == STREAMING["Content-Type"]
    held = bytearray()
    for chunk in response.iter_bytes():
        held += chunk
        while len(held) >= 5 and len(held) >= (end := 5 + int.from_bytes(held[1:5])):
            message = json.loads(held[5:end])
            yield {0: message, 2: {"end": message}}[held[0]]
            del held[:end]
    assert not held


def open_stream(traffic, method, body, headers=()):
    content = envelope(body) if isinstance(body, dict) else body
    return traffic.stream(
        "POST", f"/process.Process/{method}", content=content, headers=STREAMING | dict(headers)
    )


def call_stream(traffic, method, body, headers=()):
    """All of the reply's messages but its keepalives."""
    with open_stream(traffic, method, body, headers) as response:
        return [each for each in messages_of(response) if "keepalive" not in each.get("event", {})]


def shell(text, **fields):
    """The message that starts a command."""
    return {"process": {"cmd": "/bin/bash", "args": ["-l", "-c", text]}, **fields}
