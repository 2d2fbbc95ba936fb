"""Plays one case: a fresh server, a worker, the driver, the check and a replay."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import pytest
from temporalio.client import Client, Plugin
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Plugin as WorkerPlugin
from temporalio.worker import Replayer, Worker

from actant.durations import format_seconds
from actant_testing.engines.skipping_server import quiet_runtime, start_server
from actant_testing.errors import SetupError
from actant_testing.foreign.clock import Clock, stop
from actant_testing.foreign.crashes import Crashes
from actant_testing.foreign.driver import DriverClient, WorkflowCase
from actant_testing.foreign.failures import (
    NO_CRASH,
    Broken,
    CaseFailure,
    FailureKind,
    broken_assertion,
    causes,
)
from actant_testing.foreign.histories import Histories, is_busy, is_closed, moments
from actant_testing.foreign.names import Names
from actant_testing.foreign.runner import RunnerPlugin
from actant_testing.foreign.subject import Subject
from actant_testing.reports.timeline import Moment

_INSPECT_EVERY_SECONDS = 0.1
_ORPHAN_GRACE_SECONDS = 2.0
_THREADS = 100  # a Worker's default number of activity slots
_SHARED_WITH_REPLAYER = (
    "workflows",
    "plugins",
    "interceptors",
    "workflow_runner",
    "unsandboxed_workflow_runner",
    "workflow_failure_exception_types",
    "debug_mode",
)


@dataclass(frozen=True, slots=True)
class Outcome:
    points: list[str]
    failure: CaseFailure | None
    late: bool
    """Whether the case used up its real time."""


async def play(subject: Subject, name: str) -> Outcome:
    """A server for each case, so that no workflow id, open run or leaked clock lock reaches the next."""
    async with await start_server() as server, AsyncExitStack() as stack:
        case = _Case(subject, name, server, stack)
        failure = None
        try:
            await case.supervise()
        except Broken as broken:
            failure = CaseFailure(name, broken.kind, str(broken), await case.timeline())
        return Outcome(list(case.crashes.points), failure, case.late)


class _Case:
    def __init__(self, subject: Subject, name: str, server: WorkflowEnvironment, stack: AsyncExitStack):
        self._subject, self._name, self._stack = subject, name, stack
        self._names, self._clock = Names(), Clock(server)
        self._plain = Client(server.client.service_client, namespace=server.client.namespace)
        self._histories = Histories(self._plain, self._names, subject.task_queue)
        self.crashes = Crashes(name, self._clock, self._names, subject.max_attempts)
        self.late = False
        self._if_late = Broken("driver-never-returned", "The setup had not returned")

    async def supervise(self) -> None:
        """Ends with the case, a loop without end, the worker's death or the deadline."""
        worker = self._worker()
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
        self.late = not done
        await self._inspect()  # what it finds is the cause of anything else that went wrong
        if self.late:
            raise self._late()
        next(task for task in tasks if task in done).result()

    async def timeline(self) -> list[Moment]:
        told = [moment for history in await self._histories.read() for moment in moments(history)]
        ordered = sorted([*told, *self.crashes.moments], key=lambda moment: moment.time)
        # Fractions of a second are this machine's speed, not the workflow's doing.
        return [replace(moment, time=int(moment.time - ordered[0].time)) for moment in ordered]

    def _worker(self) -> Worker:
        subject = self._subject
        threads = ThreadPoolExecutor(_THREADS)
        self._stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        options = {"activity_executor": threads, **subject.worker_options}
        options["interceptors"] = [self.crashes, *options.get("interceptors", ())]
        try:
            client = DriverClient(
                self._plain,
                self._clock,
                self._names,
                data_converter=subject.data_converter,
                plugins=[plugin for plugin in subject.plugins if isinstance(plugin, Plugin)],
            )
            return Worker(
                client,
                task_queue=subject.task_queue,
                workflows=subject.workflows,
                activities=subject.activities,
                plugins=[
                    *(p for p in subject.plugins if not isinstance(p, Plugin)),
                    RunnerPlugin(self._names),
                ],
                # Every workflow task starts from the history, as it does on a worker that has just started.
                max_cached_workflows=0,
                **options,
            )
        except Exception as error:
            raise SetupError(f"cannot build the worker: {causes(error)}") from None

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_INSPECT_EVERY_SECONDS)
            await self._inspect()

    async def _inspect(self) -> None:
        if self.crashes.endless:
            raise self.crashes.endless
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
        await self._replay(worker)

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
            await asyncio.wait_for(self.crashes.idle.wait(), _ORPHAN_GRACE_SECONDS)

    def _require_coverage(self) -> None:
        if self._name == NO_CRASH and not self.crashes.points:
            raise Broken(
                "no-activity",
                "No activity ran, so there is nothing to crash. Does the driver start a workflow with "
                "case.client, and does that workflow call an activity?",
            )
        if self._name != NO_CRASH and self._name not in self.crashes.points:
            raise Broken(
                "crash-never-fired",
                "The run without a crash reached this point, and this run did not. Each case must take the "
                "same path: reset state in setup, and make a fake model a function of its request.",
            )

    async def _replay(self, worker: Worker) -> None:
        settings: dict[str, Any] = dict(worker.config())
        settings["plugins"] = [
            *(p for p in self._subject.plugins if isinstance(p, WorkerPlugin)),
            RunnerPlugin(Names()),
        ]
        settings["interceptors"] = self._subject.worker_options.get("interceptors", ())
        replayer = Replayer(
            data_converter=worker.client.data_converter,
            namespace=worker.client.namespace,
            runtime=quiet_runtime(),
            **{name: settings[name] for name in _SHARED_WITH_REPLAYER},
        )
        for history in await self._histories.read():
            # The replayer hangs on a history without a completed task.
            if any(event.HasField("workflow_task_completed_event_attributes") for event in history.events):
                replayed = await replayer.replay_workflow(history, raise_on_replay_failure=False)
                if error := replayed.replay_failure:
                    raise Broken(
                        "does-not-replay", f"A new worker cannot replay the history:\n{causes(error)}"
                    )

    def _late(self) -> Broken:
        lines = [f"{self._if_late} after {format_seconds(self._subject.timeout)} of real time."]
        lines += sorted(f"{attempt.name} was still running." for attempt in self.crashes.in_flight)
        lines += [f"{name} last raised {error}" for name, error in self.crashes.last_errors.items()]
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
