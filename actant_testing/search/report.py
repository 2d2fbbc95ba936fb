"""What a search found and reached, in words."""

import textwrap
from collections import Counter
from typing import Any

from actant.terminal import printable
from actant.workflows.steps import STEPS
from actant_testing.errors import HarnessFailure
from actant_testing.search.findings import CONFIRMING_ENGINE
from actant_testing.search.reach import STATES
from actant_testing.search.results import Failure, SearchResult

_INDENT: dict[str, Any] = {"initial_indent": "  ", "subsequent_indent": "  "}


def format_finding(failure: Failure) -> str:
    return f"{format_heading(failure)}\n\n{failure.played.report()}"


def format_heading(failure: Failure) -> str:
    shown = f"{failure.cases:,} case{'s' if failure.cases != 1 else ''} failed this way."
    if failure.played.file:
        shown += f" The smallest is {printable(failure.played.file)}."
    verdict = {
        True: f"Confirmed on {CONFIRMING_ENGINE}.",
        False: f"NOT confirmed on {CONFIRMING_ENGINE}.",
        None: "",
    }
    return " ".join(filter(None, (shown, verdict[failure.confirmed], printable(failure.note))))


def format_summary(result: SearchResult) -> str:
    count = len(result.failures)
    outcome = (
        f"{count} failure{'s' if count != 1 else ''}"
        if count
        else "all held"
        if result.cases
        else "nothing ran"
    )
    skipped = "".join(f"\n{number:,} skipped: {printable(why)}" for why, number in result.skipped.items())
    return f"{result.cases:,} cases in {result.seconds:.1f} s: {outcome}{skipped}"


def states_reached(reached: Counter[str]) -> dict[str, int]:
    return {name: count for name, count in sorted(reached.items()) if " at " not in name}


def points_struck(reached: Counter[str], step: str) -> list[list[str]]:
    """Each kind of fault and spot at which it struck this step."""
    return [name.split(f" at {step}/", 1) for name in reached if f" at {step}/" in name]


def format_reach(reached: Counter[str]) -> str:
    states = states_reached(reached)
    lines = ["States reached, and in how many cases:"]
    lines += textwrap.wrap(", ".join(f"{name} {count:,}" for name, count in states.items()), 100, **_INDENT)
    if missed := [name for name in STATES if name not in states]:
        lines += ["States not reached:", *textwrap.wrap(", ".join(missed), 100, **_INDENT)]
    lines.append("Fault points struck, by step:")
    for step in STEPS:
        struck = points_struck(reached, step)
        kinds = ", ".join(sorted({kind for kind, _ in struck})) or "none"
        lines.append(f"  {step:<26}{len({spot for _, spot in struck}):>3} points: {kinds}")
    return "\n".join(lines)


def raise_for(result: SearchResult) -> None:
    __tracebackhide__ = True
    if not result.ok:
        report = "\n\n".join([format_summary(result), *map(format_finding, result.failures)])
        raise HarnessFailure(
            report, [each for failure in result.failures for each in failure.played.violations]
        )
