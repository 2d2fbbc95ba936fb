"""A simulation with no event loop under it, which moves only when told to.

It runs a `Worker`'s own workflows and activities, without the SDK's pollers and threads. That is several times as
fast, and lets the caller know exactly when all is still. There are no interceptors, codecs or sync activities.
"""

import asyncio
import contextvars
import hashlib
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from typing import Any

from temporalio import activity
from temporalio.api.common.v1 import Payloads
from temporalio.client import Client
from temporalio.common import Priority
from temporalio.converter import DataConverter
from temporalio.exceptions import CancelledError
from temporalio.runtime import Runtime
from temporalio.service import ConnectConfig
from temporalio.worker import Worker, WorkflowInstance

from actant_testing.simulator import sdk
from actant_testing.simulator.choices import Choices
from actant_testing.simulator.core.core import Core
from actant_testing.simulator.errors import NotSimulated
from actant_testing.simulator.manual_loop import ManualLoop
from actant_testing.simulator.scheduler import Move, Scheduler, Timer
from actant_testing.simulator.server.execution import Execution
from actant_testing.simulator.server.server import Server
from actant_testing.simulator.server.service import Service

Answers = dict[bytes, bytes]
"""Workflows' completions, by a digest of the activations that led to them. Cases may share them."""
Watch = Callable[[sdk.Activation, sdk.Completion, bytes], None]
"""Sees each activation with its completion, and that digest."""

_REMEMBERED_ANSWERS, _REMEMBERED_BYTES = 5000, 8192
_CONVERTER = DataConverter.default
_running: contextvars.ContextVar["_Running"] = contextvars.ContextVar("running")


class _InstantRecovery(Scheduler):
    def back_off(self, delay: float, callback: Move) -> Timer:
        return self.call_later(0, callback)


class ManualSimulation:
    """Recovery takes no time here: a retry follows at once, and `time_out` brings a lost attempt's timeout forward.

    With the `scheduler` of a `VirtualLoop` it does take time, and the SDK's own workers run on that loop.
    """

    def __init__(self, runtime: Runtime, scheduler: Scheduler | None = None) -> None:
        sdk.install()
        self.scheduler = scheduler or _InstantRecovery(Choices())
        self.server = Server(self.scheduler)
        self.client = Client(sdk.SimulatedService(ConnectConfig("", identity="test", runtime=runtime), self))
        self.workers: list[ManualWorker] = []
        self._service = Service(self.server, _wait if scheduler else _refuse_to_wait)

    async def call(self, rpc: str, request: Any, timeout: timedelta | None) -> Mapping[str, Any]:
        return await self._service.serve(rpc, request)

    def add_worker(self, options: sdk.WorkerOptions, lang: sdk.BridgeWorker) -> Core:
        """Without a loop, a `Worker` on this client is never run. It is a template for `ManualWorker`."""
        return Core(self.server, options, lang)

    def run(self) -> None:
        """Until nothing can move without time or an activity's result."""
        with sdk.outside_any_task():
            while any(worker.step() for worker in self.workers if worker.core.alive) or self.scheduler.step():
                pass

    def close(self) -> None:
        with sdk.outside_any_task():
            for worker in self.workers:
                worker.close()


async def _wait(future: asyncio.Future[None], is_result: bool) -> None:
    await future


async def _refuse_to_wait(*_: object) -> None:
    raise NotSimulated("a request that waits, in a simulation that is stepped by hand")


@dataclass(eq=False)
class _Running:
    task: asyncio.Task[None] | None = None
    timers: list[Timer] = field(default_factory=list)
    cancel_requested: bool = False


class _ClockedLoop(ManualLoop):
    def __init__(self, core: Core) -> None:
        super().__init__()
        self._core = core

    def call_later(self, delay: float, callback: Callable[..., object], *args: Any) -> Timer:
        context, running = contextvars.copy_context(), _running.get()
        timer = self._core.call_later(delay, lambda: self.call_soon(callback, *args, context=context))
        running.timers = [*(each for each in running.timers if each.callback), timer]
        return timer


