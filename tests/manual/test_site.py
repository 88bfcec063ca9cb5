"""The manual as `make docs` builds it."""

import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import pytest
from support.browser import chromium
from support.manual.pages import MANUAL
from support.programs import free_port, serving

pytestmark = pytest.mark.slow


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.anchors = set()
        self.addresses = []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            if name == "id":
                self.anchors.add(value)
            elif name in ("href", "src"):
                self.addresses.append(urlsplit(value))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    subprocess.run([sys.executable, MANUAL / "tools/build_site.py", folder], check=True)
    return folder / "site"


def test_no_link_is_broken(site):
    pages = {file: Page(file) for file in site.rglob("*.html") if file.name != "404.html"}
    assert len(pages) > len(list(MANUAL.rglob("*.md")))
    broken = []
    for file, page in pages.items():
        for address in page.addresses:
            if address.scheme:
                continue
            target = (file.parent / unquote(address.path)).resolve() if address.path else file
            if not target.exists() or (address.fragment and address.fragment not in pages[target].anchors):
                broken.append(f"{file.relative_to(site)}: {address.geturl()}")
    assert broken == []


def test_search_finds_a_guide_and_asks_no_other_host(site, tmp_path):
    port = free_port()
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", site, str(port)]
    with serving(server, port, tmp_path / "log"), chromium() as browser:
        page = browser.new_page()
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto(f"http://127.0.0.1:{port}/")
        page.locator("button.md-search__button").click()
        page.keyboard.type("several files")
        page.locator("ol a[href*='guides/sql.html']").first.click()
        page.wait_for_url("**/guides/sql.html*")
        assert "Combine several files with SQL" in page.locator("h1").inner_text()
    assert hosts - {None} == {"127.0.0.1"}
