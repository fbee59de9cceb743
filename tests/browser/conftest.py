"""Chromium against a real server. Each worker has one of each, and a profile that is wiped."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.harness import PATIENCE, Server, Session, finish
from tests.browser.harness import Profile, launch_chromium

expect.set_options(timeout=30_000 * PATIENCE)


def delete_sessions(server):
    for left in server.client.get("/v1/sessions").json()["sessions"]:
        Session(server.client, left).delete()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("browser"), "--pool", 1)
    try:
        yield shared.start()
        delete_sessions(shared)  # Or stopping would save each one.
    finally:
        finish(shared)


# Playwright keeps an event loop running in this thread, which would break other folders' tests.
@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright, launch_chromium(playwright) as chromium:
        yield chromium


@pytest.fixture(scope="package")
def shared_profile(browser, server):
    with Profile(browser, server) as shared:
        yield shared


@pytest.fixture
def profile(shared_profile):
    """Fails the test if a page throws, or asks anything of another host."""
    yield shared_profile
    shared_profile.wipe()
    shared_profile.check()


@pytest.fixture
def own_profile(browser, server):
    """For a test that needs a cold cache, or leaves behind what `wipe` does not undo."""
    with Profile(browser, server) as own:
        yield own


@pytest.fixture
def page(profile):
    """A tab on the front page, signed in."""
    return profile.open()


@pytest.fixture
def session(server):
    made = server.session()
    yield made
    made.delete()
