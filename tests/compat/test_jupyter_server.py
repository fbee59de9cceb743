"""Templates, heartbeats, the budget and a stop of the server, which need a server of their own."""

import pytest

from tests.api.harness import Server, finish, wait_until
from tests.compat.jupyter_clients import Channel, Kernel
from tests.compat.jupyter_frames import (
    CLOSE,
    CONTINUATION,
    FLOOD,
    PING,
    PONG,
    TEXT,
    RawSocket,
    frame,
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    (folder / "config").write_text("[template lean]\npreload = colorsys\npool = 0\n")
    own = Server(
        folder,
        *("--config", folder / "config", "--pool", 0),
        *("--heartbeat-s", 0.1, "--body-timeout-s", 2, "--drain-s", 0),
        *("--max-buffered-bytes", "8M"),
    )
    try:
        own.start().client.headers["Connection"] = "close"  # One that is kept soon times out here.
        yield own
    finally:
        finish(own)


def test_kernelspecs_are_the_templates(server):
    specs = server.client.get("/api/kernelspecs").json()
    assert (specs["default"], list(specs["kernelspecs"])) == ("python3", ["python3", "lean"])
    for name, entry in specs["kernelspecs"].items():
        assert (entry["name"], entry["resources"], entry["spec"]["language"]) == (
            name,
            {},
            "python",
        )
        assert server.client.get(f"/api/kernelspecs/{name}").json() == entry
    assert server.client.get("/api/kernelspecs/julia").status_code == 404

    with Kernel(server, name="lean") as kernel:
        assert kernel.model()["name"] == kernel.session.get()["template"] == "lean"


def test_an_idle_client_is_pinged_and_a_stalled_one_is_cut_off(server):
    with Kernel(server) as kernel, RawSocket(kernel) as raw:
        for _ in range(25):  # For longer than body_timeout_s, and without a pong.
            assert raw.read_frame() == (PING, b"")
        Channel(raw).start(FLOOD)
        flooded = kernel.session.file_url("flooded")
        wait_until(lambda: kernel.client.head(flooded).status_code == 200, "the cell goes on")
        assert kernel.model()["connections"] == 0


def test_unfinished_messages_are_charged_to_the_budget(server):
    def grow(raw, pieces):
        raw.socket.sendall(pieces * frame(CONTINUATION, b" " * 2**15, first=0) + frame(PING, b"?"))
        while (received := raw.read_frame())[0] == PING:
            pass
        return received

    with Kernel(server) as kernel, RawSocket(kernel, early=frame(TEXT, first=0)) as raw:
        assert grow(raw, 200) == (PONG, b"?")
        opcode, payload = grow(raw, 100)
        assert (opcode, int.from_bytes(payload[:2])) == (CLOSE, 1013)
        assert b"max_buffered_bytes" in payload


def test_a_stop_ends_cells_and_connections_and_the_kernel_outlives_it(server):
    with Kernel(server) as kernel, RawSocket(kernel):
        channel = kernel.connect()
        cell = channel.start("kept = 1; input()", allow_stdin=True)
        channel.until_kind(cell, "input_request")
        assert server.stop() == 0
        assert channel.closing() == (1001, "the server is stopping; try again shortly")
        assert "the server is stopping" in channel.answer(cell).reply["evalue"]

    server.start()
    assert [model["id"] for model in server.client.get("/api/kernels").json()] == [kernel.id]
    with Kernel(server, id=kernel.id) as again:
        assert again.connect().run("kept").result == "1"
