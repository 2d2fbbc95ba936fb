"""One thread of the stores under test, and short ways to bring it into a given state."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Concatenate
from uuid import uuid4

from actant.identity import Sender, ThreadKey, mint_call_id, mint_run_id
from actant.messages import Message, Role, ToolCall, Usage
from actant.runtime.stores import Rows, Stores
from actant.runtime.stores.protocols import P, T
from actant.runtime.stores.records import (
    Attempt,
    CallRecord,
    Entry,
    InboundRecord,
    RunRecord,
    ThreadRecord,
    Wait,
    WaitKind,
)
from actant.runtime.stores.rules import calls, inbox, lookup, runs, turns

SENDER = Sender("user-1", ("orders:write",))
APPROVAL = Wait(WaitKind.APPROVAL, "Go ahead?")
FIRST, SECOND = Attempt(1, "first"), Attempt(2, "second")
RACERS = 8


@dataclass(frozen=True)
class Snapshot:
    thread: ThreadRecord | None = None
    runs: tuple[RunRecord, ...] = ()
    calls: tuple[CallRecord, ...] = ()
    entries: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, rows: Rows) -> "Snapshot":
        return cls(rows.thread(), tuple(rows.runs()), tuple(rows.calls()), tuple(rows.entries()))


async def race(attempts: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but an error leaves nothing running."""
    outcomes: list[Any] = await asyncio.gather(*attempts, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes


class Probe:
    def __init__(self, stores: Stores, key: ThreadKey | None = None) -> None:
        self.stores = stores
        self.key = key or ThreadKey(f"tenant-{uuid4().hex}", "agent", "thread")
        self.run_id = mint_run_id(self.key, 1)

    def beside(self, **changes: str) -> "Probe":
        return Probe(self.stores, replace(self.key, **changes))

    async def write(self, rule: Callable[Concatenate[Rows, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.stores.write(self.key, rule, *args, **kwargs)

    async def read(self, query: Callable[Concatenate[Rows, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.stores.read(self.key, query, *args, **kwargs)

    async def snapshot(self) -> Snapshot:
        return await self.read(Snapshot.of)

    async def texts(self) -> list[str]:
        return [entry.message.content for entry in await self.read(lambda rows: rows.entries())]

    async def call(self, call_id: str) -> CallRecord:
        return await self.read(lookup.get_call, call_id)

    async def receive(self, message_id: str, text: str | None = None) -> tuple[InboundRecord, bool]:
        message = Message(Role.USER, message_id if text is None else text)
        return await self.write(inbox.receive_message, message_id, message, SENDER)

    async def open(self, message_id: str = "hello") -> runs.Opening:
        await self.receive(message_id)
        return await self.write(runs.open_run, [message_id])

    async def take_turn(self, text: str = "", *, width: int = 0, turn: int = 1) -> Entry | None:
        made = tuple(ToolCall(mint_call_id(self.run_id, turn, i), "tool", {"n": i}) for i in range(width))
        message = Message(Role.ASSISTANT, text, made)
        return await self.write(turns.append_turn, self.run_id, turn, message, Usage(10, 1))

    async def requested(self, width: int = 1) -> Sequence[str]:
        """Open a run whose first turn makes this many calls. Returns their ids."""
        await self.open()
        await self.take_turn(width=width)
        return [mint_call_id(self.run_id, 1, index) for index in range(width)]

    async def waiting(self) -> str:
        [call_id] = await self.requested()
        await self.write(calls.admit_call, call_id, APPROVAL)
        return call_id

    async def start(self, call_id: str, reversible: bool | None = None) -> None:
        await self.write(calls.admit_call, call_id, None)
        await self.write(calls.claim_call, call_id, FIRST, False, reversible)

    async def running(self, reversible: bool | None = None) -> str:
        [call_id] = await self.requested()
        await self.start(call_id, reversible)
        return call_id
