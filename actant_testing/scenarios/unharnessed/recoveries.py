"""The ways of losing work that docs/recovery.md lists, each with its recovery."""

import asyncio
import copy
import itertools
from collections import Counter
from dataclasses import replace
from typing import Any

from actant.errors import DefinitionError, LimitExceededError, WrongDatabaseError
from actant.runtime.activities.services import route_of
from actant.runtime.stores import MemoryStores
from actant.runtime.stores.queries import RunResult
from actant.runtime.temporal.courier import workflow_id
from actant.runtime.threads import Receipt
from actant_testing.scenarios.unharnessed import logs
from actant_testing.scenarios.unharnessed.deployment import RECOVERY_SECONDS, Deployment
from actant_testing.scenarios.unharnessed.replay import hold, options_of, raising, within
from actant_testing.scenarios.unharnessed.services import SIGNAL_WITH_START

_STRANGER = "an agent that no worker has"
_SCAN_SECONDS, _THREADS_PER_SCAN, _LONGEST_PAUSE = 5, 100, 720
_MOST_QUEUED = 1000


def _connect(deployment: Deployment, percent: int) -> bool:
    """Returns whether the workers look for lost work. If not, an operator must."""
    scans = deployment.replay.twist(percent, "the worker scans")
    deployment.connect(recover_every=deployment.settings.recover_every if scans else None)
    return scans


def _check_logged(deployment: Deployment, count: int) -> None:
    if (warnings := logs.warnings(logs.RECOVERY)) is not None:
        found = sum(str(deployment.key) in each.getMessage() for each in warnings)
        hold("how often the recovery was logged", found, count)


def _check_abandoned(result: RunResult) -> None:
    hold("the ending", (result.outcome, result.error), ("failed", "the workflow that ran it was terminated"))


async def lose_a_signal(deployment: Deployment) -> None:
    replay, key, first = deployment.replay, deployment.key, deployment.sent[0]
    scans, problems = _connect(deployment, 60), 1
    runtime = deployment.runtime
    await deployment.start_worker()
    if len(deployment.sent) > 1 and replay.twist(50, "to a mistyped task queue"):
        await deployment.send(deployment.handle(deployment.another_client(task_queue="mistyped")))
        for action in (runtime.lost_work, runtime.repair):
            with raising(f"{action.__name__} under other settings", DefinitionError):
                await action(key)
        await deployment.send()
        problems = 2
    elif replay.twist(30, "Temporal is down"):
        with deployment.temporal_down("check_health"):
            await runtime.check_health()
        with deployment.temporal_down("send"):
            try:
                await deployment.send()
            finally:
                await asyncio.sleep(20)
        deployment.receipts.append(Receipt((await deployment.thread.state()).thread.queued[0]))
    else:
        route = None if replay.twist(30, "it was sent under schema 0001") else deployment.route
        deployment.receipts.append(await replay.strand(deployment.database, first, route))
    if scans:
        async with within(RECOVERY_SECONDS, "the recovery"), deployment.thread.events() as events:
            await anext(events)
        _check_logged(deployment, problems)
    else:
        for action, count in ((runtime.lost_work, 1), (runtime.repair, problems)):
            found = [(each.thread, bool(each.problem)) for each in await action(key)]
            hold(f"what {action.__name__} returns", found, [(key, True)] * count)
    await deployment.play_on()


async def lose_a_workflow(deployment: Deployment) -> None:
    replay, scans = deployment.replay, _connect(deployment, 70)
    call = await deployment.play_until_a_wait()
    if replay.twist(60, "the worker is new"):
        await deployment.workers[0].stop()
        await deployment.start_worker()
    workflow = deployment.temporal.client.get_workflow_handle(workflow_id(deployment.key))
    await (workflow.cancel() if replay.twist(50, "it is cancelled") else workflow.terminate())
    await asyncio.sleep(0.1)
    if call.thread == deployment.key:
        hold("a late resolution", await replay.resolve(deployment.thread, call), "conflict")
    if not scans:
        hold("the number of things repaired", len(await deployment.runtime.repair(deployment.key)), 1)
    async with within(RECOVERY_SECONDS * scans + 3, "the recovery"):
        _check_abandoned(await deployment.last_result())
    _check_logged(deployment, scans)


async def restore_a_backup(deployment: Deployment) -> None:
    """The workflows were not terminated first, so one waits for a call that the database lacks."""
    backups: list[MemoryStores] = []

    async def back_up() -> None:
        if all(call.state.terminal for call in (await deployment.thread.state()).calls):
            backups[:] = [copy.deepcopy(deployment.database)]

    deployment.connect(recover_every=None)
    deployment.before_request, key = back_up, deployment.key
    await deployment.play_until_a_wait()
    strays = [each for each in await deployment.runtime.lost_work(key) if each.signal is None]
    hold("what must be terminated, on the right database,", strays, [])
    restored = deployment.another_client(backups[0])
    for action, count in ((restored.lost_work, 1), (restored.repair, 2)):
        found = [(each.thread, bool(each.problem)) for each in await action(key)]
        hold(f"what {action.__name__} returns", found, [(key, True)] * count)
    _check_abandoned(await deployment.last_result())


