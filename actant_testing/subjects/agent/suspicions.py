"""What would let a wrong test pass: errors that the runtime absorbs, and parts of the test that were never used."""

import asyncio
import reprlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from actant.agents import Agent
from actant.errors import OutcomeUnknown, ProviderError, ProviderUnavailableError, describe
from actant.runtime.events import Event, EventSink
from actant.runtime.stores.records import CallRecord
from actant.suggesting import nearest
from actant.tools.admission import Decision
from actant_testing.bodies import BODY_FAULTS
from actant_testing.fakes.model import ScriptedModel
from actant_testing.faults import FAULT_KINDS
from actant_testing.guard import Guard, Stopped
from actant_testing.record import AttemptSeen, Record
from actant_testing.subjects.agent.expectations import Expected, ThreadView
from actant_testing.verdicts import (
    ASSERTION_FAILED,
    UNEXPECTED_ERROR,
    Violation,
    is_assertion,
    unawaited,
    violation_of,
)

T = TypeVar("T")

_ERROR_STATUSES = ("failed", "error")
_ANSWERS: dict[str, tuple[Any, str]] = {
    "gate": (str | None, "a reason or None"),
    "media": (bytes | bytearray | memoryview | None, "bytes or None"),
    **dict.fromkeys(("agent policy", "tool policy"), (Decision, "Allow, Deny or RequireApproval")),
}


@dataclass(frozen=True)
class _Raised:
    what: str
    attempt: AttemptSeen | None
    text: str
    violation: Violation


class Suspicions:
    """Those of one test."""

    def __init__(self, record: Record, patience: float) -> None:
        self._record = record
        self._guard = Guard(patience, self._stopped)
        self.errors: list[str] = []
        self._raised: list[_Raised] = []
        self._expectations: list[tuple[ThreadView, Expected]] = []
        self._scripts: list[tuple[str, ScriptedModel]] = []
        self._added: list[tuple[Agent, str]] = []
        self._closed = False

    async def watch(self, what: str, attempt: AttemptSeen | None, work: Callable[[], Awaitable[T]]) -> T:
        """Run users' code, and note what it raises before the runtime makes a result of that."""
        try:
            with self._guard.running(what):
                value = await work()
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt):
            raise
        except Stopped as error:
            raise RuntimeError(str(error)) from None
        except BaseException as error:
            self.note(what, attempt, error)
            if is_assertion(error) and not isinstance(error, Exception):  # as from `pytest.fail`
                raise AssertionError(str(error)) from error
            raise
        if isinstance(value, Coroutine):
            warning = unawaited(what, value)
            self._record.warn(warning.invariant, warning.message)
            value.close()
        elif isinstance(value, Exception) and not isinstance(value, OutcomeUnknown) and _is_a_body(attempt):
            self._note_value(what, attempt, describe(value), "which counts as raising it")
        return value

    def _note_value(self, what: str, attempt: AttemptSeen | None, text: str, why: str) -> None:
        warning = Violation(
            UNEXPECTED_ERROR, f"{what} returned {text}, {why}", attempt.call_id if attempt else None
        )
        self._raised.append(_Raised(what, attempt, text, warning))

    def note(self, what: str, attempt: AttemptSeen | None, error: BaseException) -> None:
        if not self._closed and not isinstance(error, ProviderError | ProviderUnavailableError):
            violation = violation_of(error, what, attempt.call_id if attempt else None)
            self.errors.append(describe(error))
            self._raised.append(_Raised(what, attempt, describe(error), violation))

    def sink(self, sink: EventSink | None) -> EventSink | None:
        return sink and _Sink(self, sink)

    def expected(self, view: ThreadView, expected: Expected) -> None:
        self._expectations.append((view, expected))

    def scripted(self, family: Mapping[str, Agent]) -> None:
        for name, agent in family.items():
            if isinstance(agent.model, ScriptedModel):
                self._scripts.append((name, agent.model))

    def overridden(self, agent: Agent, names: Iterable[str]) -> None:
        self._added += [(agent, name) for name in names if agent.tools and agent.tool(name) is None]

    def judge(self, *, complete: bool) -> list[Violation]:
        """Warn, and return what fails the test. `complete`: it ran to its end, with no fault that a search added."""
        failures = []
        record = self._record
        for seen in record.hooks:
            kinds, due = _ANSWERS.get(seen.hook, (object, ""))
            if seen.ended and not seen.error and not isinstance(seen.value, kinds):
                text = reprlib.repr(seen.value)
                self._note_value(f"the {seen.hook}", record.attempts[seen.attempt], text, f"not {due}")
        faults = (each for each in record.incidents if each.kind in (*FAULT_KINDS, *BODY_FAULTS))
        # In these attempts the fault is an error's likely cause.
        struck = {record.attempts[each.attempt].at for each in faults if each.attempt is not None}
        struck |= _outrun_by_a_zombie(record)
        starts = (*record.effects, *record.undos, *record.inquiries)
        declared = {(record.attempts[each.attempt].at, each.error) for each in starts if each.unknown}
        declared |= _outages_that_passed(record)
        for raised in self._raised:
            if raised.attempt and (raised.attempt.at, raised.text) in declared:
                continue
            if any(_names(view, expected, raised) for view, expected in self._expectations):
                continue
            if (violation := raised.violation).invariant == ASSERTION_FAILED:
                failures.append(violation)
            elif not (raised.attempt and raised.attempt.at in struck):
                record.warn(violation.invariant, violation.message, violation.call_id, violation.detail)
        if complete:
            self._warn_of_unused()
            self._warn_of_blocked()
        return failures

    def close(self) -> None:
        self._closed = True
        self._guard.close()

    def _stopped(self, violation: Violation) -> None:
        if violation not in self._record.problems:
            self._record.problems.append(violation)

    def _warn_of_blocked(self) -> None:
        """A script's call that misses its tool is more often a slip than the point of the test."""
        scripted = {name for name, _ in self._scripts}
        calls = [each for each in self._record.calls if each.thread.agent_id in scripted]
        missed = [e for e in calls if e.result and e.result.reason in ("unknown_tool", "invalid_arguments")]
        last_hit = {(each.run_id, each.name): each.turn for each in calls if each not in missed}
        for call in missed:
            if any(_covers(view, expected, call) for view, expected in self._expectations):
                continue
            if call.result and last_hit.get((call.run_id, call.name), 0) <= call.turn:
                message = f"the script's call of {call.name} never ran: {call.result.content:.300}"
                self._record.warn("blocked-call", message, call.id)

    def _warn_of_unused(self) -> None:
        called = {call.name for call in self._record.calls}
        for agent, name in self._added:
            if name not in called:
                hint = nearest(name, [tool.name for tool in agent.tools])
                message = f"'{name}' replaces no tool of {agent.id}, and was never called{hint}"
                self._record.warn("unused-override", message)
        if any(
            run.outcome and run.outcome.aborted for each in self._record.threads.values() for run in each.runs
        ):
            return  # a script may well go on past a failure or a cancellation
        stopped = {name for view, expected in self._expectations for name in _meant_to_stop(view, expected)}
        for name, model in self._scripts:
            if name not in stopped and (unused := model.unused_turns()):
                turns = f"turn {unused[0]}" if len(unused) == 1 else f"turns {unused[0]} to {unused[-1]}"
                self._record.warn(
                    "unused-turns", f"the model of {name} was never asked for {turns} of its script"
                )


