"""The document that a client stores with a session."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from .containment import MIB, covers, refusal, value_of
from .executions import watch
from .harness import wait_until
from .lifecycle import folder_of, fork, pause, start_again, state_of
from .raw_http import Connection, head

LIMIT = 8 * MIB
SERVER_FLAGS = ("--max-document-bytes", LIMIT, "--max-buffered-bytes", 12 * MIB)


def put(session, content, etag=None, headers=None):
    if headers is None:
        headers = {"If-Match": etag} if etag else {"If-None-Match": "*"}
    return session.client.put(f"{session.path}/document", content=content, headers=headers)


def store(session, content, etag=None):
    response = put(session, content, etag)
    assert response.status_code == 204, response.text
    return response.headers["ETag"]


def get(session, **headers):
    return session.client.get(f"{session.path}/document", headers=headers)


def read(session):
    response = get(session)
    assert response.status_code == 200, response.text
    assert response.headers["Content-Type"] == "application/json"
    return response.content, response.headers["ETag"]


def start_put(connection, session, etag, length):
    """Sends the headers, and waits until the server asks for the body."""
    headers = f"If-Match: {etag}", f"Content-Length: {length}", "Expect: 100-continue"
    connection.send(head("PUT", f"{session.path}/document", *headers))
    assert connection.reply().status == 100


@pytest.fixture(scope="module")
def shared(new_module_session):
    """A session that has a document."""
    session = new_module_session()
    store(session, b"{}")
    return session


@pytest.mark.parametrize(
    "content",
    [
        b' \r\n{ "b": 1.0, "a": 123456789012345678901234567890, "a": 1e999 }\r\n',
        '\ufeff{"текст": "株式会社 😀 \\u0000"}'.encode(),
        b'{"deep": ' + b"[" * 200 + b"]" * 200 + b"}",
        b'{"many": [' + b"0," * 200_000 + b"0]}",
    ],
    ids=["layout and numbers", "a BOM and other scripts", "deep", "many values"],
)
def test_the_bytes_come_back_as_they_were_sent(shared, content):
    etag = store(shared, content, "*")
    assert read(shared) == (content, etag)


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"", "invalid_json", "ends too early"),
        (b'{"cells":\n [1,', "invalid_json", "line 2"),
        (b'{"a": "\xff"}', "invalid_json", "UTF-8"),
        (b"{}\0", "invalid_json", "more follows"),
        (b'{"a":' * 100_000, "invalid_json", "deeper"),
        (b" []", "invalid_request", "object"),
    ],
    ids=["empty", "cut", "not UTF-8", "NUL", "too deep", "a list"],
)
def test_anything_but_an_object_is_refused_and_the_old_one_stays(shared, content, code, cause):
    before = read(shared)
    assert cause in refusal(put(shared, content, before[1]), 400, code)
    assert read(shared) == before


def test_a_write_must_name_what_it_replaces(session):
    def assert_refused(*conditions):
        for headers in conditions:
            refusal(put(session, b'{"n": 0}', headers=headers), 412, "precondition_failed")

    unsure = {}, {"If-None-Match": '"other"'}, {"If-Match": '"other"'}, {"If-Match": ""}
    assert_refused(*unsure, {"If-Match": "*"})
    refusal(get(session), 404, "document_not_found")

    first = store(session, b'{"n": 1}')
    second = store(session, b'{"n": 2}', first)
    assert_refused(*unsure, {"If-None-Match": "*"}, {"If-Match": first})
    assert read(session) == (b'{"n": 2}', second)
    store(session, b"{}", f'"other", W/{second}')


def test_a_reader_that_has_the_latest_gets_no_body(shared):
    old = store(shared, b'{"n": 1}', "*")
    new = store(shared, b'{"n": 2}', old)
    unchanged = get(shared, **{"If-None-Match": new})
    assert (unchanged.status_code, unchanged.content, unchanged.headers["ETag"]) == (304, b"", new)
    assert get(shared, **{"If-None-Match": old}).json() == {"n": 2}


def test_one_of_several_writers_wins_and_readers_see_whole_documents(shared):
    versions = [b'{"writer": "%s"}' % (letter * MIB) for letter in (b"a", b"b", b"c", b"d")]
    etag = store(shared, versions[0], "*")
    with ThreadPoolExecutor(2 * len(versions)) as pool:
        for _ in range(5):
            writes = [pool.submit(put, shared, content, etag) for content in versions]
            reads = [pool.submit(read, shared) for _ in versions]
            statuses = [write.result().status_code for write in writes]
            assert sorted(statuses) == [204, 412, 412, 412]
            assert all(each.result()[0] in versions for each in reads)
            content, etag = read(shared)
            assert content == versions[statuses.index(204)]


@covers("max_document_bytes")
@pytest.mark.parametrize("chunked", [False, True])
def test_size(shared, chunked):
    def send(size):
        content = b'{"a": "'.ljust(size - 2, b"x") + b'"}'
        return put(shared, [content] if chunked else content, "*")

    assert send(LIMIT).status_code == 204
    assert "max_document_bytes" in refusal(send(LIMIT + 1), 413, "too_large")
    assert len(read(shared)[0]) == LIMIT


def test_unfinished_writes_are_charged_until_they_break_off_and_change_nothing(server, shared):
    etag = store(shared, b'{"n": 1}', "*")

    def probe():
        return put(shared, b"{}".ljust(LIMIT), '"other"').status_code

    def probe_beside_a_write():
        """A probe that overtakes the write has that refused instead, so each try has a new one."""
        with Connection(server) as connection, suppress(ConnectionError):
            start_put(connection, shared, etag, LIMIT)
            connection.send(b"{}".ljust(LIMIT - 1))
            return probe()

    wait_until(lambda: probe_beside_a_write() == 503, "there is no room for another")
    wait_until(lambda: probe() == 412, "there is room again")
    assert read(shared) == (b'{"n": 1}', etag)
    assert not list((server.state / "incoming").iterdir())


def test_watchers_hear_of_each_write_that_succeeds(shared):
    with watch(shared) as events:
        put(shared, b"{}", '"other"')
        store(shared, b"{}", "*")
        shared.upload("last", b"")
        assert [event.data for event in events.until("file")[:-1]] == [{"change": "document"}]


def test_it_is_out_of_a_cells_sight_and_outside_its_quota(new_session):
    session = new_session(limits={"disk_mb": 1})
    store(session, b'{"a": "hidden"}'.ljust(2 * MIB))
    session.upload("document", b"seen")
    search = "find / ( -path /proc -o -path /usr -o -path /opt ) -prune -o -name document -print"
    found = value_of(
        session, f"import subprocess; subprocess.run({search.split()}, stdout=-1).stdout"
    )
    assert found == b"/home/user/document\n"


def test_a_paused_session_stays_paused_and_reading_is_not_a_use(session):
    pause(session)
    etag = store(session, b'{"n": 1}')
    used = session.get()["last_used_at"]
    assert read(session) == (b'{"n": 1}', etag)
    assert (state_of(session), session.get()["last_used_at"]) == ("paused", used)


def test_each_child_of_a_fork_has_its_own_copy(session):
    [empty] = fork(session)
    etag = store(session, b'{"n": 1}')
    one, other = fork(session, count=2)
    store(one, b'{"n": 2}', read(one)[1])
    store(session, b'{"n": 3}', etag)
    assert [get(each).json()["n"] for each in (other, one, session)] == [1, 2, 3]
    refusal(get(empty), 404, "document_not_found")
    for child in (empty, one, other):
        child.delete()


def test_it_goes_with_its_session_even_during_a_write(server, session):
    etag = store(session, b"{}")
    with Connection(server) as connection:
        start_put(connection, session, etag, 2)
        session.delete()
        connection.send(b"{}")
        assert connection.reply().json()["error"]["code"] == "session_ended"
    refusal(get(session), 410, "session_ended")
    wait_until(lambda: not folder_of(server, session).exists(), "its folder has gone")


def test_it_survives_a_server_that_is_killed(server, session, shared):
    etag = store(session, b'{"n": 1}')
    server.stop(signal.SIGKILL)
    start_again(server, session, shared)
    assert read(session) == (b'{"n": 1}', etag)
    store(session, b'{"n": 2}', etag)
