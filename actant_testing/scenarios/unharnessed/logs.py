"""Keeps a replay's logging from the user, and for the replay to check."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

RUNS, EVENTS, RECOVERY = "actant.runs", "actant.events", "actant.recovery"
_LOGS = (RUNS, EVENTS, RECOVERY, "temporalio.activity", "temporalio.worker._activity")
_heard: ContextVar[list[logging.LogRecord]] = ContextVar("heard")


@contextlib.contextmanager
def overhearing() -> Iterator[None]:
    def keep(record: logging.LogRecord) -> bool:
        _heard.get([]).append(record)
        return False

    with contextlib.ExitStack() as stack:
        stack.callback(_heard.reset, _heard.set([]))
        for log in map(logging.getLogger, _LOGS):
            log.addFilter(keep)
            stack.callback(log.removeFilter, keep)
        yield


def warnings(name: str) -> list[logging.LogRecord] | None:
    """And errors. None if the application has turned them off."""
    if not logging.getLogger(name).isEnabledFor(logging.WARNING):
        return None
    return [each for each in _heard.get() if each.name == name and each.levelno >= logging.WARNING]
