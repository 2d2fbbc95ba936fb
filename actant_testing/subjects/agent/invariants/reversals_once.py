"""A run that is cut short undoes its effects once each, in reverse order, and reports those that it could not."""

import math
from collections.abc import Iterator

from actant.messages import ToolResult
from actant.runtime.stores.records import CallRecord
from actant_testing.record import Effect
from actant_testing.subjects.agent.invariants.facts import CUT_SHORT, Complaint, Facts, reason_of
from actant_testing.subjects.agent.invariants.reference import calls, unknowns, views
from actant_testing.subjects.agent.invariants.reference.values import mentions, text_of

_MOST_TOLD = 100


def check(facts: Facts) -> Iterator[Complaint]:
    for call in facts.calls.values():
        if wrong := _wrong(facts, call, facts.undos[call.id]) or _untold(facts, call):
            yield f"{facts.name(call.id)} {wrong}", call.id
    yield from _wrongly_told(facts)
    latest: dict[str, CallRecord] = {}
    for undo in facts.record.undos:
        given_up, call = facts.record.attempts[undo.attempt].given_up_at, facts.calls[undo.call_id]
        if given_up is not None and given_up < undo.at:
            continue  # a zombie keeps no order
        previous = latest.get(call.run_id, call)
        if (call.turn, call.index) > (previous.turn, previous.index):
            yield (
                f"{facts.name(call.id)} was undone after {facts.name(previous.id)}, which came before it",
                call.id,
            )
        latest[call.run_id] = call


def _wrong(facts: Facts, call: CallRecord, undos: list[Effect]) -> str | None:
    effects, run = facts.effects.get(call.id, []), facts.runs.get(call.run_id)
    cut_short = run is not None and (run.outcome or run.stopping) in CUT_SHORT
    may_stand = call.state == "completed" or reason_of(call) == "outcome_unknown"
    if undos and not (cut_short and may_stand):
        return "was undone, although " + ("it had no effect" if cut_short else "its run was not cut short")
    if len(undos) > 1 and not undos[0].idempotent:
        return f"was undone {len(undos)} times"
    state = call.reversal.state if call.reversal else None
    own_words = any(isinstance(undo.value, ToolResult) for undo in undos)
    if call.reversal and state in ("failed", "unknown") and not (call.reversal.detail or own_words):
        return f"has an undo that is {state}, and does not say why"
    if state == "undone" and not any(undo.returned for undo in undos):
        return "is recorded as undone, but no undo of it returned"
    if not (cut_short and may_stand and effects and effects[0].reversible is not None):
        return None
    if state in (None, "pending", "running"):
        return "may have taken effect, and was neither undone nor reported"
    if (state == "irreversible") == effects[0].reversible:
        return f"is reported as {state}, which is not what its tool declares"
    # A late result ends a reversal that has been claimed, and an outage can part the claim from the undo's start.
    overtaken = state == "unknown" and call.late_results and "store_error" in facts.incidents
    if (
        effects[0].reversible
        and not (undos or overtaken)
        and not facts.incidents & {"crash", "pause"}
        and not facts.record.stops
    ):
        return "has an undo, which never started"
    tool = facts.tool(call)
    return _wrong_state(facts, call, state, undos) if tool and tool.reversible else None


