"""Uploading, downloading, listing and deleting workspace files."""

import hashlib
import random
import re
from datetime import datetime

import pytest

from .harness import error_of, read_proc, wait_until
from .raw_http import Connection, exchange, head

AWKWARD_NAMES = [
    "two words.txt",
    "Báo cáo quý/số liệu.csv",
    "数据/表🙂.txt",
    "100%.txt",
    "%41%2F",
    "a+b#c?d=e&f",
    " edge ",
    "-rf",
    "...",
    'quote"back\\slash',
    "line\r\nbreak",
    "n" * 255,
]
TREE = ["a.csv", "a/b.csv", "a/c/d.txt", "a/c/e.csv", "b b/f.txt", "é.txt"]


def page_of(session, **parameters):
    response = session.client.get(f"{session.path}/files", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def paths_of(session, **parameters):
    """Of every page."""
    page = page_of(session, **parameters)
    paths = [entry["path"] for entry in page["entries"]]
    assert len(paths) <= parameters.get("limit", 1000)
    if page["next"] is None:
        return paths
    return paths + paths_of(session, **parameters | {"cursor": page["next"]})


@pytest.fixture
def tree(session):
    for path in TREE:
        session.upload(path, b"abc")
    return session


@pytest.fixture
def outside(tmp_path):
    """A folder of the host's, with one file in it."""
    (tmp_path / "secret").write_text("outside")
    return tmp_path


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=lambda name: ascii(name[:20]))
def test_an_awkward_name_is_the_same_everywhere(session, name):
    assert session.upload(name, b"up") == {"path": name, "size": 2}
    assert name in paths_of(session, recursive=True)
    (artifact,) = session.ok(f"with open({name!r}, 'a') as file: file.write('down')")["artifacts"]
    assert artifact["path"] == name
    assert session.client.get(artifact["url"]).content == session.download(name) == b"updown"
    assert session.client.delete(session.file_url(name)).status_code == 204
    assert name not in paths_of(session, recursive=True)


def test_a_plus_in_a_path_is_a_plus(session):
    assert session.client.put(f"{session.path}/files/a+b").json() == {"path": "a+b", "size": 0}


@pytest.mark.parametrize("root", ["/home/user", "/workspace", "/work", "/mnt/data"])
def test_an_absolute_path_means_what_it_means_in_a_cell(session, root):
    assert session.upload(f"{root}/d/a", b"text")["path"] == "d/a"
    assert session.ok(f"open('{root}/d/a').read()")["result"] == "'text'"
    assert session.download(f"{root}/d/a") == b"text"
    assert paths_of(session, path=f"{root}/d/") == ["d/a"]


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
@pytest.mark.parametrize("size", [0, 1, 32 << 10, (1 << 20) - 1, 1 << 20, (5 << 20) + 1])
def test_bytes_round_trip(session, size, chunked):
    data = random.Random(size).randbytes(size)
    pieces = (data[at : at + 70_001] for at in range(0, size, 70_001))
    assert session.upload("data", pieces if chunked else data)["size"] == size
    digest = session.ok(
        "import hashlib\nprint(hashlib.sha256(open('data', 'rb').read()).hexdigest())"
    )
    assert digest["stdout"].strip() == hashlib.sha256(data).hexdigest()
    assert session.download("data") == data


def test_a_large_file_passes_both_ways_without_growing_the_server(new_server):
    def peak_kib():
        return int(re.search(r"VmHWM:\s+(\d+)", read_proc(server.pid, "status"))[1])

    server = new_server("--pool", 0).start()
    session = server.session()
    before = peak_kib()
    assert session.upload("large", (bytes(1 << 20) for _ in range(100)))["size"] == 100 << 20
    with session.client.stream("GET", session.file_url("large")) as response:
        assert sum(map(len, response.iter_raw())) == 100 << 20
    assert peak_kib() - before < 16 * 1024


@pytest.mark.parametrize(
    ("framing", "start"),
    [("Content-Length: 8000000", b""), ("Transfer-Encoding: chunked", b"7a1200\r\n")],
    ids=["sized", "chunked"],
)
def test_a_broken_upload_keeps_the_old_file_and_leaves_nothing(server, session, framing, start):
    incoming = server.state / "incoming"
    session.upload("a", b"old")
    with Connection(server) as connection:
        connection.send(head("PUT", session.file_url("a"), framing) + start + bytes(3_000_000))
        wait_until(lambda: any(incoming.iterdir()), "part of the upload is on disk")
        assert session.download("a") == b"old"
    wait_until(lambda: not any(incoming.iterdir()), "the part has been removed")
    assert (session.download("a"), paths_of(session)) == (b"old", ["a"])


