"""Follows a workflow from inside its worker, to know without polling when it has come to rest."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

from actant_testing.engines.protocol import EngineFailure
from actant_testing.simulator.sdk import Activation, Completion, RemoveFromCache

T = TypeVar("T")

WORKER_LOST = "the worker was lost"

_CLOSINGS = tuple(f"{end}_workflow_execution" for end in ("complete", "fail", "cancel", "continue_as_new"))
_REPLAY_FAULTS = (RemoveFromCache.EvictionReason.NONDETERMINISM, RemoveFromCache.EvictionReason.FATAL)


@dataclass
class Incarnation:
    """What one instance of the workflow has been told, and has asked for."""

    run_id: str
    signals: int = 0
    local: set[int] = field(default_factory=set)
    remote: set[int] = field(default_factory=set)
    cancelled: set[int] = field(default_factory=set)
    timers: dict[int, float] = field(default_factory=dict)
    closing: str | None = None
    caught_up: bool = False
    activations: int = 0
    reported: int = 0
    """The latest activation that the SDK has finished with: if it ended a workflow task, the server has it."""
    doomed: bool = False
    """Its worker is dead. The server is to refuse its next workflow task, and so have the workflow rebuilt."""
    signalled_in_flight: bool = False
    gone: bool = False


class StepInputs:
    """Temporal's own check of a replay overlooks a step whose input has changed."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, int], tuple[str, bytes]] = {}

    def compare(self, activation: Activation, completion: Completion) -> EngineFailure | None:
        for command in completion.successful.commands:
            if (kind := command.WhichOneof("variant")) in ("schedule_activity", "schedule_local_activity"):
                body = getattr(command, kind)
                key, step = (activation.run_id, body.seq), (body.activity_type, body.arguments[0].data)
                if not activation.is_replaying:
                    self._given[key] = step
                elif (recorded := self._given.get(key, step)) != step:
                    then, now = (f"{name} ({data.decode()})" for name, data in (recorded, step))
                    return EngineFailure(
                        f"the history has {then}, but on replay the loop gave {now}", "replays"
                    )
        return None


class Watch:
    """One workflow id, across its executions."""

    def __init__(self, changed: Callable[["Watch"], None]) -> None:
        self.latest: Incarnation | None = None
        self.committed: Incarnation | None = None
        """A copy from the end of the last workflow task."""
        self.signals_seen: dict[str, int] = {}
        """By run id, oldest first."""
        self.failure: EngineFailure | None = None
        self._changed = changed
        self._inputs = StepInputs()

    @property
    def deciding(self) -> bool:
        """Whether a workflow task is in flight, waiting for its local activities."""
        return self.latest is not None and not self.latest.gone and bool(self.latest.local)

    def for_replay(self) -> "Watch":
        """A new watch that holds a replayer to the inputs that this one saw."""
        watch = Watch(lambda _: None)
        watch._inputs = self._inputs
        return watch

    def activate(self, instance: WorkflowInstance, state: Incarnation, activation: Activation) -> Any:
        self.note_reported(state, state.activations)
        if activation.jobs and activation.jobs[0].HasField("remove_from_cache"):
            eviction = activation.jobs[0].remove_from_cache
            if eviction.reason in _REPLAY_FAULTS and not state.gone:
                self.failure = self.failure or EngineFailure(eviction.message[:500], "replays")
            self._changed(self)
            return instance.activate(activation)
        self.latest = state
        state.activations += 1
        self._note_jobs(state, activation)
        if state.doomed:
            state.gone = True
            return _refusal(activation.run_id, state)
        completion = instance.activate(activation)
        self._note_commands(state, completion)
        self.failure = self.failure or self._inputs.compare(activation, completion)
        state.caught_up = not activation.is_replaying
        self._changed(self)
        return completion

    def note_reported(self, state: Incarnation, activation: int) -> None:
        if state.reported < activation == state.activations:
            state.reported = activation
            if state.caught_up and not state.local and not state.gone:
                remote, cancelled, timers = set(state.remote), set(state.cancelled), dict(state.timers)
                self.committed = replace(state, remote=remote, cancelled=cancelled, timers=timers)
                self._changed(self)

    def _note_jobs(self, state: Incarnation, activation: Activation) -> None:
        for job in activation.jobs:
            kind = job.WhichOneof("variant")
            if kind in ("signal_workflow", "cancel_workflow"):
                state.signals += 1
            elif kind == "resolve_activity":
                state.local.discard(job.resolve_activity.seq)
                state.remote.discard(job.resolve_activity.seq)
            elif kind == "fire_timer":
                state.timers.pop(job.fire_timer.seq, None)
        self.signals_seen[state.run_id] = max(state.signals, self.signals_seen.get(state.run_id, 0))

    def _note_commands(self, state: Incarnation, completion: Completion) -> None:
        if completion.HasField("failed"):
            message = completion.failed.failure.message
            self.failure = self.failure or EngineFailure(f"the workflow's own code raised: {message}")
        for command in completion.successful.commands:
            kind = command.WhichOneof("variant") or ""
            body = getattr(command, kind)
            if kind in ("schedule_activity", "schedule_local_activity"):
                (state.remote if kind == "schedule_activity" else state.local).add(body.seq)
            elif kind == "request_cancel_activity":
                state.cancelled.add(body.seq)
            elif kind == "start_timer":
                state.timers[body.seq] = body.start_to_fire_timeout.ToTimedelta().total_seconds()
            elif kind == "cancel_timer":
                state.timers.pop(body.seq, None)
            elif kind in _CLOSINGS:
                state.closing = kind