class _Instance:
    """A workflow, whose code runs only once it is given something that no earlier case gave it.

    Temporal demands that commands follow from jobs alone, and most faults leave the jobs as they were.
    """

    def __init__(self, template: Worker, answers: Answers, watch: Watch) -> None:
        self.key = b""
        """A digest of all that it has been given."""
        self._template, self._answers, self._watch = template, answers, watch
        self._real: WorkflowInstance | None = None
        self._skipped: list[sdk.Activation] = []

    def answer(self, activation: sdk.Activation) -> sdk.Completion:
        digest = hashlib.blake2b(self.key or activation.run_id.encode(), digest_size=16)
        for part in (activation.timestamp, *activation.jobs):
            digest.update(part.SerializeToString(deterministic=True))
        digest.update(bytes([activation.continue_as_new_suggested]))
        self.key = digest.digest()
        if self._real is None and (known := self._answers.get(self.key)):
            self._skipped.append(activation)
            completion = sdk.Completion.FromString(known)
            if not activation.is_replaying:
                self._watch(activation, completion, self.key)
            return completion
        for skipped in self._skipped:  # to the watcher, these are a replay of what it was told
            earlier = self._run(skipped)
            skipped.is_replaying = True
            self._watch(skipped, earlier, b"")
        self._skipped.clear()
        completion = self._run(activation)
        self._watch(activation, completion, self.key)
        if not activation.is_replaying and completion.ByteSize() < _REMEMBERED_BYTES:
            if len(self._answers) >= _REMEMBERED_ANSWERS:
                self._answers.clear()
            self._answers[self.key] = completion.SerializeToString()
        return completion

    def evict(self, activation: sdk.Activation) -> None:
        if self._real:
            self._run(activation)

    def _run(self, activation: sdk.Activation) -> sdk.Completion:
        loop = asyncio.get_running_loop()
        self._real = self._real or sdk.new_instance(self._template, activation)
        try:
            completion = self._real.activate(activation)
        finally:
            asyncio._set_running_loop(loop)
        completion.run_id = activation.run_id
        return completion


