"""Settings for the whole suite."""

import os
import signal

import pytest

pytest_plugins = ["pytester"]

# A suite that is started in the background, or under nohup, would hand its deafness down to the processes that
# tests start and then signal. A handler is not inherited.
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has every server and library, so there a skipped test is a failure."""
    report = yield
    if report.skipped and os.environ.get("ACTANT_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped although ACTANT_NO_SKIPS is set: {report.longrepr}"
    return report
