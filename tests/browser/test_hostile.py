"""Outputs, files and variables that attack the page. Every other host here is our own listener."""

from html import escape

import pytest
from playwright.sync_api import expect

from tests.api.harness import ADMIN_KEY, wait_until
from tests.browser.displays import code, display, html, markdown, open_notebook, plotly, stream
from tests.browser.elsewhere import Elsewhere
from tests.browser.harness import Profile
from tests.browser.payloads import PASSIVE, SCRIPTED, WEBRTC, aimed

TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture
def elsewhere():
    with Elsewhere() as listener:
        yield listener


@pytest.fixture
def without_policy(browser, server):
    """With no Content-Security-Policy, so that only the page's own care is tested."""
    tall = {"width": 1000, "height": 2000}
    with Profile(browser, server, bypass_csp=True, viewport=tall) as profile:
        yield profile


def run_scripts(page):
    page.get_by_role("button", name="Run scripts").first.click()
    return page.frame_locator("iframe").last


def settle(page):
    """Fetches start when the page is styled, and one of our own passes through behind them."""
    page.evaluate(f"{TWO_FRAMES}.then(() => fetch('healthz'))")


def expect_untouched(page, elsewhere):
    settle(page)
    assert elsewhere.connections() == 0, elsewhere.asked


def expect_refused(profile, page, elsewhere):
    """Under the policy alone, Chromium may connect for a frame, but it asks for nothing."""
    settle(page)
    profile.context.close()
    elsewhere.connections()
    assert profile.foreign_requests, "nothing was even tried"
    assert not elsewhere.asked
    profile.foreign_requests.clear()


def wait_in_browser(page, condition, what):
    """Playwright holds new frames and workers back for as long as nothing is asked of it."""
    wait_until(lambda: page.evaluate("1") and condition(), what)


def test_the_payloads_fire_in_an_unprotected_page(browser, elsewhere):
    scripts = [f"<body><script>{script}</script>" for script in aimed(SCRIPTED, elsewhere)]
    pages = aimed(PASSIVE, elsewhere) + scripts
    frames = "".join(f'<iframe height="20" srcdoc="{escape(text)}"></iframe>' for text in pages)
    with Elsewhere(frames) as unprotected, browser.new_context() as context:
        page = context.new_page()
        page.goto(unprotected.url, wait_until="commit")
        wait_in_browser(page, lambda: elsewhere.asked >= {*PASSIVE, *SCRIPTED}, "all have fired")


def test_markup_runs_nothing_and_fetches_nothing(without_policy, session, elsewhere):
    url = elsewhere.url
    # Chromium acts on these two only in an ordinary profile, so the test is that they are gone.
    hints = f'<link rel="dns-prefetch" href="{url}"><link rel="preconnect" href="{url}">'
    payloads = [*aimed(PASSIVE, elsewhere), hints]
    in_markdown = [display({"text/markdown": f"<div>{text}</div>"}) for text in payloads]
    vector = f"""<svg onload="fetch('{url}')"><image href="{url}" width="9" height="9"/></svg>"""
    page = open_notebook(
        without_policy,
        session,
        code(*map(html, payloads), html("last of the HTML")),
        code(*in_markdown),
        code(display({"image/svg+xml": vector}), stream(f"\x1b]8;;{url}\x1b\\link\x1b]8;;\x1b\\")),
        markdown(rf"![a]({url}) <{url}> $\href{{{url}}}{{x}} \includegraphics{{{url}}}$"),
    )

    expect(page.get_by_text("last of the HTML")).to_be_attached()
    expect(page.locator(".katex")).to_be_attached()
    expect(page.locator(".terminal")).to_have_text("link")
    expect(page.locator(".output-image")).to_have_js_property("complete", True)
    expect_untouched(page, elsewhere)
    expect(page.locator(".cell :is(link, meta, base, script, iframe, [href])")).to_have_count(0)


def test_the_policy_alone_refuses_the_same_markup(own_profile, session, elsewhere):
    """As if the sanitizer had failed. No policy stops a refresh of the page itself."""
    payloads = {name: text for name, text in PASSIVE.items() if name != "refresh"}
    page = open_notebook(own_profile, session)
    page.evaluate(
        "(text) => document.body.append(document.createRange().createContextualFragment(text))",
        "".join(aimed(payloads, elsewhere)),
    )
    expect_refused(own_profile, page, elsewhere)