def test_an_upload_replaces_a_script_and_leaves_it_executable(session):
    session.upload("run", b"#!/bin/sh\necho one, which is longer")
    assert session.ok("!chmod +x run && ./run")["stdout"].strip() == "one, which is longer"
    session.upload("run", b"#!/bin/sh\necho two")
    assert session.ok("!./run")["stdout"].strip() == "two"


def test_a_form_upload_is_refused_with_advice(session):
    response = session.client.put(session.file_url("a"), files={"file": b"a"})
    assert "curl" in error_of(response, 415)["message"]
    assert paths_of(session) == []


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "absent", 404),
        ("DELETE", "absent/a", 404),
        ("GET", "a", 409),
        ("PUT", "a", 409),
        ("DELETE", "a", 409),
        ("PUT", "a.csv/b", 409),
        ("PUT", "n" * 256, 400),
        ("PUT", "caf%E9", 400),
        ("PUT", "a.csv%00.txt", 400),
        ("PUT", "100%", 400),
        ("DELETE", ".?recursive=true", 400),
        ("DELETE", "/home/user?recursive=true", 400),
        ("DELETE", "a?recursive=perhaps", 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_request_that_cannot_work_changes_nothing(server, tree, method, path, status):
    before = page_of(tree, recursive=True)
    assert exchange(server, head(method, f"{tree.path}/files/{path}")).status == status
    assert page_of(tree, recursive=True) == before


def test_a_listing_describes_each_entry(session):
    session.ok(
        "import os\nopen('file', 'w').write('abc'); os.mkdir('folder'); os.mkfifo('pipe')\n"
        "os.symlink('file', 'link'); os.utime('file', (0, 1_000_000_000.5))"
    )
    entries = page_of(session)["entries"]
    assert [(entry["path"], entry["type"], entry["size"]) for entry in entries] == [
        ("file", "file", 3),
        ("folder", "directory", 0),
        ("link", "symlink", 0),
        ("pipe", "other", 0),
    ]
    assert datetime.fromisoformat(entries[0]["modified_at"]).timestamp() == 1_000_000_000.5


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["a", "a.csv", "b b", "é.txt"]),
        ({"recursive": True}, [*TREE, "a", "a/c", "b b"]),
        ({"path": "a"}, ["a/b.csv", "a/c"]),
        ({"path": "b b"}, ["b b/f.txt"]),
        ({"path": "a", "recursive": True}, ["a/b.csv", "a/c", "a/c/d.txt", "a/c/e.csv"]),
        ({"glob": "*.csv"}, ["a.csv"]),
        ({"glob": "*.csv", "recursive": True}, ["a.csv", "a/b.csv", "a/c/e.csv"]),
        ({"glob": "**/*.csv", "recursive": True}, ["a.csv", "a/b.csv", "a/c/e.csv"]),
        ({"glob": "c/*.txt", "path": "a", "recursive": True}, ["a/c/d.txt"]),
        ({"glob": "?.txt"}, ["é.txt"]),
        ({"glob": "*.png"}, []),
    ],
    ids=str,
)
def test_a_listing_is_the_same_in_pages_of_any_size(tree, query, expected):
    whole = paths_of(tree, **query)
    assert sorted(whole) == sorted(expected)
    for limit in 1, 2, 3:
        assert paths_of(tree, limit=limit, **query) == whole


@pytest.mark.parametrize(
    ("query", "status"),
    [("path=absent", 404), ("path=a.csv", 409), ("cursor=z", 400), ("path=a&cursor=62", 400)],
)
def test_a_bad_listing_is_refused(tree, query, status):
    assert error_of(tree.client.get(f"{tree.path}/files?{query}"), status)["message"]


def test_a_recursive_delete_takes_the_folder_and_nothing_else(tree):
    assert tree.client.delete(tree.file_url("a"), params={"recursive": True}).status_code == 204
    assert paths_of(tree, recursive=True) == ["a.csv", "b b", "b b/f.txt", "é.txt"]


@pytest.mark.parametrize(
    "path",
    ["../tmp/a", "%2E%2E%2Ftmp%2Fa", "d/../../a", "/tmp/a", "/home/user/../a", "/workspace2/a"],
)
def test_a_path_outside_the_workspace_is_refused(server, session, path):
    assert exchange(server, head("PUT", f"{session.path}/files/d/a")).status == 201
    requests = [head(method, f"{session.path}/files/{path}") for method in ("GET", "PUT", "DELETE")]
    for request in *requests, head("GET", f"{session.path}/files?path={path}"):
        reply = exchange(server, request)
        assert (reply.status, reply.json()["error"]["code"]) == (400, "invalid_path")


