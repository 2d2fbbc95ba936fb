"""Headless Chromium, and pages written by the real commands."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.cli.support import invoke


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in its thread, so commands must run in another."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def report(browser, tmp_path, monkeypatch):
    """Runs a command with --html and opens its page, which must ask for nothing and log nothing."""
    monkeypatch.chdir(tmp_path)
    file, requests, complaints = tmp_path / "pages/report.html", set(), []

    def open_page(*arguments, status, **options):
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(invoke, *arguments, "--html", file).result()
        assert result.exit_code == status, result.output
        page = stack.enter_context(browser.new_page(**{"viewport": {"width": 1400, "height": 900}} | options))
        page.on("request", lambda request: requests.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))  # where a blocked fetch shows
        page.goto(file.as_uri())
        return page

    with ExitStack() as stack:
        yield open_page
    assert requests <= {file.as_uri()}
    assert complaints == []
