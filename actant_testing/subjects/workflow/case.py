"""Plays one case: a Temporal of its own, the workers, the driver, the checks and a replay."""

import asyncio
import inspect
import logging
import re
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import pytest
from temporalio.service import RPCError
from temporalio.workflow import UnfinishedSignalHandlersWarning, UnfinishedUpdateHandlersWarning

from actant.durations import format_seconds
from actant_testing.bodies.checks import warnings_of
from actant_testing.engines import ENGINES
from actant_testing.errors import EngineCannot, SetupError
from actant_testing.guard import LOOP_BLOCKED, Stopped
from actant_testing.simulator import Choices
from actant_testing.simulator.sdk import shared_type_adapters
from actant_testing.subjects.protocol import Case
from actant_testing.subjects.workflow import agents
from actant_testing.subjects.workflow.attempts import Attempts, Script
from actant_testing.subjects.workflow.driver import Messages, WorkflowCase
from actant_testing.subjects.workflow.engine import WorkflowEngine, raise_if_cancelled, stop
from actant_testing.subjects.workflow.failures import Broken, broken_assertion, causes
from actant_testing.subjects.workflow.faults import FaultPlan, WorkflowFault
from actant_testing.subjects.workflow.moves import Move
from actant_testing.subjects.workflow.names import Names
from actant_testing.subjects.workflow.options import Options
from actant_testing.subjects.workflow.real import ServerEngine
from actant_testing.subjects.workflow.record import WorkflowRecord, WorkflowResult
from actant_testing.subjects.workflow.sim import SimEngine
from actant_testing.subjects.workflow.skipping import SkippingEngine
from actant_testing.subjects.workflow.workers import Checked, Workers
from actant_testing.verdicts import Violation, check_invariant

_ORPHAN_GRACE_SECONDS = 2.0
_FOLLOWING_SECONDS = 30.0
"""More time for a case that follows another, since its workflow tasks are held back in real time."""
_IGNORED_CANCELLATION = "The workflow was cancelled, and did not end."
_UNFINISHED: dict[type[Warning], str] = {
    UnfinishedSignalHandlersWarning: "signal",
    UnfinishedUpdateHandlersWarning: "update",
}
_ASSERTIONS = (AssertionError, pytest.fail.Exception)


async def play(
    options: Options,
    case: Case[WorkflowFault],
    engine: str,
    checked: Checked,
    *,
    name: str,
    file: str = "",
    seed: int = 0,
    choices: Sequence[int] | None = None,
    faults: Sequence[WorkflowFault] = (),
) -> WorkflowResult:
    """`faults` are the subject's own. With `choices`, the seed does not count."""
    began, follows = time.perf_counter(), case.follows.record.moves if case.follows else ()
    if follows:
        options = replace(options, timeout=options.timeout + _FOLLOWING_SECONDS)
    async with AsyncExitStack() as stack:
        unfinished = stack.enter_context(_quiet_sdk())
        stack.enter_context(shared_type_adapters())
        order = Choices(seed) if choices is None else Choices(prefix=choices)
        temporal = _engine(engine, options, order, follows)
        stack.push_async_callback(temporal.close)
        await temporal.open(options.timeout)
        playing = _Play(
            options, temporal, FaultPlan([*faults, *case.faults]), WorkflowRecord(engine), checked, unfinished
        )
        try:
            await playing.supervise(stack)
        except RPCError as error:
            raise SetupError(f"the {engine} server failed: {error}") from None
    record, violations, unfired = playing.record, playing.violations, playing.plan.unfired
    if not case.searching and not playing.skipped and all(each.invariant == "expect" for each in violations):
        violations[:0] = [
            Violation("fault-never-fired", f"no {each.kind} struck: {each}") for each in unfired
        ]
    if playing.skipped and not case.searching:
        record.warnings.append(Violation("skipped", playing.skipped))
    record.warnings = list(dict.fromkeys(record.warnings))
    violations += record.warnings if case.strict else ()
    seconds = time.perf_counter() - began
    return WorkflowResult(name, file, record, violations, seconds, playing.skipped, unfired, playing.is_late)


def _engine(name: str, options: Options, choices: Choices, follows: Sequence[Move]) -> WorkflowEngine:
    if name not in ENGINES:
        raise SetupError(f"there is no engine '{name}'; the engines are {', '.join(ENGINES)}")
    if name == "sim":
        return SimEngine(Names(), options.max_attempts, choices, virtual_time=options.virtual_time)
    if name == "server":
        return ServerEngine(Names(), options.max_attempts)
    return SkippingEngine(Names(), options.max_attempts, follows)


