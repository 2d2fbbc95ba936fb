"""`AgentRuntime`: agents on Temporal. API processes and workers use this same class."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from actant.agents import Agent, AgentResolver, to_resolver
from actant.identity import ThreadKey, check_tenant
from actant.runtime.activities import Services, run_step
from actant.runtime.events import EventHub
from actant.runtime.hooks import Hooks
from actant.runtime.stores import Stores
from actant.runtime.stores.records import CallRecord, WaitKind
from actant.runtime.temporal import TemporalCourier, TemporalSettings
from actant.runtime.temporal.worker import build_worker
from actant.runtime.threads import Thread


class AgentRuntime:
    """The client brings the namespace, TLS, keys and interceptors; no other connection is opened.

    Only workers need `agents` and `hooks`. Every process must be given the same stores.
    """

    def __init__(
        self,
        client: Client,
        stores: Stores,
        *,
        agents: Iterable[Agent] | AgentResolver = (),
        hooks: Hooks | None = None,
        settings: TemporalSettings | None = None,
    ) -> None:
        hooks = hooks or Hooks()
        self.client = client
        self.stores = stores
        self.settings = settings or TemporalSettings()
        self.events = EventHub(hooks.sink)
        courier = TemporalCourier(client, self.settings)
        self.services = Services(stores, to_resolver(agents), courier, self.events, hooks)

    def thread(self, agent: Agent | str, thread_id: str, *, tenant: str) -> Thread:
        """A handle. The thread itself comes into being with its first message."""
        key = ThreadKey(tenant, agent if isinstance(agent, str) else agent.id, thread_id)
        return Thread(key, self.stores, self.services.courier, self.events)

    async def waiting_calls(self, *, tenant: str) -> list[CallRecord]:
        """Every call of a tenant that waits for a person."""
        check_tenant(tenant)
        waiting = await self.stores.waiting_calls(tenant)
        return [
            c for c in waiting if c.wait and c.wait.kind is not WaitKind.SUBAGENT and c.resolution is None
        ]

    def worker(self, **options: Any) -> Worker:
        """A Temporal worker for `async with`. The options are those of Temporal's `Worker`."""
        return build_worker(
            self.client, self.settings.task_queue, partial(run_step, self.services), **options
        )

    async def run_worker(self, *, until: asyncio.Event | None = None, **options: Any) -> None:
        """Serve threads until the event is set or this is cancelled, then let the steps in flight finish."""
        if check_schema := getattr(self.stores, "check_schema", None):
            await check_schema()
        try:
            async with self.worker(**options):
                await (until or asyncio.Event()).wait()
        finally:
            await self.events.flush()
