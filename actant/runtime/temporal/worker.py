"""Binds the steps to Temporal activities, and builds the worker that serves them."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from actant.content import JsonObject
from actant.errors import InfrastructureError, RunCancelledError, StepFailedError
from actant.runtime.stores.records import Attempt
from actant.runtime.temporal import wire
from actant.runtime.temporal.workflow import LOCAL_RETRY_THRESHOLD, AgentThreadWorkflow
from actant.workflows.steps import STEPS, Step

StepRunner = Callable[[Step[Any, Any], Any, Attempt], Awaitable[Any]]

_HEARTBEAT_SECONDS = 1.0

WORKER_DEFAULTS: dict[str, Any] = {
    # Cancellation arrives in heartbeat replies, which the SDK would otherwise space 8 s apart.
    "max_heartbeat_throttle_interval": timedelta(seconds=2),
    # A dead worker keeps its workflows to itself for this long.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=3),
    "graceful_shutdown_timeout": timedelta(seconds=25),
    # A full turn of slow calls must leave room for their siblings and for other threads.
    "max_concurrent_activities": 2000,
    "max_concurrent_local_activities": 1000,
}


def build_worker(client: Client, task_queue: str, runner: StepRunner, **options: Any) -> Worker:
    """`options` are those of Temporal's `Worker`. Workflows and activities given there are served as well."""
    options = WORKER_DEFAULTS | options
    if "tuner" in options:
        del options["max_concurrent_activities"], options["max_concurrent_local_activities"]
    options["workflows"] = [AgentThreadWorkflow, *options.get("workflows", ())]
    options["activities"] = [
        *(_bind(step, runner) for step in STEPS.values()),
        *options.get("activities", ()),
    ]
    return Worker(client, task_queue=task_queue, **options)


def _bind(step: Step[Any, Any], runner: StepRunner) -> Callable[[JsonObject], Awaitable[JsonObject]]:
    @activity.defn(name=step.name)
    async def attempt(data: JsonObject) -> JsonObject:
        info = activity.info()
        token = f"{info.workflow_run_id}/{info.activity_id}/{info.attempt}"
        pulse = None if info.is_local else _Pulse()
        try:
            result = await runner(step, wire.decode(step.input, data), Attempt(info.attempt, token))
        except StepFailedError as error:
            # Losing a race with a cancellation is no fault, and the SDK logs no traceback for a benign error.
            overtaken = isinstance(error.__cause__, RunCancelledError)
            category = ApplicationErrorCategory.BENIGN if overtaken else ApplicationErrorCategory.UNSPECIFIED
            raise ApplicationError(
                str(error), type=wire.STEP_FAILED, non_retryable=True, category=category
            ) from None
        except InfrastructureError as error:
            if not (info.is_local and activity.is_worker_shutdown()):
                raise
            # A worker waits for its local retries, so an outage would keep it from ever stopping.
            later = LOCAL_RETRY_THRESHOLD + timedelta(seconds=1)
            raise ApplicationError(str(error), type=type(error).__name__, next_retry_delay=later) from error
        finally:
            if pulse:
                pulse.stop()
        # Temporal does not record a local activity's input, and the replay gate compares inputs.
        return {"input": data, "output": wire.encode(result)} if info.is_local else wire.encode(result)

    return attempt


class _Pulse:
    """Heartbeats on a step's behalf, so that a slow tool is not mistaken for a dead worker."""

    def __init__(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, self._beat)

    def _beat(self) -> None:
        activity.heartbeat()
        self._timer = asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, self._beat)

    def stop(self) -> None:
        self._timer.cancel()
