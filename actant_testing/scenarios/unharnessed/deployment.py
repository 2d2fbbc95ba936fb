"""A client and workers, each with an `AgentRuntime` of its own, and what they do to play a case."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from actant.errors import InfrastructureError
from actant.runtime.activities.services import route_of
from actant.runtime.events import Event, event_from_json, event_to_json
from actant.runtime.runtime import AgentRuntime
from actant.runtime.stores import MemoryStores, Stores
from actant.runtime.stores.queries import RunResult
from actant.runtime.stores.records import CallRecord
from actant.runtime.temporal import TemporalSettings
from actant.runtime.threads import Receipt, Thread
from actant_testing.engines.watch import InlineExecutor
from actant_testing.scenarios.unharnessed.replay import (
    SETTLING_SECONDS,
    Replay,
    check_result,
    hold,
    options_of,
    raising,
    within,
)
from actant_testing.scenarios.unharnessed.services import Connection, ListingConnection, Temporal
from actant_testing.simulator.core.core import Core

RECOVERY_SECONDS = 10.0
"""Two of a worker's searches for lost work."""


@dataclass
class Worker:
    stores: Connection
    task: asyncio.Task[None]
    core: Core
    told_to_stop: asyncio.Event

    async def stop(self) -> None:
        self.told_to_stop.set()
        await asyncio.wait([self.task])


class Deployment:
    """The workers' sink brings their events to the client, as docs/events.md has it."""

    def __init__(self, replay: Replay, temporal: Temporal, tasks: asyncio.TaskGroup) -> None:
        self.replay, self.temporal, self._tasks = replay, temporal, tasks
        self.key, self.sent, self.database = replay.key, replay.record.sent, MemoryStores()
        self.settings = TemporalSettings()
        self.workers: list[Worker] = []
        self.receipts: list[Receipt] = []
        self.requests = 0
        """To the models, summaries aside."""
        self.before_request: Callable[[], Awaitable[None]] | None = None
        self._agent = replay.agent(self._before_turn)
        self._as_json = replay.twist(20, "events travel as JSON")

    def connect(self, *, listing: bool = True, **settings: Any) -> None:
        """Set up the client, under settings that all workers then share."""
        self.settings = replace(self.settings, **settings)
        self.stores = (ListingConnection if listing else Connection)(self.database)
        agents = [self._agent] * self.replay.random.randrange(2)
        self.runtime = AgentRuntime(self.temporal.client, self.stores, agents=agents, settings=self.settings)
        self.route = route_of(self.runtime.services.courier)
        named = self._agent.id if agents else self._agent
        self.thread = self.runtime.thread(named, self.key.thread_id, tenant=self.key.tenant)
        self._events = self.thread.events()

    def another_client(self, stores: Stores | None = None, **settings: Any) -> AgentRuntime:
        """It has no agents, and hears no events."""
        changed = replace(self.settings, **settings)
        return AgentRuntime(self.temporal.client, stores or self.database, settings=changed)

    def handle(self, client: AgentRuntime, thread_id: str | None = None) -> Thread:
        return client.thread(self.key.agent_id, thread_id or self.key.thread_id, tenant=self.key.tenant)

    def serve(self, stores: Stores, until: asyncio.Event | None = None, **options: Any) -> Awaitable[None]:
        hooks = replace(self.replay.hooks, sink=self)
        runtime = AgentRuntime(
            self.temporal.client, stores, agents=[self._agent], hooks=hooks, settings=self.settings
        )
        # Without a build id the SDK would hash every loaded module.
        options |= {"build_id": "actant-test", "workflow_task_executor": InlineExecutor()}
        return runtime.run_worker(until=until, **options)

    async def start_worker(self, **options: Any) -> Worker:
        async def run() -> None:
            await self.serve(stores, stop, **options)

        stores, stop = type(self.stores)(self.database), asyncio.Event()
        task = self._tasks.create_task(run())
        await asyncio.sleep(0)
        core: Any = self.temporal.server.matching.pollers[-1]
        self.workers.append(worker := Worker(stores, task, core, stop))
        return worker

    async def publish(self, event: Event) -> None:
        self.runtime.events.post(event_from_json(event_to_json(event)) if self._as_json else event)

    async def send(self, thread: Thread | None = None) -> None:
        """The case's next message."""
        sent, key = self.sent[len(self.receipts)], f"message {len(self.receipts) + 1}"
        send = (thread or self.thread).send
        self.receipts.append(await send(sent.message.content, idempotency_key=key, **options_of(sent)))

    async def play_on(self) -> None:
        """Do all that is left of the case, and check its ending."""
        replay, runtime = self.replay, self.runtime
        queues = bool(replay.accepted) and replay.twist(60, "messages are sent during waits")
        for number in range(1, len(self.sent) + 1):
            if len(self.receipts) < number:
                await self.send()
            await self.finish_run(number, queues=queues)
        hold("the lost work", await runtime.lost_work(self.key), [])
        await replay.check_rows(self.thread)
        routes = {each.route for each in await self.database.threads(self.key.tenant) if each.parent}
        hold("the subagents' routes", routes | {self.route}, {self.route})
        unknown = {call.id for call in await runtime.unknown_calls(tenant=self.key.tenant)}
        hold("the list of unknown calls", unknown, {c.id for c in replay.record.calls if _is_unknown(c)})

    async def play_until_a_wait(self) -> CallRecord:
        """The case must have one."""
        await self.start_worker()
        call = None
        while call is None:
            await self.send()
            call = await self.next_wait(len(self.receipts))
        await asyncio.sleep(SETTLING_SECONDS)
        return call

    async def finish_run(self, number: int, *, queues: bool = False) -> None:
        receipt = self.receipts[number - 1]
        while call := await self.next_wait(number):
            if self.replay.twist(30, "a wait for the result times out"):
                with raising("a wait for the result of a run that waits", TimeoutError):
                    await self.thread.result(receipt, timeout=0.001)
            if queues and len(self.receipts) == number < len(self.sent):
                await self.send()
            due = "accepted"
            if self.replay.twist(15, "Temporal is down at a resolution"):
                with self.temporal_down("a resolution"):
                    await self.replay.resolve(self.thread, call)
                due = "duplicate"
            hold("a resolution", await self.replay.resolve(self.thread, call), due)
        async with within(0, "the result of a closed run"):
            check_result(await self.thread.result(receipt), self.sent[number - 1])

    async def next_wait(self, run: int) -> CallRecord | None:
        """None once the run has closed."""
        async for event in self._events:
            if event.type == "run_finished" and (event.origin.thread, event.run.number) == (self.key, run):
                break
            if event.type == "call_waiting":
                waiting = await self.runtime.waiting_calls(tenant=self.key.tenant)
                if event.call.id in (each.id for each in waiting):
                    return event.call
        return None

    async def last_result(self) -> RunResult:
        return await self.thread.result(self.receipts[-1])

    @contextlib.contextmanager
    def temporal_down(self, what: str) -> Iterator[None]:
        self.temporal.is_down = True
        with raising(f"{what} while Temporal is down", InfrastructureError):
            yield
        self.temporal.is_down = False

    async def _before_turn(self) -> None:
        self.requests += 1
        if self.before_request:
            await self.before_request()


def _is_unknown(call: CallRecord) -> bool:
    if call.reversal and call.reversal.state in ("undone", "unknown"):
        return call.reversal.state == "unknown"
    return bool(
        call.result and call.result.reason == "outcome_unknown" and not (call.wait and call.wait.child)
    )
