"""The database and the Temporal that a deployment runs on. Each can be made to fail."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Concatenate

from temporalio.service import RPCError, RPCStatusCode

from actant.errors import StoreUnavailableError
from actant.identity import ThreadKey
from actant.runtime.stores import MemoryStores
from actant.runtime.stores.protocols import P, Rows, T
from actant.runtime.stores.records import CallRecord, ThreadRecord
from actant_testing.history.replaying import quiet_runtime
from actant_testing.simulator.manual import ManualSimulation
from actant_testing.simulator.scheduler import Scheduler

SIGNAL_WITH_START = "signal_with_start_workflow_execution"


def now() -> float:
    return asyncio.get_running_loop().time()


class Connection:
    """One process's connection to a store that has only the methods which every store must."""

    def __init__(self, database: MemoryStores) -> None:
        self.database = database
        self.hangs = False
        self.accesses: list[float] = []
        """When each was tried."""
        self._outage, self.down_until = (math.inf, 0.0), -math.inf

    def fail(self, seconds: float, *, after: int = 0) -> None:
        """The outage begins once so many more accesses have gone well."""
        self._outage = len(self.accesses) + after, seconds

    def recover(self) -> None:
        self._outage, self.down_until = (math.inf, 0.0), -math.inf

    async def write(
        self, key: ThreadKey, rule: Callable[Concatenate[Rows, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def until_the_commit(rows: Rows) -> T:
            value = rule(rows, *args, **kwargs)
            if is_down:
                raise StoreUnavailableError("the database is down")
            return value

        is_down = await self._connect()
        return await self.database.write(key, until_the_commit)

    async def read(
        self, key: ThreadKey, query: Callable[Concatenate[Rows, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if await self._connect():
            raise StoreUnavailableError("the database is down")
        return await self.database.read(key, query, *args, **kwargs)

    async def threads(self, tenant: str) -> Sequence[ThreadRecord]:
        return await self.database.threads(tenant)

    async def waiting_calls(self, tenant: str) -> Sequence[CallRecord]:
        return await self.database.waiting_calls(tenant)

    async def _connect(self) -> bool:
        """Returns whether this access is to fail. A write does so at its commit, and must be rolled back."""
        if len(self.accesses) == self._outage[0]:
            self.down_until = now() + self._outage[1]
        self.accesses.append(now())
        if (is_down := now() < self.down_until) and self.hangs:
            await asyncio.sleep(self.down_until - now())
        return is_down


class ListingConnection(Connection):
    async def unfinished_threads(self) -> Sequence[ThreadRecord]:
        if now() < self.down_until:
            raise StoreUnavailableError("the database is down")
        return await self.database.unfinished_threads()

    async def unknown_calls(self, tenant: str) -> Sequence[CallRecord]:
        return await self.database.unknown_calls(tenant)


@dataclass(frozen=True)
class Request:
    time: float
    name: str
    workflow_id: str


class Temporal(ManualSimulation):
    """Its failures are those of clients' requests. Workers go on polling."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(quiet_runtime(), scheduler)
        self.is_down = False
        self.starts_nothing = False
        """It takes a signal-with-start, which has no effect."""
        self.requests: list[Request] = []

    async def call(self, rpc: str, request: Any, timeout: timedelta | None) -> Mapping[str, Any]:
        named = getattr(request, "execution", None) or getattr(request, "workflow_execution", request)
        self.requests.append(Request(now(), rpc, getattr(named, "workflow_id", "")))
        if self.is_down:
            raise RPCError("the service is unavailable", RPCStatusCode.UNAVAILABLE, b"")
        if self.starts_nothing and rpc == SIGNAL_WITH_START:
            return {}
        try:
            async with asyncio.timeout(timeout.total_seconds() if timeout else None):
                return await super().call(rpc, request, timeout)
        except TimeoutError:
            raise RPCError("Timeout expired", RPCStatusCode.CANCELLED, b"") from None
