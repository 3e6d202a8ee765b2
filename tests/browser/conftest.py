import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.fail("these tests need Chromium on the PATH, such as Debian's package `chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML as a file. The test fails if the page errs or asks for anything else."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 720}), []
    path = tmp_path / "page.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def visit(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert problems == []
