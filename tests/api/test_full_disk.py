"""The disk quota and the host's floor, on a small file system that only the server writes to."""

from .containment import (
    LINGER,
    MIB,
    covers,
    has_file,
    message_of,
    refusal,
    start_on_own_disk,
    value_of,
)
from .harness import Session, wait_until

FILL = """
import os
with open('ballast', 'wb', 0) as file:
    for _ in range({}): file.write(bytes(1 << 20))
"""
TRICKLE = """
import time
for n in range(28): open(f'part{n}', 'wb').write(bytes(1 << 20)); time.sleep(0.1)
"""
PARTS = "for n in range({}): open(f'{}{{n}}', 'wb').write(bytes(1 << 20))"


def test_a_cell_too_quick_to_be_stopped_is_still_told_every_time(new_server):
    server = start_on_own_disk(new_server, 64, "--min-free-disk-mb", 0)
    session = server.session(limits={"disk_mb": 4})
    session.ok(PARTS.format(3, "a"))
    for name in "bcd":
        assert "4 MiB" in message_of(session.run(PARTS.format(3, name)), "out_of_disk")


def test_the_quota_holds_for_the_first_cell_after_the_server_restarts(new_server):
    server = new_server("--pool", 0).start()
    description = server.session(limits={"disk_mb": 4}).description
    assert server.stop() == 0
    session = Session(server.start().client, description)
    reply = session.run(PARTS.format(12, "a") + LINGER)
    assert "4 MiB" in message_of(reply, "out_of_disk")


@covers("min_free_disk_mb")
def test_below_the_floor_writers_creates_and_uploads_are_refused_until_files_go(new_server):
    server = start_on_own_disk(new_server, 64, "--min-free-disk-mb", 32)
    writer, other = server.session(), server.session()
    writer.ok(FILL.format(28))
    other.upload("input.txt", b"kept")
    server.session().delete()

    reply = writer.run(TRICKLE + LINGER)
    assert "server's own disk" in message_of(reply, "out_of_disk")
    for response in (
        server.client.post("/v1/sessions"),
        server.client.post("/v1/execute", json={"code": "1"}),
        other.client.put(other.file_url("input.txt"), content=b"new"),
    ):
        assert "min_free_disk_mb" in refusal(response, 503, "server_full")
    assert value_of(other, "open('input.txt').read()") == "kept"

    assert writer.client.delete(writer.file_url("ballast")).status_code == 204
    writer.ok("!rm part*")
    server.session().ok(FILL.format(4))
    writer.ok(FILL.format(4))
    other.upload("input.txt", b"new")


def test_a_session_that_wrote_earlier_is_not_blamed_when_another_reaches_the_floor(new_server):
    server = start_on_own_disk(new_server, 64, "--min-free-disk-mb", 32)
    innocent, writer = server.session(), server.session()
    writer.ok(FILL.format(24))
    innocent.ok(FILL.format(4) + "import subprocess; job = subprocess.Popen(['sleep', '600'])")
    message_of(writer.run(TRICKLE + LINGER), "out_of_disk")
    innocent.get()
    reply = innocent.ok("job.poll() is None")
    assert (reply["result"], reply["stderr"]) == ("True", "")


def test_on_a_full_disk_an_overwrite_keeps_the_old_file_and_deleting_cures_it(new_server):
    server = start_on_own_disk(new_server, 24, "--min-free-disk-mb", 0)
    session, filler = server.session(), server.session()
    session.upload("data", b"old")
    session.ok("earlier = 1")
    message_of(filler.run(FILL.format(32)), "out_of_disk")

    response = session.client.put(session.file_url("data"), content=bytes(2 * MIB))
    assert "disk is full" in refusal(response, 503, "server_full")
    assert session.download("data") == b"old"
    assert value_of(session, "earlier") == 1
    for path, body in (("/v1/sessions", {}), ("/v1/keys", {"tenant": "acme"})):
        assert "disk" in refusal(server.client.post(path, json=body), 503, "server_full")
    assert has_file(filler, "ballast")

    filler.delete()
    wait_until(
        lambda: session.client.put(session.file_url("data"), content=bytes(2 * MIB)).is_success,
        "there is room again",
    )
    server.session().ok("pass")
    assert value_of(session, "import shutil; shutil.disk_usage('.').used >> 20") == 2


def test_a_change_that_a_full_disk_refuses_is_not_made(new_server):
    server = start_on_own_disk(new_server, 24, "--min-free-disk-mb", 0)
    session = server.session()
    message_of(session.run(FILL.format(32)), "out_of_disk")
    response = session.client.patch(session.path, json={"metadata": {"note": "x" * 50000}})
    refusal(response, 503, "server_full")
    assert session.get()["metadata"] == {}
