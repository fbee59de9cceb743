"""Partial and conditional downloads, with a key and through a signed link."""

import random

import pytest

from .harness import error_of

DATA = random.Random(1).randbytes(1000)
HUGE = "9" * 30


@pytest.fixture(scope="module")
def holder(new_module_session):
    session = new_module_session()
    session.upload("data", DATA)
    return session


@pytest.fixture(scope="module", params=["key", "link"])
def fetch(request, server, holder):
    client, url = holder.client, holder.file_url("data")
    if request.param == "link":
        url = client.post(f"{holder.path}/links", json={"path": "data"}).json()["url"]
        client = server.client_for(None)
    return lambda headers, method="GET": client.request(method, url, headers=headers)


@pytest.mark.parametrize(
    ("wanted", "first", "last"),
    [
        ("0-0", 0, 0),
        ("10-19", 10, 19),
        ("0-", 0, 999),
        ("999-", 999, 999),
        ("990-1000", 990, 999),
        (f"1-{HUGE}", 1, 999),
        ("-10", 990, 999),
        ("-1001", 0, 999),
        (f"-{HUGE}", 0, 999),
    ],
)
def test_a_range_gives_those_bytes(fetch, wanted, first, last):
    response = fetch({"Range": f"bytes={wanted}"})
    assert (response.status_code, response.content) == (206, DATA[first : last + 1])
    assert response.headers["Content-Range"] == f"bytes {first}-{last}/1000"
    assert response.headers["Content-Disposition"].startswith("attachment")


@pytest.mark.parametrize("wanted", ["1000-", "1000-2000", "-0", f"{HUGE}-"])
def test_a_range_outside_the_file_is_refused(fetch, wanted):
    response = fetch({"Range": f"bytes={wanted}"})
    assert error_of(response, 416)["code"] == "range_not_satisfiable"
    assert response.headers["Content-Range"] == "bytes */1000"


@pytest.mark.parametrize(
    "header",
    ["bytes=0-1,5-6", "bytes=5-4", "bytes=-", "bytes=", "bytes=5", "bytes=--1", "rows=0-1"],
)
def test_any_other_range_gives_the_whole_file(fetch, header):
    response = fetch({"Range": header})
    assert (response.status_code, response.content) == (200, DATA)


def test_head_describes_the_whole_file(fetch):
    response = fetch({"Range": "bytes=0-1"}, "HEAD")
    assert (response.status_code, response.headers["Content-Length"]) == (200, "1000")
    assert response.headers["Accept-Ranges"] == "bytes"
    assert response.headers["ETag"] == fetch({}).headers["ETag"]


def test_a_known_etag_saves_the_download(fetch):
    etag = fetch({}).headers["ETag"]
    for known in (etag, f"W/{etag}", f'"other", {etag}', "*"):
        response = fetch({"If-None-Match": known, "Range": "bytes=5000-"})
        assert (response.status_code, response.headers["ETag"]) == (304, etag)
    assert fetch({"If-None-Match": '"other"'}).content == DATA


def test_if_range_resumes_only_the_same_file(fetch):
    etag = fetch({}).headers["ETag"]
    assert fetch({"Range": "bytes=10-", "If-Range": etag}).content == DATA[10:]
    for other in ('"other"', f"W/{etag}", "Wed, 21 Oct 2015 07:28:00 GMT"):
        assert fetch({"Range": "bytes=10-", "If-Range": other}).content == DATA


def test_the_etag_changes_with_the_file_even_if_its_size_and_time_do_not(holder):
    def etag():
        return holder.client.head(holder.file_url("changing")).headers["ETag"]

    holder.upload("changing", b"one")
    first = etag()
    holder.upload("changing", b"two")
    second = etag()
    holder.ok(
        "import os, pathlib\nold = os.stat('changing')\n"
        "while os.stat('changing').st_ctime_ns == old.st_ctime_ns:\n"
        "    pathlib.Path('changing').write_text('six')\n"
        "os.utime('changing', ns=(old.st_atime_ns, old.st_mtime_ns))"
    )
    assert len({first, second, etag()}) == 3


def test_ranges_of_an_empty_file_and_past_4_gib(holder):
    def ranged(path, wanted):
        return holder.client.get(holder.file_url(path), headers={"Range": f"bytes={wanted}"})

    holder.upload("empty", b"")
    assert [ranged("empty", wanted).status_code for wanted in ("0-", "-5")] == [416, 200]
    holder.ok("with open('huge', 'wb') as file: file.seek(5 << 30); file.write(b'end')")
    assert ranged("huge", f"{5 << 30}-").content == b"end"
