"""Plain HTTP at /files: signed URLs, tokens, and bodies that no SDK would send."""

import gzip
import socket

import httpx
import pytest

from tests.api.harness import wait_until
from tests.compat.e2b_clients import plain_client, traffic_headers

FORM = {"Content-Type": "multipart/form-data; boundary=B"}
GZIP = {"Content-Encoding": "gzip"}
END = b"--B--\r\n"


@pytest.fixture(scope="module")
def anyone(server):
    with plain_client(server, {}) as client:
        yield client


def part(filename, data, name="file"):
    headers = f'Content-Disposition: form-data; name="{name}"; filename="{filename}"'
    return f"--B\r\n{headers}\r\n\r\n".encode() + data + b"\r\n"


def refusal(response, status):
    assert (response.status_code, response.json()["code"]) == (status, status), response.text
    return response.json()["message"]


@pytest.mark.parametrize("options", [{}, {"user": "user", "use_signature_expiration": 3600}])
def test_a_signed_url_reaches_its_own_sandbox(server, shared, sandbox, anyone, options):
    path = "signed/a b+é:&.html"
    for each in shared, sandbox:
        reply = anyone.post(each.upload_url(path, **options), files={"file": each.sandbox_id})
        assert reply.json() == [{"type": "file", "name": path[7:], "path": f"/home/user/{path}"}]
    for each in shared, sandbox:
        response = anyone.get(each.download_url(path, **options))
        assert response.text == each.sandbox_id
        assert response.headers["Content-Disposition"].startswith("attachment")
        assert response.headers["Content-Security-Policy"].startswith("sandbox")

    url = sandbox.download_url(path, **options)
    sandbox.kill()
    assert "is gone" in refusal(anyone.get(url), 401)
    assert "v1_" not in server.log()


@pytest.mark.anyio
async def test_the_async_sdk_signs_too(async_shared, anyone, folder):
    url = async_shared.upload_url("")
    assert anyone.post(url, files={"file": (f"{folder}/named", "x")}).is_success
    assert anyone.get(async_shared.download_url(f"{folder}/named")).text == "x"


def test_a_signature_is_good_for_nothing_else(shared, anyone, folder):
    shared.files.write_files([{"path": f"{folder}/{name}", "data": name} for name in "ab"])
    url = httpx.URL(shared.download_url(f"{folder}/a", use_signature_expiration=3600))
    assert anyone.get(url).text == "a"
    for changed in (
        url.copy_set_param("path", f"{folder}/b"),
        url.copy_set_param("username", "user"),
        url.copy_set_param("signature_expiration", 2**40),
        url.copy_remove_param("signature_expiration"),
        url.copy_set_param("signature", "v1_" + "A" * 43),
        url.copy_set_param("signature", url.params["signature"][:-1]),
        url.copy_remove_param("signature"),
        shared.upload_url(f"{folder}/a"),
    ):
        refusal(anyone.get(changed), 401)
    refusal(anyone.post(url, content="changed"), 401)
    assert anyone.post(url.copy_with(path="/filesystem.Filesystem/Stat")).status_code == 401
    expired = shared.download_url(f"{folder}/a", use_signature_expiration=-2)
    assert refusal(anyone.get(expired), 401) == "signature is already expired"
    assert shared.files.read(f"{folder}/a") == "a"


def test_another_sandboxs_token_opens_nothing(shared, sandbox, traffic):
    shared.files.write("mine", "x")
    theirs = {"X-Access-Token": traffic_headers(sandbox)["X-Access-Token"]}
    for headers, status in ({}, 200), (theirs, 401):
        assert traffic.get("/files?path=mine", headers=headers).status_code == status
        assert traffic.post("/files?path=mine", headers=headers).status_code == status
        for method in "Stat", "ListDir", "CreateWatcher":
            response = traffic.post(f"/filesystem.Filesystem/{method}", json={}, headers=headers)
            assert response.status_code == status


def test_a_download_has_ranges(shared, anyone, folder):
    shared.files.write(f"{folder}/f", "0123456789")
    response = anyone.get(shared.download_url(f"{folder}/f"), headers={"Range": "bytes=2-4"})
    assert (response.status_code, response.text) == (206, "234")
    assert anyone.head(shared.download_url(f"{folder}/f")).headers["Content-Length"] == "10"


def test_a_form_may_be_in_gzip_and_have_other_fields(shared, traffic, folder):
    body = part("", b"skipped", "note") + part(f"{folder}/f", b"ab" * 400_000) + END
    members = gzip.compress(body[:100]) + gzip.compress(body[100:])
    assert len(traffic.post("/files", content=members, headers=FORM | GZIP).json()) == 1
    assert shared.files.read(f"{folder}/f") == "ab" * 400_000


BAD_BODIES = {
    "cut off before its last boundary": (FORM, part("f", b"new")),
    "lacks the boundary": (FORM, b"new"),
    "needs a `boundary`": ({"Content-Type": "multipart/form-data"}, part("f", b"new") + END),
    'no part that is named "file"': (FORM, part("f", b"new", "upload") + END),
    'not named "file"': (FORM | GZIP, gzip.compress(part("f", bytes(2**21), "upload") + END)),
    "gzip stream is cut off": (GZIP, gzip.compress(b"new")[:-1]),
    "incorrect data check": (GZIP, gzip.compress(b"new")[:-8] + bytes(8)),
    "not valid gzip": (GZIP, b"new"),
    "may only be gzip": ({"Content-Encoding": "br"}, b"new"),
    "twice": ([("X-Metadata-a", "1"), ("X-Metadata-A", "2")], b"new"),
    "keys of 1 to 246": ({"X-Metadata-" + "k" * 247: "1"}, b"new"),
}


@pytest.mark.parametrize("cause", BAD_BODIES)
def test_a_bad_body_keeps_the_old_file(shared, traffic, cause):
    headers, body = BAD_BODIES[cause]
    shared.files.write("f", "old")
    assert cause in refusal(traffic.post("/files?path=f", content=body, headers=headers), 400)
    assert shared.files.read("f") == "old"


def test_a_file_needs_exactly_one_name(traffic):
    assert "`path`" in refusal(traffic.get("/files"), 400)
    assert "`path`" in refusal(traffic.post("/files", content="x"), 400)
    assert "UTF-8" in refusal(traffic.post("/files?path=%FF", content="x"), 400)
    two = part("a", b"1") + part("b", b"2") + END
    assert "only one" in refusal(traffic.post("/files?path=f", content=two, headers=FORM), 400)


@pytest.mark.parametrize("compress", [False, True])
def test_a_broken_upload_keeps_whole_files_and_the_old_one(server, shared, folder, compress):
    shared.files.write(f"{folder}/second", "old")
    body = part(f"{folder}/first", b"whole") + part(f"{folder}/second", bytes(3 * 2**20))
    headers = traffic_headers(shared) | FORM | {"Host": "127.0.0.1", "Content-Length": 2**23}
    if compress:
        headers, body = headers | GZIP, gzip.compress(body)
    head = "POST /files HTTP/1.1\r\n" + "".join(f"{n}: {v}\r\n" for n, v in headers.items())

    def spooled():
        return list((server.state / "incoming").iterdir())

    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}\r\n".encode() + body)
        wait_until(lambda: shared.files.exists(f"{folder}/first"), "the first file is in place")
        wait_until(spooled, "the second is being written")
    wait_until(lambda: not spooled(), "it has been discarded")
    assert [shared.files.read(f"{folder}/{n}") for n in ("first", "second")] == ["whole", "old"]