class _Play:
    def __init__(
        self,
        options: Options,
        engine: WorkflowEngine,
        plan: FaultPlan,
        record: WorkflowRecord,
        checked: Checked,
        unfinished: Collection[str],
    ) -> None:
        self._unfinished = unfinished
        self.plan, self.record = plan, record
        self.violations: list[Violation] = []
        self.skipped: str | None = None
        self.is_late = False
        self._options, self._engine, self._checked = options, engine, checked
        self._fixtures = AsyncExitStack()
        self._attempts = Attempts(options, engine, plan, record)
        self._attempts.cancel_workflow = self._cancel
        self._messages = Messages(engine, plan, self._attempts)
        self._workers = Workers(options, engine, self._attempts, checked, self._on_timer)
        self._if_late = Broken("driver-never-returned", "The setup had not returned")

    async def supervise(self, stack: AsyncExitStack) -> None:
        """Ends with the case, with what Temporal would repeat without end, or at the deadline."""
        engine = self._engine
        await stack.enter_async_context(self._fixtures)
        stack.callback(self._attempts.guard.close)  # evicting a workflow runs its code once more
        stack.push_async_callback(self._workers.close)
        stack.push_async_callback(self._attempts.close)
        stack.push_async_callback(engine.halt)
        self._client = self._workers.start(self._messages)
        playing = asyncio.create_task(self._play())
        stack.push_async_callback(stop, playing)
        ends: list[asyncio.Future[Any]] = [playing, engine.broken]
        await asyncio.wait(ends, timeout=self._options.timeout, return_when=asyncio.FIRST_COMPLETED)
        finished = playing.done()
        await self.complete_record()  # what the engine finds in the histories is the cause of anything else
        self.is_late = not finished and not engine.broken.done()
        if engine.broken.done():
            error: BaseException | None = engine.broken.result()
        else:
            error = playing.exception() if finished else await self._late()
        if isinstance(error, EngineCannot):
            self.skipped, self.violations = str(error), []
        elif isinstance(error, Broken):
            self.violations.insert(0, error.violation())
            if error.kind == "driver-never-returned" and self.plan.has_struck("cancel"):
                self.violations[0] = replace(
                    self.violations[0], detail=f"{_IGNORED_CANCELLATION}\n{self.violations[0].detail}".strip()
                )
            self.is_late |= error.kind == LOOP_BLOCKED
        elif error:
            raise error
        self.violations += () if self.skipped else dict.fromkeys(self._attempts.assertions)
        if self.violations and (unserved := self._engine.unserved()):
            self.violations.insert(0, unserved.violation())

    async def _play(self) -> None:
        options = self._options
        await self._fixtures.enter_async_context(options.set_up())
        self._if_late = Broken("driver-never-returned", "The driver had not returned")
        returned = await self._drive()
        if returned or self.plan.has_struck("cancel"):
            self._if_late = Broken(
                "never-settled", "The driver returned, but its workflows were still at work"
            )
            await self.finish()
        await self.complete_record()
        if unserved := self._engine.unserved():
            raise unserved
        self._check_agents()
        self._check_writes()
        self._check_handlers()
        self._if_late = Broken("timed-out", "The check had not returned")
        if returned and options.check:
            await self._check(options.check)
        found = (check_invariant(each, self.record, self.record.warnings) for each in options.invariants)
        self.violations += filter(None, found)
        if not self.violations:
            self._if_late = Broken("timed-out", "The replay of the histories had not finished")
            await self._workers.replay(
                self.record.histories, tuple(fault.kind for fault, _ in self.plan.struck)
            )

    async def _drive(self) -> bool:
        """Whether the driver returned."""
        case = WorkflowCase(self._client, self._options.task_queue, self._engine, self)
        try:
            with self._attempts.guard.running("the driver"):
                self.record.result = await self._engine.pace(_result_of(self._options.drive, case))
        except SetupError:
            raise
        except Stopped:
            pass  # the guard reports it
        except Broken as broken:
            self._broke(broken)
        except _ASSERTIONS as error:
            if not self.plan.has_struck("cancel"):
                self._broke(broken_assertion(error))
        except Exception as error:
            raise_if_cancelled()
            if not self.plan.has_struck("cancel"):
                self._broke(Broken("driver-raised", f"The driver raised {causes(error)}"))
        else:
            return True
        return False

    async def finish(self) -> None:
        """A driver may return before the recovery, and a check made then would see no harm."""
        engine, attempts = self._engine, self._attempts
        await engine.settle()
        while attempts.wake_zombies() | await self._messages.send_late_duplicates() or attempts.unfinished(
            lost=True
        ):
            await engine.run_while(attempts.unfinished(lost=True))
            await engine.settle()
        with suppress(TimeoutError):  # the activity of a closed workflow may never end
            async with asyncio.timeout(_ORPHAN_GRACE_SECONDS):
                await engine.run_while(attempts.unfinished(lost=False))
        await attempts.bodies.drain()

    async def _check(self, check: Callable[[Any], object]) -> None:
        try:
            verdict = await _result_of(check, self.record.result)
        except _ASSERTIONS as error:
            self._broke(broken_assertion(error))
        except Exception as error:
            self._broke(Broken("check-failed", f"The check raised {causes(error)}"))
        else:
            if verdict is not None and not verdict:
                self._broke(Broken("check-failed", f"The check returned {verdict!r}."))

    def _broke(self, broken: Broken) -> None:
        self.violations.append(broken.violation())

    def _check_agents(self) -> None:
        record = self.record
        asked = list(dict.fromkeys(self._engine.names.commands.values()))
        for violation, in_doubt in agents.check_requests(asked):
            (record.warnings if in_doubt else self.violations).append(violation)
        record.warnings += agents.repeated_tools(asked, record.runs, self._options.idempotent)

    def _check_writes(self) -> None:
        self.violations += [Violation(*problem) for problem in self._attempts.bodies.problems]
        self.record.warnings += dict.fromkeys(self._attempts.bodies.unawaited)
        conduct = self.record.conduct()
        if not self.plan.struck:
            self._checked.clean = conduct
        self.record.warnings += warnings_of(conduct, self._checked.clean)

    def _check_handlers(self) -> None:
        """A workflow that fails or is cancelled is expected to leave work undone."""
        if {"failed", "cancelled"}.isdisjoint(self.record.workflows.values()):
            advice = "Wait for workflow.all_handlers_finished, or set the handler's unfinished_policy"
            self.record.warnings += (
                Violation("unfinished-handler", f"a workflow ended while {each} was at work. {advice}")
                for each in self._unfinished
            )

    async def complete_record(self) -> WorkflowRecord:
        record, engine = self.record, self._engine
        record.histories = await engine.histories()
        record.points, record.faults = list(self.plan.points), self.plan.struck
        record.choices, record.began, record.event_order = engine.choices, engine.began, engine.event_order
        record.registered, record.outgoing = list(self._workers.activities), self._attempts.bodies.log
        record.moves, record.virtual_time = list(engine.moves), self._options.virtual_time
        return record

    def announce(self, script: Script) -> None:
        self._attempts.script = script

    def crash(self) -> None:
        for process in list(self._workers.processes):
            self._attempts.crash(process)

    def _on_timer(self, name: str, workflow_id: str) -> None:
        """Workflow code has just run, perhaps on another thread."""
        if "cancel" in self.plan.reach(f"during {name}"):
            self._engine.interrupt(lambda: self._cancel(workflow_id))

    async def _cancel(self, workflow_id: str) -> None:
        root = self._engine.names.root_of(workflow_id)
        self._attempts.note("fault", "application", f"cancels {root!r}")
        with suppress(RPCError):  # it may have closed
            await self._client.get_workflow_handle(root).cancel()

    async def _late(self) -> Broken:
        attempts = self._attempts
        for broken in attempts.retrying.values():  # a backoff in real time, such as a local activity's
            return broken
        running = sorted({f"{each.scheduled.name} was still running." for each in attempts.running.values()})
        lines = [f"{self._if_late} after {format_seconds(self._options.timeout)} of real time.", *running]
        lines += [f"{name} last raised {error}" for name, error in attempts.last_errors.items()]
        lines += await self._engine.why_late()
        if running and self._engine.simulated and not self._options.virtual_time:
            lines.append("Time does not skip while an activity runs. If it sleeps, set virtual_time.")
        elif self._if_late.kind != "timed-out":
            lines.append("Time skips only during case.wait(), a wait for a result, or recovery from a fault.")
        lines.append("For a slow machine, raise timeout.")
        return Broken(self._if_late.kind, "\n".join(lines))


async def _result_of(function: Callable[..., object], *arguments: object) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


@contextmanager
def _quiet_sdk() -> Iterator[Collection[str]]:
    """The SDK logs a traceback for every failed attempt. What matters of that is in the timeline.

    Gives the handlers that the SDK would have warned of, as unfinished when their workflow ended.
    """
    unfinished: dict[str, None] = {}
    show = warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if kind := _UNFINISHED.get(category):
            names = re.findall(r'"name": "(.*?)"', str(message))
            unfinished.update(dict.fromkeys(f"the {kind} {name}" for name in names))
        else:
            show(message, category, *place, **more)

    logger = logging.getLogger("temporalio")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Cannot find activity to cancel")  # a race at shutdown
            # Evicting a workflow whose task has failed cancels handlers that have not begun.
            warnings.filterwarnings("ignore", "coroutine '_WorkflowInstanceImpl.* was never awaited")
            for category in _UNFINISHED:
                warnings.simplefilter("always", category)
            warnings.showwarning = collect
            yield unfinished
    finally:
        logger.setLevel(level)
