"""Limits on sizes and counts, just under and just over, set by flags and by a config file."""

import pytest

from .containment import (
    LINGER,
    as_flags,
    connect,
    covers,
    in_background,
    message_of,
    refusal,
    request_head,
    serving,
    start_cell,
    status_on,
    value_of,
)
from .harness import ISOLATION, wait_until

TIGHT = {
    "max_header_bytes": 2048,
    "max_json_bytes": 4000,
    "max_json_depth": 3,
    "max_json_values": 20,
    "max_idle_timeout_s": 5000,
    "max_env_entries": 4,
    "max_env_bytes": 100,
    "max_metadata_keys": 3,
    "max_metadata_bytes": 90,
    "memory_mb": 100,
    "max_memory_mb": 200,
    "cpus": 1.25,
    "max_cpus": 1.5,
    "processes": 20,
    "max_processes": 30,
    "disk_mb": 5,
    "max_disk_mb": 9,
    "max_files": 30 if ISOLATION == "gvisor" else 10,  # A cold kernel has a dozen of its own.
    "max_shm_mb": 3,
    "max_timeout_s": 7000,
    "max_code_bytes": 1000,
    "max_queued": 2,
    "max_kernels": 2,
    "output_chars": 200,
    "max_output_chars": 5000,
    "max_displays": 4,
    "max_display_bytes": 2000,
    "max_cell_display_bytes": 5000,
    "max_artifacts": 3,
    "max_path_bytes": 40,
    "max_path_depth": 3,
}


