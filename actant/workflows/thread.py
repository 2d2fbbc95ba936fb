"""The thread loop: takes runs from the inbox, drives each with `AgentWorkflow`, and closes it."""

from collections.abc import Awaitable
from dataclasses import dataclass

from actant.calls import RunOutcome
from actant.errors import StepFailedError, describe
from actant.limits import DEFAULT_TIMEOUT_SECONDS
from actant.workflows import steps
from actant.workflows.agent import AgentWorkflow
from actant.workflows.cancellation import CancellationToken
from actant.workflows.engine import Engine
from actant.workflows.inbox import (
    MessageSignal,
    PendingRun,
    RepairSignal,
    ResolutionSignal,
    Signal,
    ThreadStart,
)
from actant.workflows.payloads import ActivityContext, WorkflowState, check_size
from actant.workflows.run_steps import RunSteps
from actant.workflows.steps import In, Out, Scope, StartResult, Step

_ABANDONED = "the workflow that ran it was terminated"


@dataclass(frozen=True, slots=True)
class LoopStatus:
    """The engine's own view of a thread. Products read the stores instead."""

    run_id: str | None
    queued: int
    waiting: tuple[str, ...]


class ThreadLoop:
    """One execution of a thread. It ends when the thread is idle, or to rotate its history."""

    def __init__(self, engine: Engine, start: ThreadStart) -> None:
        self.engine = engine
        self.resolved: set[str] = set()
        self.waiting: dict[str, None] = {}
        self._start = start
        self._inbox = start.inbox
        self._token = CancellationToken()
        self._steps_taken = 0

    def signal(self, signal: Signal) -> None:
        if isinstance(signal, MessageSignal):
            self._inbox.add(signal)
        elif isinstance(signal, ResolutionSignal):
            self.resolved.add(signal.call_id)
        elif isinstance(signal, RepairSignal):
            self._inbox.add_repair(signal)
        else:
            self._inbox.cancel()
            self._token.cancel()

    def status(self) -> LoopStatus:
        runs = self._inbox.runs
        run_id = runs[0].started.run_id if runs and runs[0].started else None
        return LoopStatus(run_id, sum(len(run.message_ids) for run in runs[1:]), tuple(self.waiting))

    async def run(self) -> ThreadStart | None:
        """Returns what the next execution must start with, or None if the thread is idle."""
        runs = self._inbox.runs
        broken: StepFailedError | None = None
        while True:
            if runs and not self._due_to_rotate():
                try:
                    finished = await self._advance(runs[0])
                except StepFailedError as error:
                    # The run cannot even be opened or closed. The messages behind it still get their chance.
                    finished, broken = True, error
                if finished:
                    del runs[0]
            elif self.engine.busy:
                await self.engine.wait(
                    lambda: not self.engine.busy or bool(runs and not self._due_to_rotate())
                )
            elif runs:
                return self._start
            elif broken:
                raise broken
            else:
                return None

    def step(self, step: Step[In, Out], payload: In, timeout: float | None = None) -> Awaitable[Out]:
        check_size(step.name, payload)
        self._steps_taken += 1
        return self.engine.step(step, payload, timeout)

    def _due_to_rotate(self) -> bool:
        return self._steps_taken >= self._start.rotate_after or self.engine.history_is_long

    async def _advance(self, run: PendingRun) -> bool:
        """Take a run to its end, or (False) until the history must rotate or an earlier run takes its place."""
        if run.started is None:
            started = await self._open(run)
            if started.earlier and started.sender:
                self._inbox.put_first(started.earlier, started.sender, started)
                return False
            run.started, run.outcome = started, started.outcome
            run.error = _ABANDONED if run.repairs else None
        scope = self._scope(run, run.started)
        if run.outcome is None and not run.cancelled:
            await self._take_turns(run, run.started, scope)
        if run.outcome is None and run.cancelled:
            run.outcome = RunOutcome.CANCELLED
        if run.outcome is None:
            return False
        if run.outcome.aborted and not await self._stop(run, scope, run.outcome, run.error):
            return False
        # Once an abandoned run is closed, a repeated `start_run` no longer finds it. So that step must be recorded
        # first, which a step with a timeout brings about; or a crash here would skip the completion handlers.
        recorded = run.started.abandoned and self.engine.patched("record-abandoned-run")
        end = steps.EndInput(scope, run.outcome, run.error)
        await self.step(steps.FINALIZE_RUN, end, DEFAULT_TIMEOUT_SECONDS if recorded else None)
        # A cancellation that came while the run was closing still owes its messages to the transcript.
        return not run.swept or await self._stop(run, scope, RunOutcome.CANCELLED, None)

    async def _open(self, run: PendingRun) -> StartResult:
        while True:
            started = await self.step(
                steps.START_RUN, steps.StartInput(self._scope(run), tuple(run.message_ids), run.repairs)
            )
            if not started.abandoned:
                return started
            left = PendingRun(run.sender, [], started=started, outcome=RunOutcome.FAILED, error=_ABANDONED)
            while not await self._advance(left):
                pass

    async def _take_turns(self, run: PendingRun, started: StartResult, scope: Scope) -> None:
        self._token = CancellationToken()
        workflow = AgentWorkflow(
            activities=RunSteps(self, scope, started.model_timeout),
            model=scope.thread.agent_id,
            attempts=started.model_attempts,
            backoff=started.model_backoff,
            max_turns=started.max_turns,
        )
        state = run.state or WorkflowState(run_id=scope.context.run_id, history=started.history)
        try:
            run.state = await workflow.run(
                state, context=scope.context, token=self._token, pause_when=self._due_to_rotate
            )
            run.outcome, run.error = run.state.outcome, run.state.error
        except Exception as error:
            run.outcome = RunOutcome.CANCELLED if run.cancelled else RunOutcome.FAILED
            run.error = None if run.cancelled else describe(error)

    async def _stop(self, run: PendingRun, scope: Scope, outcome: RunOutcome, error: str | None) -> bool:
        """Repair the transcript, then undo what can be undone. False if the history must rotate first."""
        swept, run.swept = tuple(run.swept), []
        stopped = await self.step(
            steps.APPLY_THREAD_CANCELLATION, steps.StopInput(scope, outcome, error, swept)
        )
        for run_id in stopped.overtaken:
            overtaken = self._scope(run, StartResult(run_id, "", scope.root))
            await self.step(steps.FINALIZE_RUN, steps.EndInput(overtaken, RunOutcome.CANCELLED))
        undo = stopped.undo
        while undo is not None:
            # Bodies in flight hear of the cancellation before their undo starts.
            await self.engine.wait(lambda: not self.engine.busy)
            undo = (
                await self.step(steps.COMPENSATE_TOOL, steps.CallInput(scope, undo.call_id), undo.timeout)
            ).undo
            if undo is not None and self._due_to_rotate():
                return False
        return True

    def _scope(self, run: PendingRun, started: StartResult | None = None) -> Scope:
        sender, thread = (started and started.sender) or run.sender, self._start.thread
        context = ActivityContext(
            run_id=(started and started.run_id) or "",
            tenant=thread.tenant,
            user=sender.user,
            scopes=sender.scopes,
            grant_id=sender.grant_id,
            trace_id=sender.trace_id,
            span_id=sender.span_id,
        )
        return Scope(thread, context, started.root if started else None)
