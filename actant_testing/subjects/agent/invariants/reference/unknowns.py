"""How a call whose outcome was in doubt may end (docs/unknown-outcomes.md)."""

from actant.messages import ToolResult
from actant.runtime.stores.records import CallRecord
from actant_testing.definitions import DeclaredTool
from actant_testing.record import Effect
from actant_testing.subjects.agent.invariants.facts import Facts

_MOST_INQUIRIES = 10


def claims_unknown(effect: Effect) -> bool:
    return effect.unknown or (
        isinstance(effect.value, ToolResult) and effect.value.reason == "outcome_unknown"
    )


def found_by_inquiry(facts: Facts, call: CallRecord) -> list[object]:
    return [each.value for each in facts.inquiries[call.id] if each.returned and not _found_nothing(each)]


def in_doubt(facts: Facts, call: CallRecord, tool: DeclaredTool) -> bool:
    """Whether some start of the body had, by the call's end, left open what it did."""
    end = facts.ended_at(call.id)
    if any(claims_unknown(each) and each.ended and each.ended[0] < end for each in facts.effects[call.id]):
        return True
    return bool(tool.retries or tool.reconciles) and _was_interrupted(facts, call)


def objection(facts: Facts, call: CallRecord, tool: DeclaredTool, ending: str) -> str | None:
    """To the ending `error` or `outcome_unknown` of a call that was `in_doubt`, and not stopped with its run."""
    end, claims = facts.ended_at(call.id), _claims(facts, call)
    asked = [each for each in facts.inquiries[call.id] if each.attempt == facts.writers[int(end)]]
    # Only an attempt that saw every start end can believe that nothing happened.
    starts = [each for each in facts.effects[call.id] if each.at < end]
    settled = bool(asked) and _found_nothing(asked[-1]) and len(set(claims)) == 1
    settled = settled and all(each.ended and each.ended[0] < asked[-1].at for each in starts)
    if ending == "error":
        if not (tool.retries or tool.reconciles) and len(claims) > 1:
            return None  # a start after a crash stands for the call, as it does for any idempotent tool
        if (
            len(starts) == 1
            and not claims_unknown(starts[0])
            and starts[0].attempt == facts.writers[int(end)]
        ):
            settled |= (
                not asked and facts.struck_at(starts[0].attempt, "timeout") > end
            )  # it stalled, then failed
        return None if settled else "an earlier start may have had its effect"
    if len(claims) <= tool.retries:
        return "it had retries left"
    if tool.reconciles and not asked and len(claims) < _MOST_INQUIRIES:
        return "its reconcile was not asked"
    if asked and asked[-1].returned and not _found_nothing(asked[-1]) and not is_failure(asked[-1].value):
        return "its reconcile had found the result"
    return (
        "its reconcile had found that nothing was done"
        if settled and not _was_interrupted(facts, call)
        else None
    )


def _claims(facts: Facts, call: CallRecord) -> list[int]:
    writers = (facts.writers[at] for at, version in facts.versions[call.id] if version.state == "running")
    return [attempt for attempt in writers if attempt is not None]


def _was_interrupted(facts: Facts, call: CallRecord) -> bool:
    end = facts.ended_at(call.id)
    return any(
        min(facts.lost_at(each), facts.struck_at(each, "timeout")) < end for each in _claims(facts, call)
    )


def _found_nothing(inquiry: Effect) -> bool:
    return inquiry.returned and (inquiry.value is None or inquiry.value is False)


def is_failure(value: object) -> bool:
    return isinstance(value, BaseException) or (isinstance(value, ToolResult) and value.reason is not None)
