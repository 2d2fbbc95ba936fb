"""An agent's scenario as the subject of a search."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Self

from pydantic import ValidationError

from actant.agents import with_subagents
from actant.errors import ActantError
from actant.messages import ToolCall
from actant.views import describe_call
from actant_testing.engines import Engines
from actant_testing.errors import SetupError
from actant_testing.faults import Fault, spots
from actant_testing.generation import changes
from actant_testing.generation.plots import plot
from actant_testing.generation.scenarios import Generator
from actant_testing.scenarios.player import Played, play
from actant_testing.scenarios.scenario import Scenario
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.scenarios.writer import save_scenario, to_data
from actant_testing.subjects.agent.reach import shape_of
from actant_testing.subjects.agent.result import is_own
from actant_testing.subjects.agent.subject import AgentSubject, faults_at
from actant_testing.subjects.protocol import Case, Data, FileSubject, Result

_AT = {spots.START: "start", spots.END: "end", spots.MODEL_AFTER: "effect", spots.BODY_AFTER: "effect"}


def subject_of(scenario: Scenario | FileSubject[Any]) -> FileSubject[Any]:
    return ScenarioSubject(scenario) if isinstance(scenario, Scenario) else scenario


def _spec_of(data: Data) -> ScenarioSpec:
    try:
        return ScenarioSpec.model_validate(data)
    except ValidationError as error:
        raise SetupError(str(error)) from error


@dataclass(frozen=True)
class ScenarioSubject(AgentSubject, FileSubject[Fault]):
    scenario: Scenario

    kept = (
        "agent",
        "setup",
        "invariants",
        "import_from",
        "patience",
        "virtual_time",
        "safe_to_repeat",
        "http",
    )

    @property
    def name(self) -> str:
        return self.scenario.name

    @property
    def seed(self) -> int:
        return self.scenario.spec.seed

    @property
    def file(self) -> Path | None:
        return self.scenario.file

    @cached_property
    def data(self) -> Data:
        return to_data(self.scenario.spec)

    @classmethod
    def from_data(cls, data: Data, file: Path | None) -> Self:
        return cls(Scenario.prepare(_spec_of(data), file))

    def varied(self, data: Data) -> Self:
        try:
            return type(self)(self.scenario.varied(_spec_of(data)))
        except ActantError as error:
            raise SetupError(str(error)) from error

    async def play(self, case: Case[Fault], engine: str, engines: Engines) -> Played:
        return await play(
            self.scenario,
            engine,
            engines=engines,
            searching=case.searching,
            faults=case.faults,
            strict=case.strict,
        )

    @cached_property
    def reads_events(self) -> bool:
        """Judged by the word in the module of any of the user's invariants."""
        try:
            sources = [
                inspect.getsource(inspect.getmodule(each) or each) for each in self.scenario.invariants
            ]
        except (OSError, TypeError):
            return True
        return any(re.search(r"\bevents\b", source) for source in sources)

    def faults_at(self, point: str) -> Sequence[Fault]:
        # With a single step, waking at the end is waking once all has settled.
        return faults_at(point, late_zombies=len(self.scenario.spec.steps) > 1)

    def fault_data(self, fault: Fault) -> Data:
        data: Data = {fault.kind: fault.step, "point": fault.point}
        return data if fault.wake == "settled" else data | {"wake": fault.wake}

    def save(self, file: Path) -> None:
        save_scenario(self.scenario, file)

    def shape_of(self, point: str) -> str:
        return shape_of(point)

    def plainer_faults(self, fault: Data) -> Iterator[Data]:
        at = _AT.get(shape_of(fault.get("point", "")).partition("/")[2])
        if at and "store_error" not in fault:
            yield {key: value for key, value in fault.items() if key != "point"} | {"at": at}

    def ordinary_forms(self, data: Data) -> Sequence[Data]:
        """Prefer a file that needs no leniency, and that passes as it stands once the bug is fixed."""
        plain = {key: value for key, value in data.items() if key != "lenient"}
        script = plain.get("model", [])
        closed = [plain | {"model": [*script, *[{"say": "Done."}] * count]} for count in (1, 2)]
        return [plain, *(closed if isinstance(script, list) else ()), data | {"lenient": True}]

    def variation(self, random: Random) -> Data:
        generator = Generator.mixed(random)
        family = with_subagents([self.scenario.agent])
        data = changes.around(generator, self.data, changes.movable(family, self.data), list(family)[1:])
        # It is not checked, but it says which errors are meant.
        return data | {"expect": self.data["expect"]} if "expect" in self.data else data

    def changed(self, data: Data, played: Result, random: Random) -> Data:
        family = with_subagents([self.scenario.agent])
        return changes.Changes(random, data, family, played.record, generated=False).make()

    def judged(self, data: Data, played: Result) -> Result:
        """A user's invariant may count on the script, as "the order is refunded once" does on there being one call."""
        own = [each for each in played.violations if is_own(each.invariant)]
        if not own or changes.scripts_of(data) == changes.scripts_of(self.data):
            return played
        calls = ", ".join(
            describe_call(ToolCall("", each.name, each.arguments)) for each in played.record.calls
        )
        for each in own:
            played.record.warn(
                each.invariant, f"{each.message}, if the model makes other calls", None, f"Its calls: {calls}"
            )
        return replace(played, violations=[each for each in played.violations if each not in own])


class GeneratedSubject(ScenarioSubject):
    """Its variations owe nothing to it."""

    @classmethod
    def blank(cls) -> Self:
        return cls.from_data({"name": "a generated scenario", "steps": ["cancel"]}, None)

    async def play(self, case: Case[Fault], engine: str, engines: Engines) -> Played:
        """Warnings are about the agent and the test, and nobody wrote these."""
        played = await super().play(replace(case, strict=False), engine, engines)
        played.record.warnings.clear()
        return played

    def variation(self, random: Random) -> Data:
        generator = Generator.mixed(random)
        return random.choices((Generator.calm_scenario, plot, Generator.scenario), (15, 40, 45))[0](generator)

    def changed(self, data: Data, played: Result, random: Random) -> Data:
        family = with_subagents([self.varied(data).scenario.agent])
        return changes.Changes(random, data, family, played.record, generated=True).make()
