"""The named ways in which a case fails, and the report of a failed sweep."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from actant.errors import describe
from actant.terminal import printable, printable_lines
from actant_testing.errors import HarnessFailure
from actant_testing.reports.timeline import Moment, format_timeline

NO_CRASH = "no crash"
_LONGEST_MESSAGE = 2000
_MOST_LISTED = 10

FailureKind = Literal[
    "check-failed",
    "driver-raised",
    "driver-never-returned",
    "never-settled",
    "endless-activity-retry",
    "endless-workflow-task-retry",
    "no-worker",
    "no-activity",
    "crash-never-fired",
    "does-not-replay",
    "not-repeatable",
]


class Broken(Exception):
    """Ends a case."""

    def __init__(self, kind: FailureKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True, slots=True)
class CaseFailure:
    case: str
    """Such as `after refund#1`, or `no crash`. It is what `only=` takes."""
    kind: FailureKind
    message: str
    timeline: Sequence[Moment]


class SweepFailure(HarnessFailure):
    """The text reports the first failure in full; `failures` holds them all."""

    def __init__(self, failures: Sequence[CaseFailure], played: int = 0) -> None:
        self.failures = tuple(failures)
        super().__init__(_report(self.failures, played))


def _report(failures: Sequence[CaseFailure], played: int) -> str:
    first, *others = failures
    if first.case == NO_CRASH:
        headline = f"{first.kind} with no crash at all"
    else:
        headline = f"{first.kind} when the worker crashes {printable(first.case)}"
        headline += f" ({len(failures)} of {played} crashes failed)"
    listed = [f"Also {other.kind}: {printable(other.case)}" for other in others[:_MOST_LISTED]]
    if len(others) > _MOST_LISTED:
        listed.append(f"and {len(others) - _MOST_LISTED} more")
    repeat = f"To repeat this case alone, pass only={first.case!r} to sweep_workflow."
    parts = (
        headline,
        printable_lines(first.message[:_LONGEST_MESSAGE]),
        format_timeline(first.timeline),
        "\n".join(listed),
        "" if first.kind == "not-repeatable" else repeat,
    )
    return "\n\n".join(part for part in parts if part)


def causes(error: BaseException) -> str:
    """An error and what led to it, without a traceback. Temporal puts the news in the innermost one."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return "\n  caused by ".join(map(describe, chain))


def broken_assertion(error: BaseException) -> Broken:
    """The user's own words and line. Frames that pytest hides, such as `pytest.fail`'s, are passed over."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_locals.get("__tracebackhide__")
    ]
    place = traceback.StackSummary.extract(frames)[-1]
    where = f"{Path(place.filename).name}:{place.lineno}"
    return Broken("check-failed", f"{where}: {place.line}\n{error}".strip())