def test_a_symbolic_link_is_never_followed(session, outside):
    client = session.client
    session.ok(
        f"import os\nos.symlink({str(outside)!r}, 'folder'); os.symlink('../tmp', 'near')\n"
        f"os.symlink({str(outside / 'secret')!r}, 'file'); open('/tmp/secret', 'w').close()"
    )
    refused = [client.get(session.file_url("file"))]
    for folder in "folder", "near":
        refused.append(client.get(f"{session.path}/files", params={"path": folder}))
        for method in "GET", "PUT", "DELETE":
            refused.append(client.request(method, session.file_url(f"{folder}/secret")))
    assert {error_of(response, 400)["code"] for response in refused} == {"invalid_path"}
    assert paths_of(session, recursive=True) == ["file", "folder", "near"]

    session.upload("file", b"inside")
    assert session.download("file") == b"inside"
    assert client.delete(session.file_url("folder"), params={"recursive": True}).status_code == 204
    assert (outside / "secret").read_text() == "outside"


def test_a_fifo_is_refused_at_once_and_can_be_replaced(session):
    session.ok("import os\nos.mkfifo('pipe')")
    assert "regular" in error_of(session.client.get(session.file_url("pipe")), 409)["message"]
    session.upload("pipe", b"file")
    assert session.download("pipe") == b"file"


def test_files_without_permissions_are_still_reached(session):
    session.upload("d/a", b"text")
    session.ok("import os\nfor path in 'd/a', 'd', '.': os.chmod(path, 0)")
    assert session.download("d/a") == b"text"
    session.upload("d/b", b"")
    assert paths_of(session, recursive=True) == ["d", "d/a", "d/b"]
    assert session.client.delete(session.file_url("d") + "?recursive=true").status_code == 204
    assert paths_of(session) == []


def dig(session, depth):
    """Makes a chain of folders. Past the limit on depth, the cell may be stopped on the way."""
    session.run(f"import os\nfor _ in range({depth}): os.mkdir('d'); os.chdir('d')\nos.chdir('/')")


@pytest.mark.parametrize("depth", [200, 3000])
def test_a_very_deep_tree_can_be_listed_and_deleted(session, depth):
    dig(session, depth)
    assert paths_of(session, recursive=True)[:128] == ["d" + "/d" * n for n in range(128)]
    assert session.client.delete(session.file_url("d") + "?recursive=true").status_code == 204
    assert paths_of(session) == []
    assert session.ok("1")["result"] == "1"


def test_a_very_deep_tree_goes_with_its_session(server, session):
    folder = server.state / "sessions" / session.id
    dig(session, 3000)
    assert (folder / "home" / ("d/" * 200)).exists()
    session.delete()
    wait_until(lambda: not folder.exists(), "the tree has gone")


def test_a_file_that_shrinks_during_its_download_breaks_the_connection(server, session):
    session.ok("import os\nopen('large', 'wb').truncate(256 << 20)")
    with Connection(server) as connection:
        connection.send(head("GET", session.file_url("large")))
        assert connection.reply(with_body=False).headers["Content-Length"] == str(256 << 20)
        session.ok("os.truncate('large', 10)")
        assert len(connection.rest()) < 256 << 20
    assert session.download("large") == bytes(10)


def test_a_download_under_way_keeps_the_version_that_it_began_with(server, session):
    session.ok("open('large', 'wb').truncate(32 << 20)")
    with Connection(server) as connection:
        connection.send(head("GET", session.file_url("large"), "Connection: close"))
        assert connection.reply(with_body=False).status == 200
        session.upload("large", b"new")
        assert connection.rest().count(0) == 32 << 20


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_download_cannot_run_in_a_browser_or_add_headers(session, method):
    name = 'd/é "\r\nX-Added: 1.html'
    session.upload(name, b"<script>")
    response = session.client.request(method, session.file_url(name))
    assert response.content == (b"<script>" if method == "GET" else b"")
    headers = response.headers
    assert (headers["Content-Length"], headers["Content-Type"]) == ("8", "text/html")
    assert headers["Content-Disposition"] == (
        "attachment; filename*=UTF-8''%C3%A9%20%22%0D%0AX-Added%3A%201.html"
    )
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in headers["Content-Security-Policy"]
    assert "X-Added" not in headers
