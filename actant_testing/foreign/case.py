"""Plays one case: a fresh server, a worker, the driver, the check and a replay."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import pytest
from temporalio.client import Client, WorkflowHistory
from temporalio.service import RPCError
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from actant.durations import format_seconds
from actant_testing.engines.skipping_server import start_server
from actant_testing.errors import SetupError
from actant_testing.foreign.clock import Clock, stop
from actant_testing.foreign.crashes import Crashes
from actant_testing.foreign.driver import WorkflowCase
from actant_testing.foreign.failures import (
    NO_CRASH,
    Broken,
    CaseFailure,
    FailureKind,
    broken_assertion,
    causes,
)
from actant_testing.foreign.histories import Histories, is_busy, is_closed, moments, stops_the_clock
from actant_testing.foreign.names import Names
from actant_testing.foreign.subject import Subject
from actant_testing.foreign.workers import build_worker, replay
from actant_testing.reports.timeline import Moment

_INSPECT_EVERY_SECONDS = 0.1
_ORPHAN_GRACE_SECONDS = 2.0
_THREADS = 100  # a Worker's default number of activity slots


@dataclass(frozen=True, slots=True)
class Outcome:
    points: list[str]
    histories: list[WorkflowHistory]
    failure: CaseFailure | None
    late: bool
    """Whether the case used up its real time."""


async def play(subject: Subject, name: str) -> Outcome:
    """A server for each case, so that no workflow id, open run or leaked clock lock reaches the next."""
    async with await start_server() as server, AsyncExitStack() as stack:
        try:
            return await _Case(subject, name, server, stack).outcome()
        except RPCError as error:
            raise SetupError(f"the time-skipping server failed in the case '{name}': {error}") from None


class _Case:
    def __init__(self, subject: Subject, name: str, server: WorkflowEnvironment, stack: AsyncExitStack):
        self._subject, self._name, self._stack = subject, name, stack
        self._names, self._clock = Names(), Clock(server)
        self._plain = Client(server.client.service_client, namespace=server.client.namespace)
        self._histories = Histories(self._plain, self._names, subject.task_queue)
        self._crashes = Crashes(name, self._clock, self._names, subject.max_attempts)
        self._is_late = False
        self._if_late = Broken("driver-never-returned", "The setup had not returned")

    async def outcome(self) -> Outcome:
        failure = None
        try:
            await self._supervise()
        except Broken as broken:
            failure = CaseFailure(self._name, broken.kind, str(broken), await self._timeline())
        return Outcome(list(self._crashes.points), await self._histories.read(), failure, self._is_late)

    async def _supervise(self) -> None:
        """Ends with the case, a loop without end, the worker's death or the deadline."""
        threads = ThreadPoolExecutor(_THREADS)
        self._stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        worker = build_worker(self._subject, self._plain, self._clock, self._names, self._crashes, threads)
        serving = asyncio.create_task(worker.run())
        tasks = [asyncio.create_task(self._watch()), asyncio.create_task(self._play(worker))]
        self._stack.push_async_callback(stop, serving)
        self._stack.push_async_callback(self._clock.close)
        self._stack.push_async_callback(stop, *tasks)
        done, _ = await asyncio.wait(
            [*tasks, serving], timeout=self._subject.timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if serving in done:
            raise SetupError(f"the worker stopped: {causes(serving.exception() or RuntimeError())}")
        self._is_late = not done
        await self._inspect()  # what it finds is the cause of anything else that went wrong
        if self._is_late:
            raise await self._late()
        next(task for task in tasks if task in done).result()

    async def _timeline(self) -> list[Moment]:
        told = [moment for history in await self._histories.read() for moment in moments(history)]
        ordered = sorted([*told, *self._crashes.moments], key=lambda moment: moment.time)
        # Fractions of a second are this machine's speed, not the workflow's doing.
        return [replace(moment, time=int(moment.time - ordered[0].time)) for moment in ordered]

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_INSPECT_EVERY_SECONDS)
            await self._inspect()

    async def _inspect(self) -> None:
        if self._crashes.endless:
            raise self._crashes.endless
        await self._histories.inspect(self._subject.max_attempts)
        if self._clock.gave_up:
            raise self._clock.gave_up

    async def _play(self, worker: Worker) -> None:
        subject = self._subject
        await _set_up(subject)
        self._if_late = Broken("driver-never-returned", "The driver had not returned")
        result = await _call(
            "driver", subject.drive, WorkflowCase(worker.client, subject.task_queue, self._clock)
        )
        self._if_late = Broken("never-settled", "The driver returned, but its workflows were still at work")
        await self._settle()
        self._require_coverage()
        self._if_late = Broken("check-failed", "The check had not returned")
        verdict = await _call("check", subject.check, result)
        if verdict is not None and not verdict:
            raise Broken("check-failed", f"The check returned {verdict!r}.")
        self._if_late = Broken("does-not-replay", "The replay had not finished")
        await replay(subject, worker.client, await self._histories.read())

    async def _settle(self) -> None:
        """A driver may return before the recovery, and a check made then would see no harm."""
        previous: list[int] = []

        async def at_rest() -> bool:
            histories = await self._histories.read()
            sizes, previous[:] = previous[:], [len(history.events) for history in histories]
            # News from one run takes a moment to reach another, so open runs must stay as they are.
            return all(map(is_closed, histories)) or (sizes == previous and not any(map(is_busy, histories)))

        await self._clock.run_until(at_rest, "its workflows to come to rest")
        with suppress(TimeoutError):  # the activity of a closed workflow may never end
            await asyncio.wait_for(self._crashes.idle.wait(), _ORPHAN_GRACE_SECONDS)

    def _require_coverage(self) -> None:
        if self._name == NO_CRASH and not self._crashes.points:
            raise Broken(
                "no-activity",
                "No activity ran, so there is nothing to crash. Does the driver start a workflow with "
                "case.client, and does that workflow call an activity?",
            )
        if self._name != NO_CRASH and self._name not in self._crashes.points:
            raise Broken(
                "crash-never-fired",
                "The run without a crash reached this point, and this run did not. Each case must take the "
                "same path: reset state in setup, and make a fake model a function of its request.",
            )

    async def _late(self) -> Broken:
        for broken in self._crashes.retrying.values():  # a backoff in real time, such as a local activity's
            return broken
        lines = [f"{self._if_late} after {format_seconds(self._subject.timeout)} of real time."]
        lines += sorted(f"{attempt.name} was still running." for attempt in self._crashes.in_flight)
        lines += [f"{name} last raised {error}" for name, error in self._crashes.last_errors.items()]
        lines += [
            f"{history.workflow_id!r} closed with an activity outstanding, which stops this server's clock."
            for history in await self._histories.read()
            if stops_the_clock(history)
        ]
        lines.append(
            "Virtual time passes only during case.wait(), a wait for a result, or recovery from the crash, "
            "and never while an activity is outstanding. For a slow machine, raise timeout."
        )
        return Broken(self._if_late.kind, "\n".join(lines))


async def _set_up(subject: Subject) -> None:
    try:
        if subject.setup and inspect.isawaitable(pending := subject.setup()):
            await pending
    except Exception as error:
        raise SetupError(f"setup raised {causes(error)}") from None


async def _call(role: str, function: Callable[[Any], object], argument: object) -> object:
    try:
        result = function(argument)
        return await result if inspect.isawaitable(result) else result
    except Broken:
        raise
    except (AssertionError, pytest.fail.Exception) as error:
        raise broken_assertion(error) from None
    except Exception as error:
        kind: FailureKind = "driver-raised" if role == "driver" else "check-failed"
        raise Broken(kind, f"The {role} raised {causes(error)}") from None
