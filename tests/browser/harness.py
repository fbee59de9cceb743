"""Starting Chromium, and watching what its pages do."""

import shutil
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Playwright

from tests.api.harness import ADMIN_KEY, PATIENCE

DISABLED_FEATURES = [
    # This list replaces Playwright's, so it repeats what matters there.
    *("AimEnabled", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints"),
    *("PreconnectToSearch", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "LensOverlay"),
    *("AvoidCorsURLLoaderRestartOnRedirect", "ThirdPartyStoragePartitioning"),
    # Each window would start renderers for a toolbar that nobody sees.
    *("InitialWebUI", "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"),
    *("WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIOmniboxPopup", "WebUIReloadButton"),
]
CHROMIUM_FLAGS = [
    f"--disable-features={','.join(DISABLED_FEATURES)}",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
VIEWPORT = {"width": 1280, "height": 720}


def launch_chromium(playwright: Playwright) -> Browser:
    """The distribution's, or else the one that Playwright has downloaded. A shell costs least."""
    shell = shutil.which("chromium-headless-shell", path="/usr/bin")
    installed = shell or shutil.which("chromium", path="/usr/bin")
    return playwright.chromium.launch(executable_path=installed, args=CHROMIUM_FLAGS)


class Profile:
    """Tabs that share storage. The options are those of Playwright's new_context.

    A test that provokes `errors` or `foreign_requests` must check them and then clear them.
    """

    def __init__(self, browser, server, **options):
        self.server = server
        self.errors = []
        self.foreign_requests = []
        self._spare_tabs = []
        options = {"viewport": VIEWPORT, "reduced_motion": "reduce"} | options
        self.context = browser.new_context(base_url=server.url, **options)
        self.context.set_default_timeout(30_000 * PATIENCE)
        self.context.on("weberror", lambda event: self.errors.append(event.error))
        self.context.on("request", self._note_request)

    def _note_request(self, request):
        url = urlsplit(request.url)
        if url.scheme not in ("data", "blob") and url.netloc != urlsplit(self.server.url).netloc:
            self.foreign_requests.append(request.url)

    def open(self, fragment="", key=ADMIN_KEY):
        """A new tab, signed in unless `key` is None, at a fragment such as "#/s/ID"."""
        page = self._spare_tabs.pop() if self._spare_tabs else self.context.new_page()
        if key is None:
            page.goto(f"/{fragment}")
            return page
        page.goto(f"/#key={key}")
        page.wait_for_url(lambda url: key not in url)
        if fragment:
            page.goto(f"/{fragment}")
        return page

    def wipe(self):
        """Signs out, and keeps one blank tab for `open`, because a new one is slow to start."""
        for page in self.context.pages[1:]:
            page.close()
        self._spare_tabs = list(self.context.pages)
        for page in self._spare_tabs:
            if page.url.startswith(self.server.url):
                page.evaluate("localStorage.clear()")
            page.goto("about:blank")
            page.unroute_all(behavior="ignoreErrors")
            page.set_viewport_size(VIEWPORT)
            page.emulate_media(color_scheme="light")
            page.mouse.move(0, 0)

    def check(self):
        errors, self.errors = self.errors, []
        foreign_requests, self.foreign_requests = self.foreign_requests, []
        assert not errors, [error.stack or error.message for error in errors]
        assert not foreign_requests, foreign_requests

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.context.close()
        self.check()
