"""Spreads batches of cases over the machine's cores."""

import asyncio
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from actant_testing.engines import Engines
from actant_testing.errors import SetupError
from actant_testing.scenarios import Scenario
from actant_testing.scenarios.loader import to_data
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.search.tally import Data, Tally

Batch = Callable[[Engines], Awaitable[Tally]]
"""Must pickle, to be run in another process."""

_WORTH_A_POOL_SECONDS = 3.0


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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if expected_seconds > _WORTH_A_POOL_SECONDS else 1


async def run_batches(batches: Iterable[Batch], engines: Engines, processes: int) -> AsyncIterator[Tally]:
    """Tallies in the order of the batches, so that the result does not depend on the number of processes."""
    if processes == 1:
        for batch in batches:
            yield await batch(engines)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(processes, context, initializer=_prepare_process)
    running: deque[asyncio.Future[Tally]] = deque()
    try:
        for batch in batches:
            running.append(asyncio.wrap_future(pool.submit(_run_here, batch)))
            if len(running) > 2 * processes:
                yield await running.popleft()
        while running:
            yield await running.popleft()
    except BrokenProcessPool as error:
        raise SetupError("a search process died; if a tool exits or crashes Python, try --jobs 1") from error
    finally:
        for future in running:
            future.cancel()
        pool.shutdown(cancel_futures=True)


def _prepare_process() -> None:
    sys.stdout = sys.stderr  # the parent's standard output may be a JSON document
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run_here(batch: Batch) -> Tally:
    async def run() -> Tally:
        async with Engines() as engines:
            return await batch(engines)

    # Ctrl-C should end a batch, and close its servers, but not spray tracebacks from idle processes.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return asyncio.run(run())
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
