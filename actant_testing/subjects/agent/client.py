"""An application's handle on a thread under test: what it does is recorded, and the system then settles."""

import itertools
import math
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from actant.content import clean_text
from actant.durations import Duration, to_seconds
from actant.errors import (
    DefinitionError,
    InfrastructureError,
    KeyReusedError,
    NotFoundError,
    SelfApprovalError,
)
from actant.identity import Sender, ThreadKey, mint_message_id
from actant.messages import Media, Message, Role
from actant.runtime.events import EventHub
from actant.runtime.results import with_typed_output
from actant.runtime.stores import queries
from actant.runtime.stores.queries import RunResult
from actant.runtime.stores.records import ResolveOutcome
from actant.runtime.threads import Receipt, Thread
from actant.workflows import ActivityContext
from actant_testing.record import AttemptSeen, ClientView, Resolved, Sent, Stopped, Violation, as_it_stands
from actant_testing.subjects.agent.awaiting import action
from actant_testing.subjects.agent.client_ports import ClientCall, ClientDied, ClientPorts, current_call

if TYPE_CHECKING:
    from actant_testing.subjects.agent.harness import Harness

T = TypeVar("T")


class HarnessClient(Thread):
    def __init__(self, harness: "Harness", key: ThreadKey, ports: ClientPorts, hub: EventHub) -> None:
        super().__init__(key, ports, ports, hub)
        self._ports = ports
        self._harness, self._actions = harness, harness._actions
        self._observer = harness.scheduler.observer
        self._sends = itertools.count(1)
        self._subscription = self.events()

    def of(self, key: ThreadKey) -> "HarnessClient":
        """A handle on this thread, or on one of its subagents'."""
        return self if key == self.key else HarnessClient(self._harness, key, self._ports, self._hub)

    async def take_last_look(self) -> None:
        """Record what the handle says now that the test is over, so that the invariants can judge that too."""
        record = self._observer.record
        for sent in record.sent:
            if sent.thread == self.key:
                sent.delivered_at = self._observer.deliveries.get((self.key, sent.message_id))
                if await self._stores.read(self.key, queries.message_result, sent.message_id):
                    sent.result = await super().result(Receipt(sent.message_id))
        self._subscription.close()
        heard = len([event async for event in self._subscription])
        waiting = [call.id for call in await self.waiting_calls()]
        record.views[self.key] = ClientView(waiting, await self.state(), await self.messages(1), heard)

    @action
    async def send(
        self,
        text: str,
        *,
        idempotency_key: str | None = None,
        media: Iterable[Media] = (),
        user: str | None = None,
        scopes: Iterable[str] = (),
        grant_id: str | None = None,
        trace_id: str | None = None,
    ) -> Receipt:
        # A random key would make each run's record different.
        unkeyed, media = f"unkeyed {next(self._sends)}", tuple(media)
        scopes = scopes if isinstance(scopes, str) else tuple(scopes)
        key = unkeyed if idempotency_key is None else idempotency_key
        send = partial(
            super().send,
            text,
            idempotency_key=key,
            media=media,
            user=user,
            scopes=scopes,
            grant_id=grant_id,
            trace_id=trace_id,
        )

        def as_sent(at: int, time: float, message_id: str) -> Sent:
            message = Message(Role.USER, clean_text(text), media=media)
            return Sent(
                at, time, self.key, message_id, message, Sender(user, tuple(scopes), grant_id, trace_id)
            )

        def note(call: ClientCall, receipt: Receipt | None) -> Sent | None:
            if call.stored is None:
                return None
            sent = as_sent(call.seen.at, call.seen.time, call.stored[0].id)
            sent.duplicate = receipt.duplicate if receipt else None
            self._observer.record.sent.append(sent)
            return sent

        try:
            return await self._make("send", send, note) or Receipt(mint_message_id(key))
        except KeyReusedError:
            self._observer.record.refusals.append(as_sent(*self._observer.stamp(), mint_message_id(key)))
            raise

    async def result(self, receipt: Receipt, *, timeout: Duration | None = None) -> RunResult:
        """Only another task of the test can close a run that is still open, so the wait is bounded."""
        patience = self._harness.patience
        try:
            result = await super().result(
                receipt, timeout=patience if timeout is None else min(to_seconds(timeout), patience)
            )
            return await with_typed_output(result, self._harness.scheduler.services[self.key].agents)
        except TimeoutError:
            if timeout is not None:
                raise
        why = f"the result was awaited for {patience:g} s, but the run cannot close until the test acts"
        raise self._harness.failure([Violation("step-refused", why)])

    @action
    async def approve(self, call_id: str, *, by: str | None = None) -> ResolveOutcome:
        return await self._record(call_id, "approve", None, partial(super().approve, call_id, by=by), by)

    @action
    async def reject(self, call_id: str, reason: str = "", *, by: str | None = None) -> ResolveOutcome:
        reject = partial(super().reject, call_id, reason, by=by)
        return await self._record(call_id, "reject", reason, reject, by)

    @action
    async def answer(self, call_id: str, value: object, *, by: str | None = None) -> ResolveOutcome:
        value = as_it_stands(value)
        return await self._record(
            call_id, "answer", value, partial(super().answer, call_id, value, by=by), by
        )

    @action
    async def cancel(self) -> None:
        def note(call: ClientCall, _: None) -> Stopped:
            self._observer.record.stops.append(
                stop := Stopped(call.seen.at, call.seen.time, self.key, "cancel")
            )
            return stop

        await self._make("cancel", super().cancel, note)

    async def _record(
        self,
        call_id: str,
        kind: str,
        value: object,
        resolve: Callable[[], Awaitable[ResolveOutcome]],
        by: str | None,
    ) -> ResolveOutcome:
        observer, outcomes = self._observer, [ResolveOutcome.CONFLICT]

        def note(call: ClientCall, outcome: ResolveOutcome | None) -> Resolved | None:
            if outcome is None and call.stored is None:
                return None
            outcomes.append(outcome or call.stored[0])
            thread = observer.mirror.calls[call_id].thread
            resolved = Resolved(
                call.seen.at, call.seen.time, thread, call_id, kind, outcomes[-1].value, value, by=by
            )
            observer.record.resolutions.append(resolved)
            return resolved

        try:
            await self._make(kind, resolve, note)
        except DefinitionError as error:
            if isinstance(error, SelfApprovalError) or " waits for " in str(error):
                thread, name = observer.mirror.calls[call_id].thread, type(error).__name__
                observer.record.refusals.append(
                    Resolved(*observer.stamp(), thread, call_id, kind, name, by=by)
                )
            raise
        except NotFoundError:
            if (call := observer.mirror.calls.get(call_id)) and observer.mirror.root(call.thread) == self.key:
                observer.problem("admission-obeyed", f"{kind} did not find the call of {call.name}")
            raise
        return outcomes[-1]

    async def _make(
        self,
        name: str,
        request: Callable[[], Awaitable[T]],
        note: Callable[[ClientCall, T | None], Sent | Resolved | Stopped | None],
    ) -> T | None:
        """Make a call. After a fault, repeat it as the manual says, unless the fault says never: then give None."""
        observer, unanswered = self._observer, list[Sent | Resolved | Stopped]()
        label, context = observer.label_client_call(name), ActivityContext(run_id="", tenant=self.key.tenant)
        while True:
            async with self._harness.acting(settling=False):
                if name == "cancel":
                    observer.incident("cancel")
                call = ClientCall(
                    AttemptSeen(*observer.stamp(), self.key, name, label, 1, 0, context, None, None)
                )
                token = current_call.set(call)
                try:
                    value = await request()
                except (ClientDied, InfrastructureError):
                    if call.struck is None:
                        raise
                    unanswered += filter(None, [note(call, None)])
                    wake: str | None = call.struck.wake
                else:
                    note(call, value)
                    wake = None
                finally:
                    current_call.reset(token)
            for each in unanswered:
                each.repeated_at = math.inf if wake else call.seen.at
            if wake == "never":
                observer.lose_work()
            if wake != "retry":
                await self._harness.settle()
            if wake in (None, "never"):
                return None if wake else value