class ManualWorker:
    def __init__(
        self,
        simulation: ManualSimulation,
        template: Worker,
        watch: Watch,
        answers: Answers,
    ) -> None:
        self.core = Core(simulation.server, sdk.core_of(template).options, self)
        self._simulation, self._template, self._watch = simulation, template, watch
        self._answers = answers
        self._loop = _ClockedLoop(self.core)
        self._activations: deque[sdk.Activation] = deque()
        self._instances: dict[str, _Instance] = {}
        self._running: dict[bytes, _Running] = {}
        simulation.workers.append(self)

    def step(self) -> bool:
        if self._activations:
            self.core.complete(self._answer(self._activations.popleft()))
        elif self._loop.ready:
            self._loop.run()
        else:
            return False
        return True

    def replay(self, execution: Execution) -> str:
        """Why the history does not replay on this worker, or nothing."""
        run = self.core.replay(execution)
        self._simulation.run()
        return run.fault

    def time_out(self, token: bytes) -> None:
        """The attempt falls silent, and the first of its timeouts comes now."""
        self._stop_timers(token)
        self.core.activities.drop(token)
        if pending := self.core.server.attempts.get(token):
            min(pending.timeouts.values(), key=lambda timer: timer.due).fire()

    def pulse(self, token: bytes) -> list[Timer]:
        """The timers by which an attempt heartbeats, in the order in which they lead to the server."""
        attempt, pending = self.core.activities.attempts[token], self.core.server.attempts.get(token)
        timers = [*self._running[token].timers, attempt.timers.get("throttle")]
        timers += [attempt.timers.get("silence"), pending.timeouts.get("Heartbeat") if pending else None]
        return [timer for timer in timers if timer and timer.callback]

    def beat_now(self, token: bytes) -> None:
        """Bring the attempt's next heartbeat forward, if it has one coming."""
        for timer in tuple(self._running[token].timers):
            timer.fire()
        self._simulation.run()
        if (attempt := self.core.activities.attempts.get(token)) and "throttle" in attempt.timers:
            attempt.timers["throttle"].fire()

    def close(self) -> None:
        self.core.alive = False
        for run_id in list(self._instances):
            self._answer(
                sdk.Activation(run_id=run_id, jobs=[sdk.Job(remove_from_cache=sdk.RemoveFromCache())])
            )
        self._loop.close()

    # For the core.

    def activate(self, activation: sdk.Activation) -> None:
        self._activations.append(activation)

    def run_activity(self, task: sdk.ActivityTask) -> None:
        if task.HasField("start"):
            running = self._running[task.task_token] = _Running()
            running.task = self._loop.create_task(self._attempt(task, running))
        elif (found := self._running.get(task.task_token)) and found.task:
            found.cancel_requested = task.cancel.details.is_cancelled
            self._loop.call_soon(found.task.cancel)

    def stop(self) -> None:
        pass

    def _answer(self, activation: sdk.Activation) -> sdk.Completion:
        run_id = activation.run_id
        if activation.jobs[0].HasField("remove_from_cache"):
            self._instances.pop(run_id).evict(activation)
            return sdk.Completion(run_id=run_id)
        if run_id not in self._instances:
            self._instances[run_id] = _Instance(self._template, self._answers, self._watch)
        return self._instances[run_id].answer(activation)

    async def _attempt(self, task: sdk.ActivityTask, running: _Running) -> None:
        token, payloads, result = task.task_token, _CONVERTER.payload_converter, sdk.ActivityExecutionResult()

        def heartbeat(*details: Any) -> None:
            self.core.activities.heartbeat(token, Payloads(payloads=payloads.to_payloads(details)))

        _running.set(running)
        sdk.enter_activity(self._info(task), heartbeat, _CONVERTER)
        function, types = sdk.activity_function(self._template, task.start.activity_type)
        try:
            value = await function(*payloads.from_payloads(task.start.input, types))
            result.completed.result.CopyFrom(payloads.to_payloads([value])[0])
        except (Exception, asyncio.CancelledError) as error:
            cancelled = isinstance(error, asyncio.CancelledError) and running.cancel_requested
            failure = result.cancelled.failure if cancelled else result.failed.failure
            error.__traceback__ = None  # nobody reads it, and it is slow to format
            _CONVERTER.failure_converter.to_failure(
                CancelledError() if cancelled else error, payloads, failure
            )
        self._stop_timers(token)
        del self._running[token]
        self.core.activities.finish(token, result)

    def _stop_timers(self, token: bytes) -> None:
        for timer in self._running[token].timers if token in self._running else ():
            timer.cancel()

    def _info(self, task: sdk.ActivityTask) -> activity.Info:
        start, now = task.start, task.start.started_time.ToDatetime(UTC)
        return activity.Info(
            activity_id=start.activity_id,
            activity_type=start.activity_type,
            attempt=start.attempt,
            current_attempt_scheduled_time=now,
            heartbeat_details=_CONVERTER.payload_converter.from_payloads(start.heartbeat_details),
            heartbeat_timeout=start.heartbeat_timeout.ToTimedelta() or None,
            is_local=start.is_local,
            namespace=start.workflow_namespace,
            schedule_to_close_timeout=None,
            scheduled_time=now,
            start_to_close_timeout=start.start_to_close_timeout.ToTimedelta() or None,
            started_time=now,
            task_queue=self.core.task_queue,
            task_token=task.task_token,
            workflow_id=start.workflow_execution.workflow_id,
            workflow_namespace=start.workflow_namespace,
            workflow_run_id=start.workflow_execution.run_id,
            workflow_type=start.workflow_type,
            priority=Priority.default,
            retry_policy=None,
        )