def test_markup_cannot_cover_restyle_or_work_the_page(profile, session):
    cover = "position: fixed !important; inset: 0; z-index: 2147483647; background: red"
    attack = f"""<div><style>:host {{ {cover} }} button, body {{ display: none !important }}</style>
        <div class="cover dialog toasts" style="{cover}">cover</div>
        <dialog open style="{cover}"></dialog><p popover id="top" style="{cover}"></p>
        <form><input type="password" autofocus><textarea></textarea><select></select>
        <button popovertarget="top">Sign in</button></form><p contenteditable>type</p>
        <label for="tab-Variables">label</label></div>""".replace("\n", "")
    page = open_notebook(profile, session, code(html(attack)), markdown(attack))

    expect(page.get_by_text("cover", exact=True)).to_have_count(2)
    live = "input, textarea, select, button, form, dialog, [popover], [contenteditable]"
    expect(page.locator(".rich").locator(live)).to_have_count(0)
    expect(page.locator(".markdown :is(.dialog, .toasts, label, #top)")).to_have_count(0)
    page.get_by_role("tab", name="Variables").click()  # Fails if anything is in front of it.


def test_a_link_leads_away_only_after_a_question(profile, session, elsewhere):
    links = {
        "script": "javascript:document.title='ran'",
        "sign in": "/#key=somebody-elses",
        "fragment": "#/",
        "climb": "../../../keys",
        "away": f"{elsewhere.url}/away",
    }
    text = " ".join(f'<a href="{address}">{name}</a>' for name, address in links.items())
    page = open_notebook(profile, session, code(html(text)))
    address = page.url

    for name in "script", "sign in", "fragment":
        page.locator(".rich").get_by_text(name).click()
    page.locator(".rich").get_by_text("climb").click()
    expect(page.get_by_role("dialog")).to_contain_text("is outside the workspace")
    page.keyboard.press("Escape")
    assert (page.url, len(profile.context.pages)) == (address, 1)
    assert page.title() != "ran"

    page.get_by_role("link", name="away").press("Enter")
    expect(page.get_by_role("dialog", name=f"Open {elsewhere.host}?")).to_be_visible()
    expect_untouched(page, elsewhere)
    with profile.context.expect_page() as opened:
        page.get_by_role("button", name="Open link").click()
    opened.value.wait_for_url(links["away"])
    assert opened.value.evaluate("[opener, document.referrer]") == [None, ""]
    opened.value.close()
    profile.foreign_requests.clear()


def test_scripts_wait_for_a_click_because_webrtc_cannot_be_closed(profile, session, elsewhere):
    script = WEBRTC.replace("HOST", elsewhere.host)
    outputs = html(f"inert<script>{script}</script>"), display({"application/javascript": script})
    page = open_notebook(profile, session, code(*outputs))

    expect(page.get_by_text("inert")).to_be_visible()
    expect(page.get_by_text("could send the output to another host")).to_have_count(2)
    assert len(page.frames) == 1
    expect_untouched(page, elsewhere)

    run_scripts(page)
    wait_in_browser(page, elsewhere.connections, "WebRTC has got out, as the warning says")
    page.get_by_role("button", name="Stop scripts").click()
    expect(page.locator("iframe")).to_have_count(0)


def test_an_updated_output_asks_again(profile, session):
    page = open_notebook(profile, session)
    cell = """
import os, time
from IPython.display import HTML
page = lambda word: HTML(f"<script>document.write('{word}')</script>")
handle = display(page("first"), display_id=True)
while not os.path.exists("go"): time.sleep(0.01)
handle.update(page("second"))
"""
    session.post_cell(cell, background=True)
    expect(run_scripts(page).locator("body")).to_have_text("first")
    session.upload("go", b"")
    expect(page.locator("iframe")).to_have_count(0)
    expect(run_scripts(page).locator("body")).to_have_text("second")


