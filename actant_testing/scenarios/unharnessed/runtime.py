"""A case on `AgentRuntime`, as it is or with one mishap."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, cast

from temporalio import activity, workflow
from temporalio.worker import WorkerTuner

from actant_testing.scenarios.unharnessed import logs, outages, recoveries, traces
from actant_testing.scenarios.unharnessed.deployment import Deployment
from actant_testing.scenarios.unharnessed.replay import Replay, check_result, hold
from actant_testing.scenarios.unharnessed.services import Temporal, now
from actant_testing.simulator.virtual_loop import VirtualLoop

_Play = Callable[[Deployment], Awaitable[None]]
# These have many twists, or suit few cases.
_WEIGHTS: dict[_Play, int] = {
    recoveries.lose_a_workflow: 8,
    recoveries.lose_a_signal: 3,
    recoveries.restore_a_backup: 2,
    recoveries.signal_in_vain: 2,
    outages.resolve_with_no_worker: 2,
}


@activity.defn
async def _greet() -> str:
    return "Hello"


@workflow.defn(sandboxed=False)
class _Greeting:
    @workflow.run
    async def run(self) -> str:
        return await workflow.execute_activity(_greet, schedule_to_close_timeout=timedelta(seconds=1))


async def on_runtime(replay: Replay) -> None:
    plays = _plays(replay)
    play = plays[replay.one_of(*(name for name, each in plays.items() for _ in range(_WEIGHTS.get(each, 1))))]
    temporal = Temporal(cast(VirtualLoop, asyncio.get_running_loop()).scheduler)
    async with asyncio.TaskGroup() as tasks:
        await play(deployment := Deployment(replay, temporal, tasks))
        for worker in deployment.workers:
            worker.told_to_stop.set()
    errors = [
        each.getMessage() for each in logs.warnings(logs.RECOVERY) or () if each.levelno >= logging.ERROR
    ]
    hold("the errors that recovery logged", errors, [])


def _plays(replay: Replay) -> dict[str, _Play]:
    plays: dict[str, _Play] = {
        "under other settings": _change_the_settings,
        "traced": _trace if traces.AVAILABLE else _wait_afar,
        "a client hears no events": _wait_afar,
        "a signal is lost": recoveries.lose_a_signal,
        "recovery's signals do not help": recoveries.signal_in_vain,
        "another deployment shares the database": recoveries.share_the_database,
        "a worker has the wrong database": recoveries.start_on_the_wrong_database,
        "a client has the wrong database": recoveries.send_to_the_wrong_database,
        "a worker stops in an outage": outages.stop_in_an_outage,
    }
    if replay.remains:
        plays["Temporal has lost its state"] = recoveries.lose_temporal
    if replay.accepted:
        plays["the workflow is ended at a wait"] = recoveries.lose_a_workflow
        plays["no worker is up at a resolution"] = outages.resolve_with_no_worker
        plays["a backup is restored"] = recoveries.restore_a_backup
    if replay.requests:
        plays["a model is slow"] = outages.slow_down_a_model
        plays["a request is cancelled"] = outages.cancel_a_request
    if replay.requests and replay.same_views:
        plays["the database is down"] = outages.lose_the_database
        plays["a worker dies"] = outages.kill_a_worker
        plays["a worker drains"] = outages.drain_a_worker
    return plays


async def _change_the_settings(deployment: Deployment) -> None:
    listing = not deployment.replay.twist(50, "the stores are no ListingStores")
    deployment.connect(
        listing=listing, task_queue="ours", id_prefix="we", rotate_after=1, task_timeout=timedelta(seconds=7)
    )
    options: dict[str, Any] = {"workflows": [_Greeting], "activities": [_greet]}
    if deployment.replay.twist(50, "the worker has a tuner"):
        options["tuner"] = WorkerTuner.create_fixed()
    await deployment.start_worker(**options)
    await deployment.runtime.check_health()
    await deployment.play_on()
    executions = deployment.temporal.server.executions
    for each in executions:
        started = each.started
        found = each.workflow_id[:3], started.task_queue.name, started.workflow_task_timeout.seconds
        hold("a workflow's prefix, task queue and task timeout", found, ("we/", "ours", 7))
    turns = sum(state.thread.turns for state in deployment.replay.record.threads.values())
    hold("whether each turn had an execution of its own", len(executions) >= turns, True)
    if (warnings := logs.warnings(logs.RECOVERY)) is not None:
        hold("the number of warnings that lost work must wait", len(warnings), not listing)
    greeting = await deployment.temporal.client.execute_workflow(_Greeting.run, id="own", task_queue="ours")
    hold("what the application's own workflow returns", greeting, "Hello")


async def _wait_afar(deployment: Deployment) -> None:
    async def wait() -> float:
        result = await deployment.handle(deployment.another_client()).result(deployment.receipts[0])
        check_result(result, deployment.sent[0], typed=False)
        return now()

    deployment.connect()
    await deployment.send()
    waiting = asyncio.create_task(wait())
    await asyncio.sleep(deployment.replay.random.uniform(0, 20))
    await deployment.start_worker()
    await deployment.finish_run(1)
    closed = now()
    hold("whether it had the result within a second", await waiting <= closed + 1.1, True)


async def _trace(deployment: Deployment) -> None:
    deployment.connect()
    await deployment.start_worker(interceptors=[spans := traces.Spans()])
    with spans.sending(deployment.replay):
        await deployment.send()
    await deployment.finish_run(1)
    spans.check()
