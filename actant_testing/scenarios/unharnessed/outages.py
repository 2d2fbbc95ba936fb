"""What docs/deployment.md says of a worker that is slow, stops or dies, and of a database that is down."""

import asyncio
import itertools
import math
from datetime import timedelta

from actant.errors import InfrastructureError
from actant_testing.scenarios.unharnessed.deployment import Deployment
from actant_testing.scenarios.unharnessed.replay import SETTLING_SECONDS, hold, raising, within
from actant_testing.scenarios.unharnessed.services import now

_SLOW_SECONDS, _DRAIN_SECONDS, _QUERY_SECONDS, _LONGEST_RETRY_SECONDS = 15, 25, 3, 5


class _Stall:
    """One of the case's requests to a model takes so long."""

    def __init__(self, deployment: Deployment, seconds: float = 3600) -> None:
        self.began, self.ended, self.repeated = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._deployment, self._seconds = deployment, seconds
        self._number = 1 + deployment.replay.random.randrange(deployment.replay.requests)
        deployment.before_request = self._before_request

    async def _before_request(self) -> None:
        if self._deployment.requests == self._number:
            self.began.set()
            try:
                await asyncio.sleep(self._seconds)
            finally:
                self.ended.set()
        self.repeated.set()

    async def alone(self) -> None:
        """Wait until it is all that goes on."""
        await self.began.wait()
        await asyncio.sleep(SETTLING_SECONDS)
        self.repeated.clear()


def _connect(deployment: Deployment) -> float:
    """Returns the heartbeat timeout."""
    if not deployment.replay.twist(50, "the heartbeat timeout is 5 s"):
        deployment.connect()
        return 10
    deployment.connect(heartbeat_timeout=timedelta(seconds=5))
    return 5


async def slow_down_a_model(deployment: Deployment) -> None:
    _connect(deployment)
    _Stall(deployment, _SLOW_SECONDS)
    await deployment.start_worker()
    await deployment.play_on()
    hold("the number of requests", deployment.requests, deployment.replay.requests)


async def kill_a_worker(deployment: Deployment) -> None:
    async def replace_it() -> None:
        await stall.alone()
        worker.core.crash()
        await deployment.start_worker()
        async with within(timeout, "asking the model again"):
            await stall.repeated.wait()

    timeout, stall = _connect(deployment), _Stall(deployment)
    worker = await deployment.start_worker()
    await asyncio.gather(deployment.play_on(), replace_it())
    hold("the number of requests", deployment.requests, deployment.replay.requests + 1)


async def drain_a_worker(deployment: Deployment) -> None:
    async def replace_it() -> None:
        await stall.alone()
        began = now()
        await worker.stop()
        due = _DRAIN_SECONDS if outlasts else _SLOW_SECONDS - SETTLING_SECONDS
        hold("the seconds that the drain took", round(now() - began), due)
        await deployment.start_worker()

    deployment.connect()
    outlasts = deployment.replay.twist(40, "a request outlasts it")
    stall = _Stall(deployment) if outlasts else _Stall(deployment, _SLOW_SECONDS)
    worker = await deployment.start_worker()
    await asyncio.gather(deployment.play_on(), replace_it())
    hold("the number of requests", deployment.requests, deployment.replay.requests + outlasts)


async def cancel_a_request(deployment: Deployment) -> None:
    replay, timeout = deployment.replay, _connect(deployment)
    stall, stores = _Stall(deployment), deployment.stores
    await deployment.start_worker()
    playing = asyncio.create_task(deployment.play_on())
    await stall.alone()
    playing.cancel()
    await asyncio.wait([playing])
    if replay.twist(60, "the client's database is down"):
        stores.fail(60)
        stores.hangs = replay.twist(50, "it hangs")
    async with within(2 * stores.hangs, "cancel"):
        await deployment.thread.cancel()
    async with within(timeout / 5 + 1, "interrupting the model"):
        await stall.ended.wait()
    stores.hangs = False
    async with within(60 + 1, "the result"):
        hold("the outcome", (await deployment.last_result()).outcome, "cancelled")


async def lose_the_database(deployment: Deployment) -> None:
    deployment.connect(recover_every=None)
    stores = (await deployment.start_worker()).stores
    replay = deployment.replay
    fewest = 2 * len(replay.record.sent) + replay.requests + 2 * len(replay.record.calls)
    stores.fail(_SLOW_SECONDS, after=replay.random.randrange(fewest))
    await deployment.play_on()
    hold("whether the outage began", stores.down_until > 0, True)
    longest = max((later - earlier for earlier, later in itertools.pairwise(stores.accesses)), default=0)
    hold("whether its steps were retried at most 5 s apart", longest < _LONGEST_RETRY_SECONDS + 0.1, True)
    hold("the number of requests", deployment.requests, deployment.replay.requests)


async def resolve_with_no_worker(deployment: Deployment) -> None:
    """Nothing that a client does may wait for one for long."""
    deployment.connect()
    call = await deployment.play_until_a_wait()
    await deployment.workers[0].stop()
    async with within(_QUERY_SECONDS, "lost_work"):
        hold("the lost work", await deployment.runtime.lost_work(deployment.key), [])
    number = len(deployment.receipts)
    if number < len(deployment.sent):
        await deployment.send()
    async with within(_QUERY_SECONDS, "a resolution"):
        hold("a resolution", await deployment.replay.resolve(deployment.thread, call), "accepted")
    await deployment.start_worker()
    await deployment.finish_run(number)


async def stop_in_an_outage(deployment: Deployment) -> None:
    deployment.connect()
    deployment.stores.fail(1)
    with raising("check_health while the database is down", InfrastructureError):
        await deployment.runtime.check_health()
    deployment.stores.recover()
    worker = await deployment.start_worker()
    worker.stores.fail(math.inf)
    await deployment.send()
    await asyncio.sleep(0.5)
    async with within(1, "stopping the worker"):
        await worker.stop()
    await deployment.start_worker()
    await deployment.play_on()