async def lose_temporal(deployment: Deployment) -> None:
    remains = deployment.replay.remains
    assert remains
    vars(deployment.database).update(vars(copy.deepcopy(remains.stores)))
    deployment.connect()
    thread = deployment.thread
    left = (await thread.state()).runs[-1]
    await deployment.start_worker()
    await asyncio.sleep(3 * RECOVERY_SECONDS + 1)  # between two looks, or the next would find the new message
    hold("the run, to a worker that has seen no message,", (await thread.state()).runs[-1], left)
    _check_logged(deployment, 1)
    stranger = deployment.runtime.thread(_STRANGER, "any", tenant=deployment.key.tenant)
    result = await stranger.result(await stranger.send("Hi"))
    hold(f"the outcome for {_STRANGER}", (result.outcome, _STRANGER in str(result.error)), ("failed", True))
    async with within(RECOVERY_SECONDS, "the recovery"):
        _check_abandoned(await thread.result(Receipt(left.opened_by)))


async def share_the_database(deployment: Deployment) -> None:
    """Lost work that is another deployment's is left to that one."""
    replay, first = deployment.replay, deployment.sent[0]
    deployment.connect()
    other: dict[str, Any] = {replay.one_of("task_queue", "id_prefix"): "another"}
    route = route_of(deployment.another_client(**other).services.courier)
    await replay.strand(deployment.database, first, route, replace(deployment.key, thread_id="theirs"))
    await replay.strand(deployment.database, first, None, replace(deployment.key, agent_id=_STRANGER))
    await deployment.start_worker()
    await asyncio.sleep(2 * RECOVERY_SECONDS + 1)
    hold("what the worker asked of Temporal", deployment.temporal.requests, [])
    if replay.twist(50, "theirs are more than one look examines"):
        for number in range(_THREADS_PER_SCAN):
            await replay.strand(
                deployment.database, first, route, replace(deployment.key, agent_id=f"!{number}")
            )
        deployment.receipts.append(await replay.strand(deployment.database, first, deployment.route))
        async with (
            within(RECOVERY_SECONDS + _SCAN_SECONDS, "the recovery"),
            deployment.thread.events() as events,
        ):
            await anext(events)


async def signal_in_vain(deployment: Deployment) -> None:
    replay, temporal, first = deployment.replay, deployment.temporal, deployment.sent[0]
    deployment.connect()
    temporal.starts_nothing = True
    if replay.twist(25, "the queue is full"):
        for _ in range(_MOST_QUEUED):
            await replay.strand(deployment.database, first, deployment.route)
        with raising("a send to a full queue", LimitExceededError):
            await deployment.thread.send(first.message.content, **options_of(first))
        hold(
            "the signals for that queue", sum(each.name == SIGNAL_WITH_START for each in temporal.requests), 1
        )
        return
    crowded = replay.twist(20, "for many threads")
    keys = [
        replace(deployment.key, thread_id=f"{number}") for number in range(_THREADS_PER_SCAN * crowded + 1)
    ]
    for key in keys:
        await replay.strand(deployment.database, first, deployment.route, key)
    await deployment.start_worker()
    # The first look only notes a thread. The pause after each signal is twice the one before.
    pauses = [1] if crowded else [min(2**n, _LONGEST_PAUSE) for n in range(1, 11)]
    pauses = pauses if crowded or replay.twist(25, "for hours") else pauses[:3]
    looks = [*itertools.accumulate(pauses, initial=2)]
    await asyncio.sleep(looks[-1] * _SCAN_SECONDS + 1)
    signals = [each for each in temporal.requests if each.name == SIGNAL_WITH_START]
    counts = dict(zip(looks, (_THREADS_PER_SCAN, 1), strict=True)) if crowded else dict.fromkeys(looks, 1)
    hold("the signals of each look", dict(Counter(round(e.time / _SCAN_SECONDS) for e in signals)), counts)
    hold("the threads that were signalled", {e.workflow_id for e in signals}, set(map(workflow_id, keys)))


async def start_on_the_wrong_database(deployment: Deployment) -> None:
    async def send_later() -> None:
        await asyncio.sleep(20)  # an idle worker cannot tell
        await deployment.send()

    deployment.connect()
    sending = asyncio.create_task(send_later())
    async with within(20 + 3, "stopping the worker"):
        with raising("the worker", WrongDatabaseError) as caught:
            await deployment.serve(MemoryStores())
    hold("whether it ran until its first step", sending.done(), True)
    named = [each in str(caught[0]) for each in (str(deployment.key), deployment.settings.task_queue)]
    hold("whether its error names the thread and the task queue", named, [True, True])
    await deployment.start_worker()
    await deployment.play_on()


async def send_to_the_wrong_database(deployment: Deployment) -> None:
    """The worker has found rows, so it goes on."""
    deployment.connect()
    await deployment.start_worker()
    await deployment.play_on()
    stray = deployment.handle(deployment.another_client(MemoryStores()), "a stray")
    await stray.send("Hi")
    workflow, statuses = deployment.temporal.client.get_workflow_handle(workflow_id(stray.key)), []
    for seconds in (25, 10):
        await asyncio.sleep(seconds)
        statuses.append(getattr((await workflow.describe()).status, "name", None))
    hold("its workflow after 25 and 35 s", statuses, ["RUNNING", "FAILED"])
