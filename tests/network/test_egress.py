"""Ordinary clients through the proxy, and approving what they were refused."""

import hashlib

import pytest

from tests.api.containment import value_of
from tests.api.executions import stdout_of

from .origins import BLOCK


@pytest.fixture(scope="module")
def session(new_module_session, plain, secure):
    return new_module_session(network={"allow": [plain.rule(), secure.rule()]})


@pytest.fixture(params=["plain", "secure"])
def origin(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "code",
    [
        "import requests; len(requests.get(URL).content)",
        "import urllib.request; len(urllib.request.urlopen(URL).read())",
        "import pandas; len(pandas.read_csv(URL).to_csv(index=False))",
    ],
)
def test_libraries_need_no_change(session, origin, code):
    assert value_of(session, f"URL = {origin.url('/table.csv')!r}\n{code}") == 12


def test_a_large_download_arrives_whole(session, origin):
    digest = hashlib.sha256(BLOCK * 20).hexdigest()
    assert digest in stdout_of(session, f"curl -sS {origin.url('/mb/20')} | sha256sum")


@pytest.mark.parametrize("body", ["data", "iter([data[:5], data[5:]])"])
def test_a_large_upload_arrives_whole(session, origin, body):
    code = (
        f"import requests; data = bytes(3_000_000)\nrequests.post({origin.url()!r}, {body}).json()"
    )
    assert value_of(session, code + "['sha256']") == hashlib.sha256(bytes(3_000_000)).hexdigest()


def test_a_refusal_says_what_to_ask_for_and_an_approval_needs_no_restart(new_session, origin):
    session = new_session()
    code = f"import pandas; len(pandas.read_csv({origin.url('/table.csv')!r}))"
    refused = session.run(code)
    assert refused["network_denied"] == [origin.rule()]
    assert f"may not reach {origin.rule()}" in refused["error"]["message"]
    session.client.patch(session.path, json={"network": {"allow": refused["network_denied"]}})
    allowed = session.ok(code)
    assert (allowed["result"], allowed["network_denied"]) == ("2", [])


def test_a_tls_name_must_be_the_one_that_was_approved(session, secure):
    def fetch(name):
        way = f"--connect-to {secure.rule(name)}:{secure.rule()}"
        return stdout_of(session, f"curl -sS {way} {secure.url('/table.csv', name)} 2>&1 || :")

    assert "a,b" in fetch("data.test")
    assert "access denied" in fetch("other.test")


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
def test_an_allowed_name_cannot_lead_to_the_servers_own_machine(new_session, plain, name):
    session = new_session(network={"allow": [plain.rule(name), plain.rule()]})
    assert "allow_addresses" in stdout_of(session, f"curl -sS --noproxy '' {plain.url('/', name)}")
    assert "sha256" in stdout_of(session, f"curl -sS --noproxy '' {plain.url()}")
