"""Turns what a search found into small, confirmed scenario files, and into a report."""

import dataclasses
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from actant.terminal import printable
from actant.workflows.steps import STEPS
from actant_testing.engines import Engines
from actant_testing.errors import HarnessFailure, SetupError
from actant_testing.record import Violation
from actant_testing.scenarios import Played, Scenario, load_scenario, play, save_scenario
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.search.results import Failure, SearchResult
from actant_testing.search.shrinking import Shrinker
from actant_testing.search.tally import STATES, Find, causes_of, fault_data

CONFIRMING_ENGINE = "time-skipping"
DEFAULT_OUT = Path("actant-failures")

_INDENT: dict[str, Any] = {"initial_indent": "  ", "subsequent_indent": "  "}
_DID_NOT_REPEAT = (
    "It did not fail when played again. Does a tool keep state that `setup` does not reset, "
    "or share a file with the search's other processes (--jobs 1)?"
)


async def write_up(
    finds: Sequence[Find], origins: Sequence[Scenario], engine: str, engines: Engines, out: Path
) -> list[Failure]:
    failures: list[Failure] = []
    for find in finds:
        origin, cause = origins[find.source], find.causes[0]
        case = find.data | {"faults": [*find.data.get("faults", []), *map(fault_data, find.faults)]}
        small = await Shrinker(origin, cause, engine, engines).shrink(case)
        data = (small or case | {"lenient": True}) | {"name": f"{cause[0]} breaks in: {origin.name}"}
        file = _free_name(out, origin, cause[0], [failure.played.file for failure in failures])
        save_scenario(origin.varied(ScenarioSpec.model_validate(data)), file)
        saved = load_scenario(file)
        failure = Failure(await play(saved, engine, engines=engines), find.cases)
        if cause not in causes_of(failure.played):
            violation = Violation(cause[0], "it was violated once, and not again")
            failure.played = dataclasses.replace(failure.played, violations=[violation])
            failure.confirmed, failure.note = False, _DID_NOT_REPEAT
        else:
            await _confirm(failure, saved, engines)
        failures.append(failure)
    return failures


async def _confirm(failure: Failure, saved: Scenario, engines: Engines) -> None:
    try:
        judge_confirmation(failure, await play(saved, CONFIRMING_ENGINE, engines=engines))
    except SetupError as error:
        failure.confirmed, failure.note = False, str(error)


def judge_confirmation(failure: Failure, again: Played) -> None:
    failure.confirmed = not set(causes_of(failure.played)).isdisjoint(causes_of(again))
    if not failure.confirmed:
        failure.note = (
            f"There it gave: {again.violations[0].message}" if again.violations else "There it passed."
        )


def _free_name(out: Path, origin: Scenario, invariant: str, taken: Sequence[str]) -> Path:
    """A repeated search replaces its own files, but never the scenario that it was given."""
    stem = re.sub(r"[^\w-]+", "-", f"{origin.file.stem if origin.file else 'generated'}-{invariant}")[:120]
    names = (out / f"{stem}{f'-{number}' if number > 1 else ''}.yaml" for number in range(1, len(taken) + 2))
    return next(name for name in names if str(name) not in taken)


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