def test_a_script_that_runs_gets_no_key_and_no_request_out(own_profile, session, elsewhere):
    attempts = [
        *aimed(SCRIPTED, elsewhere),
        "loot += localStorage['warmcell.key']",
        "loot += parent.localStorage['warmcell.key']",
        f"top.location = '{elsewhere.url}/top'",
        "parent.postMessage({height: 1e9, png: 'data:image/png;base64,'}, '*')",
        "for (const odd of [null, 'x', {height: NaN}, {height: {}}]) parent.postMessage(odd, '*')",
    ]
    tries = "".join(f"try {{ {attempt} }} catch {{}}\n" for attempt in attempts)
    # With a height that never changes, so that the forged report is the last.
    page_of_its_own = f"""<body style="height: 50px"><script>let loot = 'loot:'</script>
        <button onclick="{escape(tries)}; this.textContent = loot">try</button>
        <button onclick="location = '{elsewhere.url}/self'">leave</button>"""
    page = open_notebook(own_profile, session, code(html(page_of_its_own)))
    assert page.evaluate("localStorage['warmcell.key']") == ADMIN_KEY
    downloads = []
    page.on("download", lambda download: downloads.append(download))

    frame = run_scripts(page)
    expect(page.locator("iframe")).to_have_css("height", "66px")
    frame.get_by_text("try").click()
    expect(frame.get_by_role("button").first).to_have_text("loot:")
    expect(page.locator("iframe")).to_have_css("height", "2400px")
    frame.get_by_text("leave").click()
    expect(frame.get_by_text("leave")).to_have_count(0)

    assert (len(own_profile.context.pages), downloads) == (1, [])
    expect_refused(own_profile, page, elsewhere)


def test_a_chart_fetches_nothing(own_profile, session, elsewhere):
    url = elsewhere.url
    layout = {
        "title": {"text": f"""<a href="{url}/link" target="_self">title</a><img src="{url}">"""},
        "images": [{"source": f"{url}/image", "sizex": 1, "sizey": 1, "x": 0, "y": 1}],
    }
    config = {"showSendToCloud": True, "showLink": True, "plotlyServerURL": url}
    figure = plotly(data=[{"y": [1, 2]}], layout=layout, config=config)
    page = open_notebook(own_profile, session, code(figure))

    chart = page.frame_locator("iframe")
    expect(chart.locator(".scatterlayer .point")).to_have_count(2)
    chart.locator(".gtitle a").click(force=True)
    expect(chart.locator(".scatterlayer .point")).to_have_count(2)
    expect(chart.locator("[data-title*=Share], [data-title*=Cloud]")).to_have_count(0)
    expect_untouched(page, elsewhere)
    expect_refused(own_profile, page, elsewhere)


def test_names_previews_and_variables_stay_text(without_policy, session, elsewhere):
    markup = f"<img src={elsewhere.url}>"
    name = rf"<img src=\\{elsewhere.host}>.csv"  # A browser reads these as slashes.
    session.upload("page.html", markup.encode())
    session.upload("safe\u202etxt.exe", b"")
    vector = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="9"><image href="{elsewhere.url}"/></svg>'
    )
    session.upload("vector.svg", vector.encode())
    session.ok(f"""
import pandas as pd
table = pd.DataFrame({{{markup!r}: [{markup!r}]}})
table.to_csv({name!r})
globals()["b" + {markup!r}] = {markup!r}
""")
    page = open_notebook(without_policy, session)
    files, dialog = page.get_by_role("region", name="Files"), page.get_by_role("dialog")

    expect(page.locator(".artifact")).to_contain_text(name)
    expect(files.get_by_text("safe\ufffdtxt.exe")).to_be_visible()
    for file in name, "page.html":
        files.get_by_text(file).click()
        expect(dialog).to_contain_text(markup)
        page.keyboard.press("Escape")
    files.get_by_text("vector.svg").click()
    expect(dialog.locator("img[src^='data:']")).to_have_js_property("naturalWidth", 9)
    page.keyboard.press("Escape")

    page.get_by_role("tab", name="Variables").click()
    expect(page.locator(".variable-preview").get_by_text(f"'{markup}'", exact=True)).to_be_visible()
    page.locator(".variable-name").get_by_text("table").click()
    expect(dialog.get_by_role("cell", name=markup)).to_be_visible()
    expect_untouched(page, elsewhere)
