"""Exploration: generate scenarios with Hypothesis, play each, then strike the points that it reached."""

import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from unittest import mock

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import HypothesisProvider

from actant.agents import with_subagents
from actant_testing import strategies
from actant_testing.engines import Engines
from actant_testing.errors import SetupError
from actant_testing.faults import Fault, spots
from actant_testing.scenarios import Scenario, play
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.search import findings, report
from actant_testing.search.pool import Source, process_count, run_batches
from actant_testing.search.reach import reached_by
from actant_testing.search.results import SearchResult
from actant_testing.search.sweeping import Progress, Target, faults_at, load_targets
from actant_testing.search.tally import Data, Tally

T = TypeVar("T")

_BATCH = 500  # Hypothesis remembers every example of a run, so short runs keep memory flat
_STRIKES = 3
_NOTHING: Data = {"name": "a generated scenario", "steps": ["cancel"]}


def generate(strategy: st.SearchStrategy[T], count: int, seed: int | str) -> list[T]:
    """Up to `count` examples, the same for the same seed."""
    found: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: T) -> None:
        found.append(example)

    # Hypothesis mixes in literals from whichever modules are loaded, and those differ between processes.
    with mock.patch.object(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, create=True):
        collect()
    return found


@dataclass(frozen=True)
class _Batch:
    source: Source
    from_nothing: bool
    cases: int
    seed: str
    engine: str

    async def __call__(self, engines: Engines) -> Tally:
        tally, origin, rounds = Tally(), self.source.load(), 0
        chooser = random.Random(self.seed)
        while (left := self.cases - tally.cases - tally.skipped.total()) > 0:
            rounds += 1
            # A scenario is played once as drawn, and once more for each fault that is then added to it.
            for data in generate(self._strategy(origin), left // (_STRIKES + 1) + 2, f"{self.seed}/{rounds}"):
                await self._play(
                    origin.varied(ScenarioSpec.model_validate(data)), data, chooser, tally, engines
                )
        return tally

    def _strategy(self, origin: Scenario) -> st.SearchStrategy[Data]:
        if self.from_nothing:
            return strategies.scenarios()
        held = {name for name, tool in origin.spec.tools.items() if tool.hold}
        tools = {
            tool.name: {
                "approval": tool.approval or tool.admission,
                "asks": tool.asks,
                "hold": tool.name in held,
            }
            for agent in with_subagents([origin.agent]).values()
            for tool in agent.tools
        }
        return strategies.scenarios_around(self.source.data, tools)

    async def _play(
        self, scenario: Scenario, data: Data, chooser: random.Random, tally: Tally, engines: Engines
    ) -> None:
        faults: tuple[Fault, ...] = ()
        for _ in range(_STRIKES + 1):
            if tally.cases + tally.skipped.total() >= self.cases:
                return
            played = await play(scenario, self.engine, engines=engines, searching=True, faults=faults)
            tally.count(played, self.source.index, data, faults)
            tally.reached.update(set(reached_by(played.record)))
            if not played.ok or not played.record.points:
                return
            faults = (*faults, _next_fault(played.record.points, faults, chooser))


def _next_fault(points: Sequence[str], faults: Sequence[Fault], chooser: random.Random) -> Fault:
    """Favours the recovery from the last fault, where the runtime's bugs are, and bodies, where users' are."""
    if faults and faults[-1].point in points and chooser.random() < 0.5:
        points = points[points.index(faults[-1].point) :][:30]
    elif chooser.random() < 0.25:
        points = [point for point in points if spots.is_in_body(point)] or points
    return chooser.choice(faults_at(chooser.choice(points)))


def _batches(
    origins: Sequence[Scenario], from_nothing: bool, cases: int, seed: int, engine: str
) -> Iterator[_Batch]:
    size = min(_BATCH if engine == "sim" else 50, -(-cases // len(origins)))
    for number, start in enumerate(range(0, cases, size)):
        source = Source.of(number % len(origins), origins[number % len(origins)])
        yield _Batch(source, from_nothing, min(size, cases - start), f"{seed}/{number}", engine)


async def explore(
    *targets: Target,
    cases: int = 1000,
    seed: int = 0,
    engine: str = "sim",
    jobs: int | None = None,
    out: str | os.PathLike[str] = findings.DEFAULT_OUT,
    check: bool = True,
    progress: Progress = lambda what, done, total: None,
) -> SearchResult:
    """Generate cases, from nothing or around the given scenarios. A failure raises, unless `check` is off."""
    __tracebackhide__ = True
    if min(cases, jobs or 1) < 1:
        raise SetupError("cases and jobs must be at least 1")
    began, tally = time.perf_counter(), Tally()
    origins = load_targets(targets) or [Scenario.from_data(_NOTHING)]
    batches = _batches(origins, not targets, cases, seed, engine)
    processes = process_count(jobs, cases * (0.005 if engine == "sim" else 0.2))
    async with Engines() as engines:
        async for part in run_batches(batches, engines, processes):
            tally.merge(part)
            progress("exploring", tally.cases, cases)
        failures = await findings.write_up(tally.finds, origins, engine, engines, Path(out))
    result = SearchResult(
        tally.cases, time.perf_counter() - began, failures, [], tally.reached, tally.skipped
    )
    if check:
        report.raise_for(result)
    return result