def _refusal(run_id: str, state: Incarnation) -> Completion:
    """Make the server drop this workflow task and issue it again.

    Failing a task works only once in a row; after that the SDK waits for a timeout. So one that was already in
    flight asks to close the workflow instead, which the server refuses because a signal has been slipped in.
    """
    completion = Completion(run_id=run_id)
    if not state.signalled_in_flight:
        completion.failed.failure.message = WORKER_LOST
    elif state.local:
        completion.successful.SetInParent()
    else:
        completion.successful.commands.add().fail_workflow_execution.failure.message = WORKER_LOST
    return completion


class WatchingRunner(UnsandboxedWorkflowRunner):
    def __init__(self, watches: dict[str, Watch]) -> None:
        self.watches = watches
        self.executor = InlineExecutor()

    @property
    def options(self) -> dict[str, Any]:
        """For a `Worker` or a `Replayer`. The build id saves the SDK from hashing every loaded module."""
        return {
            "unsandboxed_workflow_runner": self,
            "workflow_task_executor": self.executor,
            "build_id": "actant-test",
        }

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = super().create_instance(det)
        watch = self.watches.get(det.info.workflow_id)
        watched = watch and _Watched(instance, watch, Incarnation(det.info.run_id), self.executor)
        return cast(WorkflowInstance, watched or instance)


class InlineExecutor(ThreadPoolExecutor):
    """Runs activations on the event loop, and remembers which of the SDK's tasks asked for the current one."""

    caller: asyncio.Task[Any] | None = None

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        loop, caller = asyncio.get_running_loop(), asyncio.current_task()

        def run() -> None:
            self.caller = caller
            try:
                try:
                    value = function(*args, **kwargs)
                finally:
                    asyncio._set_running_loop(loop)  # the workflow's own loop clears it on the way out
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(value)

        future.set_running_or_notify_cancel()
        loop.call_soon(run)
        return future


@dataclass
class _Watched:
    instance: WorkflowInstance
    watch: Watch
    state: Incarnation
    executor: InlineExecutor

    def activate(self, act: Activation) -> Any:
        completion = self.watch.activate(self.instance, self.state, act)
        if caller := self.executor.caller:  # it ends once the SDK has passed the completion on
            activation = self.state.activations
            caller.add_done_callback(lambda _: self.watch.note_reported(self.state, activation))
        return completion

    def __getattr__(self, name: str) -> Any:
        return getattr(self.instance, name)
