"""Signed links: one file, for a time, without a key."""

import re
import time
from datetime import datetime

import pytest

from .harness import error_of, wait_until


@pytest.fixture(scope="module")
def anyone(server):
    return server.client_for(None)


def link_to(session, path, headers=None, **fields):
    body = {"path": path, **fields}
    response = session.client.post(f"{session.path}/links", json=body, headers=headers)
    assert response.status_code == 201, response.text
    return response.json()


def test_a_link_gives_the_files_present_bytes_without_a_key(server, session, anyone):
    session.upload("d/a b.svg", b"old")
    link = link_to(session, "/home/user/d/a b.svg")
    session.upload("d/a b.svg", b"new")
    assert link["url"].startswith(f"{server.url}/")
    expires = datetime.fromisoformat(link["expires_at"]).timestamp()
    assert expires == pytest.approx(time.time() + 3600, abs=120)
    response = anyone.get(link["url"])
    assert response.content == b"new"
    assert response.headers["Content-Disposition"].startswith("attachment")
    error_of(anyone.get(session.file_url("d/a b.svg")), 401)


def test_a_link_changed_in_any_part_is_refused(new_session, anyone):
    session, other = new_session(), new_session()
    for owner, path in (session, "one"), (session, "two"), (other, "one"):
        owner.upload(path, b"text")
    url = link_to(session, "one")["url"]
    assert anyone.get(url).content == b"text"
    for changed in [
        url.replace("/one?", "/two?"),
        url.replace(session.id, other.id),
        url.replace("expires=", "expires=9"),
        url[:-1] + ("1" if url[-1] == "0" else "0"),
        url[:-1],
        url + "0",
        re.sub("signature=.*", "signature=", url),
        url.partition("&")[0],
    ]:
        assert error_of(anyone.get(changed), 403)["code"] == "link_invalid", changed


def test_a_link_is_only_for_reading(session, anyone):
    session.upload("a", b"text")
    url = link_to(session, "a")["url"]
    for method in "PUT", "DELETE":
        error_of(anyone.request(method, url), 405)
    assert anyone.get(url).content == b"text"


def test_a_link_works_until_it_expires(session, anyone):
    session.upload("a", b"text")
    link = link_to(session, "a", expires_in_s=1)
    wait_until(lambda: anyone.get(link["url"]).status_code != 200, "the link expires")
    assert time.time() >= datetime.fromisoformat(link["expires_at"]).timestamp() - 0.05
    assert error_of(anyone.get(link["url"]), 410)["code"] == "link_expired"


def test_a_link_ends_with_its_file_or_its_session(session, anyone):
    session.upload("a", b"text")
    url = link_to(session, "a")["url"]
    session.ok("import os\nos.system('mv a /tmp/a'); os.symlink('../tmp/a', 'a')")
    assert error_of(anyone.get(url), 400)["code"] == "invalid_path"
    session.ok("os.remove('a')")
    assert error_of(anyone.get(url), 404)["code"] == "file_not_found"
    session.upload("a", b"back")
    assert anyone.get(url).content == b"back"
    session.delete()
    assert error_of(anyone.get(url), 410)["code"] == "session_ended"


@pytest.mark.parametrize(
    "body", [{}, {"path": "../a"}, {"path": "/tmp/a"}, {"path": "a", "expires_in_s": 0}], ids=str
)
def test_a_bad_link_is_not_made(session, body):
    assert error_of(session.client.post(f"{session.path}/links", json=body), 400)["message"]


def test_a_link_starts_with_the_origin_that_was_asked(session):
    link = link_to(session, "a", headers={"Host": "localhost:1234"})
    assert link["url"].startswith("http://localhost:1234/v1/")
