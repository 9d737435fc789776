"""Opens pages from disk in one Chromium, which all tests in this folder share."""

import contextlib
import functools
import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as started:
        yield started.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="package")
def tabs(browser):
    """One tab for each set of options. Starting a tab costs more than most of these tests do."""
    return functools.cache(lambda **options: browser.new_context(offline=True, **options).new_page())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def visit(tabs, path):
    """Opens the page at `path`. A script error, a policy violation or a request for another file fails the test."""
    faults, listening = [], contextlib.ExitStack()
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url),
    }

    def opened(fragment="", viewport=None, color_scheme="light", **options):
        page = tabs(**options)
        for event, listener in listeners.items():
            page.on(event, listener)
            listening.callback(page.remove_listener, event, listener)
        page.set_viewport_size(viewport or {"width": 1280, "height": 720})
        page.emulate_media(color_scheme=color_scheme)
        page.goto(path.as_uri() + fragment)
        return page

    with listening:
        yield opened
    assert faults == []
