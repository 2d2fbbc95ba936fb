"""Turns what a search found into small, confirmed scenario files."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from actant_testing.engines import Engines
from actant_testing.errors import SetupError
from actant_testing.record import Violation
from actant_testing.scenarios import Played, Scenario, load_scenario, play, save_scenario
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.search.results import Failure
from actant_testing.search.shrinking import Shrinker
from actant_testing.search.tally import Find, causes_of, fault_data

CONFIRMING_ENGINE = "time-skipping"
DEFAULT_OUT = Path("actant-failures")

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
