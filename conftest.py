"""Settings for the whole suite."""

import os

import pytest

pytest_plugins = ["pytester"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has every server and library, so there a skipped test is a failure."""
    report = yield
    if report.skipped and os.environ.get("ACTANT_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped although ACTANT_NO_SKIPS is set: {report.longrepr}"
    return report
