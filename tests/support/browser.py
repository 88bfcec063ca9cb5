"""Pages in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from support.programs import debian

OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    """A browser that reaches nothing but loopback."""
    if not shutil.which("chromium"):
        debian("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@contextmanager
def page_opener():
    """A function that opens a report, and fails if it fetches or runs anything, or is wider than the window."""
    with chromium() as browser:
        # With the page's own policy off, only the escaping stands between a value and a script.
        context = browser.new_context(bypass_csp=True)

        def open_report(path, width=1280):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 900})
            fetched = []
            page.on("request", lambda request: fetched.append(request.url))
            page.goto(Path(path).as_uri())
            assert fetched == [Path(path).as_uri()]
            assert page.locator("script, img, link, iframe").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            return page

        yield open_report