def _wrong_state(facts: Facts, call: CallRecord, state: str, undos: list[Effect]) -> str | None:
    effects, began = facts.effects[call.id], undos[0].at if undos else math.inf
    for each in effects:
        given_up = facts.record.attempts[each.attempt].given_up_at or math.inf
        told = min(given_up, facts.struck_at(each.attempt, "timeout"))
        if calls.hears(facts, each) and min(told, each.ended[0] if each.ended else math.inf) > began:
            return "was undone before its body had been interrupted"
    successes = [each for each in effects if each.returned and not unknowns.is_failure(each.value)]
    # What the service had already confirmed came before the undo, however late the body returned it.
    confirmed = call.state == "completed" and bool(unknowns.found_by_inquiry(facts, call))
    if state == "undone":
        late = not confirmed and successes and all(each.ended and each.ended[0] > began for each in successes)
        # A worker that died with the late result could tell nobody.
        heard = late and not any(at > successes[-1].at for at in facts.crashes)
        heard = heard and not _was_cut_off(facts, successes[-1])
        return "is recorded as undone, but its body finished after the undo began" if heard else None
    if undos and undos[-1].unknown and state == "failed" and len(undos) == 1:
        return "is reported as failed, but its undo said that its outcome is unknown"
    if any(unknowns.is_failure(undo.value) or undo.unknown for undo in undos):
        return None
    if state == "failed":
        hooks = (seen for each in facts.attempts_of_call[call.id] for seen in facts.hooks_of_attempt[each])
        failed = any(undo.error for undo in undos) or any(seen.error for seen in hooks)
        if not failed:
            return "is reported as failed, but no undo of it failed"
        detail = call.reversal.detail if call.reversal else ""
        told = not undos or any(mentions(detail, text_of(undo.error)) for undo in undos)
        return None if told else "is reported as failed, and its detail lacks the cause"
    if call.late_results and any(each.ended and each.returned for each in facts.inquiries[call.id]):
        return None  # an attempt that had yet to hear of the cancellation found the effect, before the undo or after
    stored_in_time = 1 if call.state == "completed" and not confirmed else 0
    return None if len(successes) > stored_in_time else _why_not_unknown(facts, call)


def _was_cut_off(facts: Facts, effect: Effect) -> bool:
    """The harness reports an attempt as cancelled before its code has heard. An instant body can slip in between."""
    given_up = facts.record.attempts[effect.attempt].given_up_at or math.inf
    unaware = min(facts.lost_at(effect.attempt), facts.struck_at(effect.attempt, "cancel"))
    return effect.script == "instant" and given_up < effect.at and unaware == math.inf


def _why_not_unknown(facts: Facts, call: CallRecord) -> str | None:
    claims = [
        attempt
        for at, version in facts.versions[call.id]
        if version.reversal and version.reversal.state == "running"
        if (attempt := facts.writers[at]) is not None
        and facts.record.attempts[attempt].step == "compensate_tool"
    ]
    if claims and facts.struck_at(claims[-1], "timeout") < math.inf:
        return None
    if not claims or facts.lost_at(claims[-1]) == math.inf:
        return "is reported as unknown, but nothing interrupted its undo"
    if (tool := facts.tool(call)) and tool.undo_idempotent and len(claims) < calls.MOST_STARTS:
        return "is reported as unknown, but its undo is idempotent and was not run again"
    return None


def _wrongly_told(facts: Facts) -> Iterator[Complaint]:
    if not any(run.outcome in CUT_SHORT for run in facts.runs.values()):
        return
    for seen in facts.record.requests:
        stored = facts.record.threads[seen.thread].messages
        notes = (each for each in seen.request.messages[1:] if each.content.startswith(views.NOTE))
        for note in (each.content for each in notes if "undone" in each.content and each not in stored):
            for call in (each for each in facts.calls.values() if f"{each.id} (" in note):
                began = facts.record.attempts[seen.attempt].at
                rows = (row for at, row in facts.versions[call.id] if began < at < seen.at)
                since = (facts.call_at(call.id, began), *rows)
                if not any(row and row.reversal and row.reversal.state == "undone" for row in since):
                    yield f"{facts.name(call.id)} was not undone, and the model was told that it was", call.id


def _untold(facts: Facts, call: CallRecord) -> str | None:
    """The first request of the next run must name the call as undone."""
    if not (call.reversal and call.reversal.state == "undone" and facts.agent(call.thread)):
        return None
    state = facts.record.threads[call.thread]
    if sum(bool(each.reversal) for each in state.calls) > _MOST_TOLD:
        return None
    later = (
        seen for run in state.runs[facts.runs[call.run_id].number :] for seen in facts.requests_of_run[run.id]
    )
    if (seen := next((each for each in later if not views.is_summary(each)), None)) is None:
        return None
    messages = seen.request.messages
    if not any(call.id == message.tool_call_id for message in messages):
        return None  # its view leaves the call out
    told = any("undone" in message.content and call.id in message.content for message in messages)
    return None if told else "was undone, and the model was not told"
