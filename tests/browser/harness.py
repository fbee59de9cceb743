"""Starting Chromium, and watching what its pages do."""

import shutil
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Playwright

from tests.api.harness import ADMIN_KEY, PATIENCE

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


def launch_chromium(playwright: Playwright) -> Browser:
    """The distribution's, or else the one that Playwright has downloaded."""
    installed = shutil.which("chromium", path="/usr/bin")
    return playwright.chromium.launch(executable_path=installed, args=CHROMIUM_FLAGS)


class Profile:
    """Tabs that share storage. The options are those of Playwright's new_context.

    A test that provokes `errors` or `foreign_requests` must check them and then clear them.
    """

    def __init__(self, browser, server, **options):
        self.server = server
        self.errors = []
        self.foreign_requests = []
        self.context = browser.new_context(base_url=server.url, **options)
        self.context.set_default_timeout(30_000 * PATIENCE)
        self.context.on("weberror", lambda event: self.errors.append(event.error))
        self.context.on("request", self._note_request)

    def _note_request(self, request):
        url = urlsplit(request.url)
        if url.scheme not in ("data", "blob") and url.netloc != urlsplit(self.server.url).netloc:
            self.foreign_requests.append(request.url)

    def open(self, fragment="", key=ADMIN_KEY):
        """A new tab, signed in unless `key` is None, at a fragment such as "#/sessions/ID"."""
        page = self.context.new_page()
        if key is None:
            page.goto(f"/{fragment}")
            return page
        page.goto(f"/#key={key}")
        page.wait_for_url(lambda url: key not in url)
        if fragment:
            page.goto(f"/{fragment}")
        return page

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.context.close()
        assert not self.errors, [error.stack or error.message for error in self.errors]
        assert not self.foreign_requests, self.foreign_requests
