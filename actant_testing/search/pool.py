"""Spreads batches of cases over the machine's cores."""

import asyncio
import gc
import multiprocessing
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from actant_testing.engines import Engines
from actant_testing.errors import SetupError
from actant_testing.processes import become_worker, cores, starting_workers, terminate_tree
from actant_testing.scenarios import Scenario
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.scenarios.writer import to_data
from actant_testing.search.tally import Data, Tally

Batch = Callable[[Engines], Awaitable[Tally]]
"""Must pickle, to be run in another process."""

_WORTH_A_POOL_SECONDS = 3.0
_YOUNG_OBJECTS = 10_000


@dataclass(frozen=True)
class Source:
    """A scenario in a form that pickles. Each process imports the user's modules for itself."""

    index: int
    data: Data
    file: Path | None

    @classmethod
    def of(cls, index: int, scenario: Scenario) -> Self:
        return cls(index, to_data(scenario.spec), scenario.file)

    def load(self) -> Scenario:
        return Scenario.prepare(ScenarioSpec.model_validate(self.data), self.file)


def process_count(jobs: int | None, expected_seconds: float) -> int:
    """All cores, unless the work is over before other processes could start."""
    if jobs is not None:
        return jobs
    return cores() if expected_seconds > _WORTH_A_POOL_SECONDS else 1


async def run_batches(batches: Iterable[Batch], engines: Engines, processes: int) -> AsyncIterator[Tally]:
    """Tallies in the order of the batches, so that the result does not depend on the number of processes."""
    if processes == 1:
        for batch in batches:
            yield await _run(batch, engines)
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=become_worker)
    running: deque[asyncio.Future[Tally]] = deque()
    try:
        for batch in batches:
            with starting_workers():
                running.append(asyncio.wrap_future(pool.submit(_run_here, batch)))
            if len(running) > 2 * processes:
                yield await running.popleft()
        while running:
            yield await running.popleft()
    except BrokenProcessPool as error:
        raise SetupError("a search process died; if a tool exits or crashes Python, try --jobs 1") from error
    except BaseException:  # nobody wants the batches under way, and they may take minutes
        for process in set(multiprocessing.active_children()) - others:
            if process.pid:
                terminate_tree(process.pid)
        raise
    finally:
        pool.shutdown()
        for future in running:
            future.cancel()


async def _run(batch: Batch, engines: Engines) -> Tally:
    """A case's objects die together. Collected at the default pace, they would be scanned again and again first."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS, *thresholds[1:])
    try:
        return await batch(engines)
    finally:
        gc.set_threshold(*thresholds)


def _run_here(batch: Batch) -> Tally:
    async def run() -> Tally:
        async with Engines() as engines:
            return await _run(batch, engines)

    return asyncio.run(run())