@pytest.fixture(scope="module", params=["flags", "config"])
def server(request, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "warmcell.conf"
    config.write_text("".join(f"{name} = {value}\n" for name, value in TIGHT.items()))
    flags = as_flags(TIGHT) if request.param == "flags" else ["--config", config]
    with serving(tmp_path_factory, *flags) as tight:
        yield tight


# Requests


@covers("max_header_bytes")
def test_headers(server):
    def status(size):
        head = request_head("GET", "/v1/info")[:-2] + b"X-Padding: "
        with connect(server) as connection:
            connection.sendall(head.ljust(size - 4, b"x") + b"\r\n\r\n")
            return status_on(connection)

    assert (status(2048), status(2049)) == (200, 431)
    response = server.client.get("/v1/info", headers={"X-Padding": "x" * 2048})
    assert "max_header_bytes" in refusal(response, 431, "headers_too_large")


@covers("max_json_bytes")
@pytest.mark.parametrize("chunked", [False, True])
def test_json_size(session, chunked):
    def post(size):
        body = b'{"code": "1"}'.ljust(size)
        return session.client.post(
            f"{session.path}/execute",
            content=[body] if chunked else body,
            headers={"Content-Type": "application/json"},
        )

    assert post(4000).json()["result"] == "1"
    assert "max_json_bytes" in refusal(post(4001), 413, "too_large")


@covers("max_json_depth")
def test_json_depth(server, new_session):
    new_session(network={"allow": []})
    response = server.client.post("/v1/sessions", json={"network": {"allow": [[]]}})
    assert "max_json_depth" in refusal(response, 400, "invalid_json")


@covers("max_json_values")
def test_json_values(session):
    def patch(values):
        removals = dict.fromkeys(map(str, range(values - 2)))
        return session.client.patch(session.path, json={"metadata": removals})

    assert patch(20).status_code == 200
    assert "max_json_values" in refusal(patch(21), 413, "too_large")


# Sessions


@covers("memory_mb", "cpus", "processes", "disk_mb")
def test_the_operators_defaults_are_a_sessions_limits(new_session):
    session = new_session(recover_variables=False)  # The room for a twin would blur them.
    assert session.get()["limits"] == {
        "memory_mb": 100,
        "cpus": 1.25,
        "processes": 20,
        "disk_mb": 5,
    }
    session.ok("open('file', 'wb').truncate(5 << 20)")
    message_of(session.run("open('file', 'wb').truncate((5 << 20) + 1)"), "out_of_disk")
    session.ok("len(b'x' * (75 << 20))")
    message_of(session.run("len(b'x' * (101 << 20))"), "out_of_memory")
    session.ok("from subprocess import Popen\nfor _ in range(18): Popen(['sleep', '60'])")
    assert "limit of 20" in message_of(session.run("Popen(['sleep', '60'])"), "error")


@covers("max_memory_mb", "max_cpus", "max_processes", "max_disk_mb")
@pytest.mark.parametrize(
    ("name", "step"), [("memory_mb", 1), ("cpus", 0.01), ("processes", 1), ("disk_mb", 1)]
)
def test_ceilings_hold_on_every_way_in(server, new_session, name, step):
    ceiling = TIGHT[f"max_{name}"]
    session = new_session(limits={name: ceiling})
    over = {"limits": {name: ceiling + step}}
    for response in (
        server.client.post("/v1/sessions", json=over),
        server.client.patch(session.path, json=over),
        server.client.post("/v1/execute", json={"code": "1", **over}),
    ):
        message = refusal(response, 400, "invalid_request")
        assert f"limits.{name}" in message
        assert str(ceiling) in message
    assert session.get()["limits"][name] == ceiling


@covers("max_idle_timeout_s")
def test_idle_timeout_ceiling(server, new_session):
    assert new_session(idle_timeout_s=5000).get()["idle_timeout_s"] == 5000
    response = server.client.post("/v1/sessions", json={"idle_timeout_s": 5000.5})
    assert "idle_timeout_s" in refusal(response, 400, "invalid_request")


@covers("max_env_entries", "max_env_bytes", "max_metadata_keys", "max_metadata_bytes")
@pytest.mark.parametrize(
    ("field", "limit", "under", "over"),
    [
        ("env", 4, dict.fromkeys("ABCD", ""), dict.fromkeys("ABCDE", "")),
        ("env", 100, {"AB": "é" * 49}, {"ABC": "é" * 49}),
        ("metadata", 3, dict.fromkeys("abc", ""), dict.fromkeys("abcd", "")),
        ("metadata", 90, {"ab": "é" * 44}, {"abc": "é" * 44}),
    ],
)
def test_env_and_metadata(server, new_session, field, limit, under, over):
    session = new_session(**{field: under})
    later = (
        session.post_cell("1", env=over)
        if field == "env"
        else server.client.patch(session.path, json={field: over})
    )
    for response in (server.client.post("/v1/sessions", json={field: over}), later):
        message = refusal(response, 400, "invalid_request")
        assert f"`{field}`" in message
        assert f"limit is {limit}" in message
    assert list(session.get()[field]) == list(under)


@covers("max_files")
def test_files_made_by_a_cell(session):
    session.ok("for n in range(10): open(f'{n}', 'w').close()")
    assert session.get()["usage"]["files"] == 10
    response = session.client.put(session.file_url("more"), content=b"x")
    assert "max_files" in refusal(response, 413, "disk_limit")
    reply = session.run("open('more', 'w').close()" + LINGER)
    assert "10 files" in message_of(reply, "out_of_disk")


def test_folders_made_by_an_upload_count_as_files(session):
    statuses = []
    for n in range(6):
        statuses.append(session.client.put(session.file_url(f"{n}/b/c"), content=b"x").status_code)
        session.get()  # Has them counted, which someone else's deleting could otherwise delay.
    assert statuses[:3] == [201] * 3
    assert statuses[-1] == 413


@covers("max_shm_mb")
def test_shared_memory(session):
    session.ok("with open('/dev/shm/a', 'wb') as file: file.write(bytes(2900 << 10))")
    reply = session.run("with open('/dev/shm/b', 'wb') as file: file.write(bytes(200 << 10))")
    assert "/dev/shm" in message_of(reply, "out_of_disk")


# Cells


@covers("max_timeout_s")
def test_timeout_ceiling(session):
    session.ok("1", timeout_s=7000)
    response = session.post_cell("1", timeout_s=7000.5)
    assert "timeout_s" in refusal(response, 400, "invalid_request")


@covers("max_code_bytes")
def test_code(session):
    assert value_of(session, "1 #é".ljust(999)) == 1
    assert "max_code_bytes" in refusal(session.post_cell("1 #é".ljust(1000)), 413, "too_large")


@covers("max_queued")
def test_queue(session):
    running = start_cell(session)
    waiting = [in_background(session.post_cell, "1") for _ in range(3)]
    [refused] = wait_until(lambda: [cell for cell in waiting if cell.done()], "one is refused")
    assert "max_queued" in refusal(refused.result(), 429, "queue_full")

    session.client.post(f"{session.path}/interrupt")
    assert running.result().json()["status"] == "interrupted"
    assert [cell.result().json()["result"] for cell in waiting if cell is not refused] == ["1"] * 2


@covers("max_kernels")
def test_kernels(session):
    kernels = f"{session.path}/kernels"
    second = session.client.post(kernels).json()["id"]
    assert "max_kernels" in refusal(session.client.post(kernels), 429, "quota_exceeded")
    session.client.delete(f"{kernels}/{second}")
    assert session.client.post(kernels).status_code == 201


@covers("output_chars", "max_output_chars")
@pytest.mark.parametrize(("most", "fields"), [(200, {}), (5000, {"max_output_chars": 5000})])
def test_output(session, most, fields):
    whole = session.ok(f"print(end='é' * {most})", **fields)
    assert (whole["stdout"], whole["truncated"]) == ("é" * most, False)
    cut = session.ok(f"print(end='é' * {most + 1})", **fields)
    assert cut["truncated"]
    assert cut["stdout"].count("é") <= most
    response = session.post_cell("1", max_output_chars=5001)
    assert "max_output_chars" in refusal(response, 400, "invalid_request")


@covers("max_displays", "max_display_bytes", "max_cell_display_bytes")
@pytest.mark.parametrize(
    ("limit", "under", "over"),
    [
        (4, [1] * 4, [1] * 5),
        (2000, [1970], [2001]),
        (5000, [1600] * 3, [1670] * 3),
    ],
)
def test_displays(session, limit, under, over):
    def show(sizes):
        reply = session.ok(f"for size in {sizes}: display({{'text/html': 'x' * size}}, raw=True)")
        return reply, [len(out["data"]["text/html"]) for out in reply["outputs"] if "data" in out]

    reply, shown = show(under)
    assert (shown, reply["truncated"], reply["stderr"]) == (under, False, "")
    reply, shown = show(over)
    assert (shown, reply["truncated"]) == (over[:-1], True)
    assert f" {limit}" in reply["stderr"]


@covers("max_artifacts")
def test_artifacts(session):
    for names, truncated in (("abc", False), ("defg", True)):
        reply = session.ok(f"for name in {names!r}: open(name, 'w').close()")
        assert (len(reply["artifacts"]), reply["artifacts_truncated"]) == (3, truncated)


# Files


@covers("max_path_bytes", "max_path_depth")
@pytest.mark.parametrize(
    ("limit", "under", "over"),
    [("max_path_bytes", "é" * 20, "é" * 20 + "x"), ("max_path_depth", "a/b/c", "d/e/f/g")],
)
def test_paths(session, limit, under, over):
    session.upload(under, b"x")
    response = session.client.put(session.file_url(over), content=b"x")
    assert limit in refusal(response, 400, "invalid_path")
