"""Why a call may end as it did (docs/concepts.md, docs/subagents.md). A fault excuses only what it touched."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from actant.messages import Media, ToolResult
from actant.runtime.stores.records import CallRecord, Wait
from actant_testing.record import Effect
from actant_testing.subjects.agent.invariants.facts import Facts, reason_of
from actant_testing.subjects.agent.invariants.reference import unknowns
from actant_testing.subjects.agent.invariants.reference.admission import verdicts
from actant_testing.subjects.agent.invariants.reference.values import mentions, says, text_of

MOST_STARTS = 10
DEEPEST_SUBAGENT = 5


class Waited(NamedTuple):
    wait: Wait
    since: int
    until: float


def waits(facts: Facts, call: CallRecord) -> Iterator[Waited]:
    """A task may wait twice: for a person's approval, then for its subagent."""
    current: Waited | None = None
    for at, version in facts.versions[call.id]:
        if current and version.state != "waiting":
            yield current._replace(until=at)
            current = None
        elif current is None and version.state == "waiting" and version.wait:
            current = Waited(version.wait, at, math.inf)
    if current:
        yield current


def depth_of(facts: Facts, call: CallRecord) -> int:
    """The level that this call's subagent would have."""
    task = facts.task_of(call.thread)
    return depth_of(facts, task) + 1 if task else 1


def hears(facts: Facts, effect: Effect) -> bool:
    """Whether a body is sure to stop as soon as its call is cancelled or times out.

    Real code may ignore that, a zombie is told nothing, and an attempt struck between two points hears late.
    """
    unaware = min(facts.lost_at(effect.attempt), facts.struck_at(effect.attempt, "cancel"))
    return effect.script == "slow" and unaware == math.inf


def objection(facts: Facts, call: CallRecord) -> str | None:
    """Why the call could not have ended as it did. None if it could."""
    if call.result is None:
        return None
    ending, tool = reason_of(call) or "completed", facts.tool(call)
    if ending == "error" and _was_overtaken(facts, call):
        return "another attempt had started its body again"
    if (
        tool
        and ending in ("error", "outcome_unknown")
        and not _stopped_with_its_run(facts, call)
        and unknowns.in_doubt(facts, call, tool)
    ):
        return unknowns.objection(facts, call, tool, ending)
    for effect in facts.effects[call.id]:
        own = effect.value if effect.returned else None
        if isinstance(own, BaseException) and ending == "error":
            return None
        if isinstance(own, ToolResult) and own.reason and says(call.result.content, own):
            claimed = "outcome_unknown" if own.reason == "outcome_unknown" else "error"
            if ending == claimed:
                return None
    return _OBJECTIONS.get(ending, _not_refused)(facts, call, call.result)


def _was_overtaken(facts: Facts, call: CallRecord) -> bool:
    """Whether an attempt that had run the body ended the call after a later one had claimed another start."""
    ender, versions = facts.writers[int(facts.ended_at(call.id))], facts.versions[call.id]
    latest = next((facts.writers[at] for at, version in versions if version.starts == call.starts), None)
    return ender != latest and any(effect.attempt == ender for effect in facts.effects[call.id])


def is_unexplained(facts: Facts, call: CallRecord) -> bool:
    """A body that makes its own result may leave it empty."""
    own = any(isinstance(effect.value, ToolResult) for effect in facts.effects[call.id])
    return bool(call.result and call.result.reason and not call.result.content and not own)


def wrong_late_results(facts: Facts, call: CallRecord) -> str | None:
    """Only a held body is sure to go on to its end, and its worker must have lived to store what it gave."""
    effects = facts.effects[call.id]
    if len(call.late_results) > len(effects) + len(facts.inquiries[call.id]):
        return "has more late results than its body gave"
    for each in effects:
        if (
            each.script == "held"
            and each.returned
            and each.ended
            and call.result
            and not unknowns.is_failure(each.value)
        ):
            late = facts.last_rest(facts.ended_at(call.id), each.ended[0])
            kept = any(_carries(result, each.value) for result in (call.result, *call.late_results))
            if late and not kept and not any(at > each.at for at in facts.crashes):
                return "lost the result that its body gave late"
    return None


