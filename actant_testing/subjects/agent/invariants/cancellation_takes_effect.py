"""A cancellation ends the current run and those queued, and reaches the bodies and subagents in flight."""

import math
from collections.abc import Iterator

from actant.identity import ThreadKey
from actant.runtime.stores.records import RunRecord
from actant_testing.record import Stopped
from actant_testing.subjects.agent.invariants.facts import Complaint, Facts, reason_of
from actant_testing.subjects.agent.invariants.reference import calls


def check(facts: Facts) -> Iterator[Complaint]:
    for key, state in facts.record.threads.items():
        task = facts.task_of(key)
        stops = [
            stop for stop in facts.stops[key] if stop.action == "cancel" and not _may_be_lost(facts, stop)
        ]
        for run in state.runs:
            sent = facts.sent[key].get(run.opened_by)
            since = max(sent.at, sent.repeated_at) if sent else facts.run_versions[run.id][0][0]
            # A client's cancellation also takes a message whose signal was lost. A fault's is the signal alone.
            moments = (
                (max(stop.at, stop.repeated_at), sent.at if sent and stop in facts.record.stops else since)
                for stop in stops
            )
            cancelled = min((at for at, stored in moments if at > stored), default=math.inf)
            until = facts.killed_at(key, sent.at if sent else 0)
            if cancelled < until and (why := _ignored(facts, run, cancelled, until)):
                yield f"a run of {key.agent_id} {why} after it was cancelled", None
            if _outlived_its_workflow(facts, key, run):
                yield f"a run of {key.agent_id} went on after its workflow was stopped", None
            if task and run.number == 1 and reason_of(task) in ("expired", "outcome_unknown"):
                until = min(until, facts.killed_at(task.thread, 0), facts.stopped_at(run.id))
                if facts.last_rest(max(facts.ended_at(task.id), since), until):
                    yield f"the subagent of {facts.name(task.id)} went on after the call had ended", task.id
    for effect in facts.record.effects:
        crashes = (at for at in facts.crashes if at > effect.at)
        end = effect.ended[0] if effect.ended else min(crashes, default=math.inf)
        # A zombie's own word may end the call too, and that interrupts nothing.
        told = min(facts.stopped_at(effect.context.run_id), facts.struck_at(effect.attempt, "timeout"))
        given_up = (
            effect.call_id in facts.calls
            and reason_of(facts.calls[effect.call_id]) == "outcome_unknown"
            and told <= facts.ended_at(effect.call_id)
        )
        if given_up and calls.hears(facts, effect) and facts.last_rest(facts.ended_at(effect.call_id), end):
            yield f"the body of {facts.name(effect.call_id)} was not interrupted", effect.call_id


def _may_be_lost(facts: Facts, cancel: Stopped) -> bool:
    """A workflow that Temporal has asked to cancel takes signals until it ends, and they end with it."""
    at = max(cancel.at, cancel.repeated_at)
    return any(
        stop.action == "cancel_workflow" and stop.at < at and not facts.last_rest(stop.at, at)
        for stop in facts.stops[cancel.thread]
    )


def _outlived_its_workflow(facts: Facts, thread: ThreadKey, run: RunRecord) -> bool:
    """A run that has yet to take a turn has lost nothing, and may be taken up."""
    killed = min((facts.killed_at(thread, at) for at, _ in facts.turns[run.id][:1]), default=math.inf)
    later = (facts.record.attempts[index] for index in facts.attempts_of_run[run.id] if killed < math.inf)
    return any(
        each.step in ("run_turn", "admit_tool", "execute_tool") and facts.last_rest(killed, each.at)
        for each in later
    )


def _ignored(facts: Facts, run: RunRecord, cancelled: float, until: float) -> str | None:
    opened, stopped = facts.run_versions[run.id][0][0], facts.stopped_at(run.id)
    if facts.last_rest(max(cancelled, opened), min(stopped, until)):
        return "went on"
    # One turn may have been under way, or about to be asked. Nothing may come of its answer.
    late = [entry for at, entry in facts.turns[run.id] if cancelled < at < until]
    if late and run.outcome == "completed":
        return "was answered"
    if any(facts.effects[call.id] for entry in late for call in entry.message.tool_calls):
        return "ran the calls of another turn"
    return None
