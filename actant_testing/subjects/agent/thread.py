"""A thread under test. After each action the system runs until nothing more can happen."""

import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from actant.calls import CallState
from actant.content import JsonObject
from actant.errors import DefinitionError, SelfApprovalError
from actant.identity import ThreadKey
from actant.messages import Media, Message, Role
from actant.runtime.stores.records import CallRecord, ResolveOutcome
from actant.runtime.threads import Receipt
from actant.suggesting import nearest
from actant_testing.errors import SetupError
from actant_testing.record import Violation
from actant_testing.subjects.agent.awaiting import action
from actant_testing.subjects.agent.client import HarnessClient
from actant_testing.subjects.agent.expectations import Expected, NoSuchCall, ThreadView, status_of
from actant_testing.subjects.agent.holds import MODEL

if TYPE_CHECKING:
    from actant_testing.subjects.agent.harness import Harness

_BY_NAME = ("executions", "results", "reversals", "events")


class HarnessThread:
    """A call is named by its scripted id, or by its tool's name where that is unambiguous."""

    def __init__(self, harness: "Harness", client: HarnessClient, view: ThreadView) -> None:
        self.key = client.key
        self.client = client
        """The handle that an application would hold."""
        self._harness, self._actions = harness, harness._actions
        self._observer = harness.scheduler.observer
        self._view = view

    @action
    async def send(
        self,
        text: str,
        *,
        id: str | None = None,
        media: Iterable[Media] = (),
        user: str | None = None,
        scopes: Iterable[str] = (),
        grant_id: str | None = None,
        trace_id: str | None = None,
    ) -> Receipt:
        """`id` is the message's idempotency key."""
        return await self.client.send(
            text,
            idempotency_key=id,
            media=media,
            user=user,
            scopes=scopes,
            grant_id=grant_id,
            trace_id=trace_id,
        )

    @action
    async def approve(self, call: str, *, by: str | None = None) -> ResolveOutcome:
        """An approval that a policy refuses as the requester's own is a conflict, and the call goes on waiting."""

        async def approve(call_id: str) -> ResolveOutcome:
            try:
                return await self.client.approve(call_id, by=by)
            except SelfApprovalError as refusal:
                self._observer.incident("refused", str(refusal))
                await self._harness.settle()
                return ResolveOutcome.CONFLICT

        return await self._resolve(call, approve)

    @action
    async def reject(self, call: str, reason: str = "") -> ResolveOutcome:
        return await self._resolve(call, lambda call_id: self.client.reject(call_id, reason))

    @action
    async def answer(self, call: str, value: Any) -> ResolveOutcome:
        return await self._resolve(call, lambda call_id: self.client.answer(call_id, value))

    @action
    async def cancel(self, *, agent: str | None = None) -> None:
        """With `agent`, cancel the run of that subagent alone."""
        with self._naming(skippable=True):
            await self.client.of(self._thread_of(agent)).cancel()

    @action
    async def terminate(self, *, agent: str | None = None) -> None:
        """Terminate the thread's workflow on Temporal, or a subagent's. The workers notice after a `wait` of 10 s."""
        await self._stop_workflow(agent, "terminate")

    @action
    async def cancel_workflow(self, *, agent: str | None = None) -> None:
        """As `temporal workflow cancel` does, which is not how a run is meant to be cancelled."""
        await self._stop_workflow(agent, "cancel_workflow")

    @action
    async def release(self, call: str) -> None:
        """Let a held body, or with "model" a held model request, finish: even as a zombie."""
        holds = self._harness.holds
        async with self._harness.acting():
            with self._naming(skippable=True):
                held = MODEL if call == MODEL else self._pick(call, lambda each: holds.is_holding(each.id)).id
                if held not in holds.ever_held and (
                    held == MODEL or self._view.mirror.calls[held].state.terminal
                ):
                    raise NoSuchCall(f"'{call}' was never held, so there is nothing to release")
                self._observer.incident("release", held)
                holds.release(held)

    def expect(self, **expected: Unpack[Expected]) -> None:
        """Check now. The keys are those of a scenario's `expect`."""
        for key in expected:
            if key not in Expected.__annotations__:
                raise SetupError(f"expect has no key '{key}'{nearest(key, Expected.__annotations__)}")
            if key in _BY_NAME and not isinstance(expected.get(key), Mapping):
                raise SetupError(f"expect's {key} is a dict by name, not {expected.get(key)!r}")
        if isinstance(expected.get("errors"), str):
            raise SetupError("expect's errors is a list of texts")
        self._harness.scheduler.suspicions.expected(self._view, expected)
        if self._harness.check_expectations and (shortfalls := self._view.shortfalls(expected)):
            raise self._harness.failure(shortfalls)

    @property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self._view.mirror.entries.get(self.key, ())]

    @property
    def transcript(self) -> list[JsonObject]:
        """As in `--json` output. It is the same on every run and every engine, so it suits a snapshot."""
        return [message.to_dict() for message in self.messages]

    @property
    def runs(self) -> list[str]:
        return self._view.runs

    @property
    def calls(self) -> list[CallRecord]:
        """This thread's and its subagents'."""
        return self._view.calls

    @property
    def executions(self) -> Counter[str]:
        return self._view.executions

    @property
    def model_calls(self) -> int:
        return self._view.model_calls

    @property
    def reply(self) -> str:
        return self._view.reply

    @property
    def user_messages(self) -> list[str]:
        return self._view.texts(Role.USER)

    def call(self, name: str) -> CallRecord:
        with self._naming():
            return self._view.call(name)

    def status(self, name: str) -> str:
        """A call's reason if it has one, else its state."""
        return status_of(self.call(name))

    async def _resolve(
        self, name: str, resolve: Callable[[str], Awaitable[ResolveOutcome]]
    ) -> ResolveOutcome:
        with self._naming(skippable=True):
            return await resolve(self._pick(name, lambda each: each.state is CallState.WAITING).id)
        await self._harness.settle()
        return ResolveOutcome.CONFLICT

    async def _stop_workflow(self, agent: str | None, how: str) -> None:
        async with self._harness.acting():
            with self._naming(skippable=True):
                key = self._thread_of(agent)
                self._observer.incident(how, agent or "")
                await self._harness.scheduler.stop_workflow(key, how)

    def _thread_of(self, agent: str | None) -> ThreadKey:
        """The first of a subagent's threads that is at work, or else its last."""
        if agent is None:
            return self.key
        rows = [row for key, row in self._view.mirror.threads.items() if self._view.includes(key)]
        if not (started := [row for row in rows if row.key.agent_id == agent]):
            known = [row.key.agent_id for row in rows]
            raise NoSuchCall(f"no subagent '{agent}' has been started{nearest(agent, known)}")
        return next((row for row in started if row.open_run), started[-1]).key

    def _pick(self, name: str, fits: Callable[[CallRecord], bool]) -> CallRecord:
        """A tool that was called several times still names the one call that the action can be meant for."""
        fitting = [call for call in self._view.named(name) if fits(call)]
        return self._view.call(name, fitting[:1] if self._harness.lenient else fitting)

    @contextlib.contextmanager
    def _naming(self, *, skippable: bool = False) -> Iterator[None]:
        try:
            yield
        except (NoSuchCall, DefinitionError) as error:
            if not (skippable and self._harness.lenient):
                name = "no-such-call" if isinstance(error, NoSuchCall) else "step-refused"
                raise self._harness.failure([Violation(name, str(error))]) from None