def _not_completed(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    if call.wait and call.wait.child:
        child = facts.record.threads.get(call.wait.child)
        if child is None or not child.runs or child.runs[0].outcome != "completed":
            return "its subagent did not complete"
        reply = facts.turns[child.runs[0].id][-1][1].message.content
        return None if result.content == reply else "that is not its subagent's reply"
    values = [effect.value for effect in facts.effects[call.id] if effect.returned]
    values += [each.value for each in facts.accepted[call.id] if each.action == "answer"]
    values += unknowns.found_by_inquiry(facts, call)
    if not values:
        return "its body never returned"
    return None if any(_carries(result, value) for value in values) else "its body returned something else"


def _carries(result: ToolResult, value: object) -> bool:
    if isinstance(value, Media):
        return result.media == (value,)
    if isinstance(value, ToolResult) and (value.reason or value.media != result.media):
        return False
    return not isinstance(value, BaseException) and says(result.content, value)


def _not_refused(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    if facts.agent(call.thread) is None:
        return None
    tool = facts.tool(call)
    if result.reason == "denied" and tool and tool.is_task and depth_of(facts, call) > DEEPEST_SUBAGENT:
        return None
    fitting = [each for each in verdicts(facts, call) if each.kind == result.reason]
    if not fitting:
        return "neither its tool, its arguments, a policy nor its body gave cause for that"
    told = any(mentions(result.content, each.text) for each in fitting)
    return None if told else "its result does not say why"


def _no_error(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    if call.wait and call.wait.child:
        return _child_did_not_fail(facts, call.wait, result)
    if not (effects := facts.effects[call.id]):
        return _not_refused(facts, call, result)
    if not (errors := [effect.error for effect in effects if effect.error]):
        return "its body did not raise"
    told = any(mentions(result.content, text_of(error)) for error in errors)
    return None if told or any(each.script is None for each in effects) else "its body raised something else"


def _child_did_not_fail(facts: Facts, wait: Wait, result: ToolResult) -> str | None:
    child = facts.record.threads.get(wait.child) if wait.child else None
    if child is None or not child.runs or child.runs[0].outcome in (None, "completed"):
        return "its subagent did not fail"
    run = child.runs[0]
    if not (mentions(result.content, run.outcome) and mentions(result.content, run.error)):
        return "its result does not say how its subagent ended"
    for call in facts.calls_of_run[run.id]:
        first = next(
            (v.reversal for _, v in facts.versions[call.id] if v.reversal and not v.reversal.state.open), None
        )
        if first and first.state != "undone" and call.name not in result.content:
            return f"its result does not say that {call.name} was not undone"
    return None


def _not_rejected(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    reasons = [str(each.value or "") for each in facts.accepted[call.id] if each.action == "reject"]
    if not reasons:
        return "nobody rejected it"
    return None if mentions(result.content, reasons[0]) else "its result lacks the reason that was given"


def _not_expired(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    if facts.accepted[call.id] and not (call.wait and call.wait.child):
        return "its resolution had been accepted"
    if facts.agent(call.thread) is None:
        return None
    tool, waited = facts.tool(call), list(waits(facts, call))
    if not (tool and tool.expires and waited):
        return "it had no wait that could expire"
    # The time-skipping server's clock also runs in real time.
    drift = 60.0 if facts.record.engine == "time-skipping" else 1e-3
    lasted = facts.time_at(waited[-1].until) - facts.time_at(waited[-1].since)
    return f"it had waited {lasted:g} s of {tool.expires:g}" if lasted + drift < tool.expires else None


def _stopped_with_its_run(facts: Facts, call: CallRecord) -> bool:
    return facts.stopped_at(call.run_id) <= facts.ended_at(call.id)


def _not_cancelled(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    if facts.effects[call.id]:
        return "its body had started"
    if call.wait and call.wait.child:
        return "its subagent had been started"
    return None if _stopped_with_its_run(facts, call) else "its run had not been stopped"


def _not_unknown(facts: Facts, call: CallRecord, result: ToolResult) -> str | None:
    tool = facts.tool(call)
    if tool is None:  # without definitions, any interruption may have been this call's
        excused = facts.incidents & {"crash", "pause", "cancel", "timeout"}
        return None if excused or _stopped_with_its_run(facts, call) else "nothing interrupted it"
    end = facts.ended_at(call.id)
    claims = [facts.writers[at] for at, version in facts.versions[call.id] if version.state == "running"]
    if _stopped_with_its_run(facts, call):
        return None if claims or (call.wait and call.wait.child) else "its body could not have started"
    if not claims or (holder := claims[-1]) is None:
        return "its body could not have started"
    if facts.struck_at(holder, "timeout") < end:
        return None
    if facts.lost_at(holder) > end:
        return "nothing interrupted it"
    if tool.idempotent and len(claims) < MOST_STARTS:
        return "it is idempotent, and was not run again"
    return None


_OBJECTIONS: dict[str, Callable[[Facts, CallRecord, ToolResult], str | None]] = {
    "completed": _not_completed,
    "error": _no_error,
    "rejected": _not_rejected,
    "expired": _not_expired,
    "cancelled": _not_cancelled,
    "outcome_unknown": _not_unknown,
}