@dataclass(frozen=True)
class _Sink:
    suspicions: Suspicions
    sink: EventSink

    async def publish(self, event: Event) -> None:
        await self.suspicions.watch("the event sink", None, lambda: self.sink.publish(event))


def _covers(view: ThreadView, expected: Expected, call: CallRecord) -> bool:
    """Whether the expectation says how this call ends. A list of calls is of the thread's own."""
    calls = expected.get("calls", {})
    if not isinstance(calls, Mapping) and call.thread == view.key:
        return True
    named = {*(calls if isinstance(calls, Mapping) else ()), *expected.get("results", {})}
    return view.includes(call.thread) and not named.isdisjoint(view.mirror.names(call.id))


def _is_a_body(attempt: AttemptSeen | None) -> bool:
    return attempt is not None and attempt.step in ("execute_tool", "compensate_tool")


def _meant_to_stop(view: ThreadView, expected: Expected) -> set[str]:
    """The agents that ended waiting or exhausted, as this expectation has it."""
    calls = expected.get("calls", ())
    waiting = {call.thread.agent_id for call in view.calls if call.state == "waiting"}
    stopped = waiting if "waiting" in (calls.values() if isinstance(calls, Mapping) else calls) else set()
    exhausted = "exhausted" in expected.get("runs", ()) and view.runs[-1:] == ["exhausted"]
    return stopped | {view.key.agent_id} if exhausted else stopped


def _outages_that_passed(record: Record) -> set[tuple[int, str | None]]:
    """A policy, gate or media resolver that meets an outage is asked again, and these then answered."""
    asked = [(seen, record.attempts[seen.attempt]) for seen in record.hooks if seen.hook in _ANSWERS]
    answered = {(seen.hook, attempt.label) for seen, attempt in asked if seen.ended and not seen.error}
    return {
        (attempt.at, seen.error)
        for seen, attempt in asked
        if seen.error_kind == "outage" and (seen.hook, attempt.label) in answered
    }


def _outrun_by_a_zombie(record: Record) -> set[int]:
    """The attempts of calls that stalled and yet completed. The loser of that race may well meet a duplicate."""
    pauses = (each.attempt for each in record.incidents if each.kind == "pause")
    stalled = {record.attempts[index].call_id for index in pauses if index is not None}
    won = {call.id for call in record.calls if call.id in stalled and call.state == "completed"}
    return {each.at for each in record.attempts if each.call_id in won and each.step == "execute_tool"}


def _names(view: ThreadView, expected: Expected, raised: _Raised) -> bool:
    """Whether an expectation says that this error is meant: by its text, or by what must come of it."""
    if any(text in raised.text for text in expected.get("errors", ())):
        return True
    attempt = raised.attempt
    if attempt is None or not view.includes(attempt.thread):
        return False
    if (call := view.mirror.calls.get(attempt.call_id or "")) is None:
        if attempt.step == "finalize_run":
            return bool(expected.get("events", {}).get("handler_failed"))
        return "failed" in expected.get("runs", ())
    names = view.mirror.names(call.id)
    if attempt.step == "compensate_tool":
        return any(expected.get("reversals", {}).get(name) == "failed" for name in names)
    statuses = expected.get("calls", {})
    if not isinstance(statuses, Mapping):
        own = [each.id for each in view.calls if each.thread == view.key]
        statuses = dict(zip(own, statuses, strict=False))
    texts = [str(text) for name, text in expected.get("results", {}).items() if name in names]
    failed = any(str(statuses.get(name)).lower() in _ERROR_STATUSES for name in names)
    return failed or any(text and text in raised.text for text in texts)
