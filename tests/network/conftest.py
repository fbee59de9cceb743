"""A server whose sessions may be allowed to reach the tests' own origins, and nothing else.

Every name is pinned to loopback, so no test asks a resolver.
"""

import pytest

from tests.api.conftest import new_module_session, new_server, new_session  # noqa: F401
from tests.api.harness import Server, finish

from .origins import NAMES, Origin, make_certificate

PINS = ",".join(f"{name}=127.0.0.1" for name in NAMES)


@pytest.fixture(scope="package")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="package")
def plain():
    with Origin() as origin:
        yield origin


@pytest.fixture(scope="package")
def secure(certificate):
    with Origin(certificate=certificate) as origin:
        yield origin


@pytest.fixture(scope="package")
def server(tmp_path_factory, certificate, plain, secure):
    hosts = (*NAMES, "*.data.test", "localhost", "127.0.0.1")
    rules = ",".join(origin.rule(host) for origin in (plain, secure) for host in hosts)
    flags = ("--allow-network", rules, "--pin-hosts", PINS, "--ca-file", certificate[0])
    own = Server(tmp_path_factory.mktemp("network"), "--pool", 0, *flags)
    try:
        yield own.start()
    finally:
        finish(own)
