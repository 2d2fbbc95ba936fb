"""A call waits exactly when its tool or a policy says so, and the first resolution wins and takes effect."""

from collections.abc import Iterator

from actant.runtime.stores.records import CallRecord
from actant_testing.record import Resolved
from actant_testing.subjects.agent.invariants.facts import Complaint, Facts
from actant_testing.subjects.agent.invariants.reference import admission, calls
from actant_testing.subjects.agent.invariants.reference.values import same_text

_MISFITS = (("approve", "question"), ("answer", "approval"))


def check(facts: Facts) -> Iterator[Complaint]:
    for call in facts.calls.values():
        if call.wait and facts.agent(call.thread):
            for waited in calls.waits(facts, call):
                if why := _wrong_wait(facts, call, waited):
                    yield f"{facts.name(call.id)} {why}", call.id
    for each in facts.record.resolutions:
        if facts.agent(each.thread) and (wanted := _outcome_due(facts, each)) not in (None, each.outcome):
            yield (
                f"{each.action} of {facts.name(each.call_id)} gave {each.outcome}, not {wanted}",
                each.call_id,
            )
    for each in (each for each in facts.record.refusals if isinstance(each, Resolved)):
        if not _may_be_refused(facts, each):
            yield (
                f"{each.action} of {facts.name(each.call_id)} raised {each.outcome} for no cause",
                each.call_id,
            )
    for key, view in facts.record.views.items():
        waiting = (
            call
            for call in facts.calls.values()
            if call.state == "waiting" and facts.root(call.thread) == key
        )
        due = {
            call.id for call in waiting if call.wait and not call.wait.child and not facts.accepted[call.id]
        }
        for call_id in due.symmetric_difference(view.waiting):
            yield (
                f"waiting_calls() {'leaves out' if call_id in due else 'lists'} {facts.name(call_id)}",
                call_id,
            )


def _wrong_wait(facts: Facts, call: CallRecord, waited: calls.Waited) -> str | None:
    wait = waited.wait
    if wait.child:
        tool = facts.tool(call)
        too_deep = calls.depth_of(facts, call) > calls.DEEPEST_SUBAGENT
        return None if tool and tool.is_task and not too_deep else "started a subagent, which it may not"
    prompts = [each.text for each in admission.verdicts(facts, call) if each.kind == wait.kind]
    if not prompts:
        return f"waited for {wait.kind}, which neither its tool nor a policy asked for"
    if not any(prompt is None or same_text(wait.prompt, prompt) for prompt in prompts):
        return f"asked {wait.prompt!r}, not {prompts[0]!r}"
    until = min(waited.until, facts.killed_at(call.thread, facts.run_versions[call.run_id][0][0]))
    for each in facts.accepted[call.id]:
        stored = next((row.resolution for _, row in facts.versions[call.id] if row.resolution), None)
        if stored is None or (each.by and not same_text(stored.by or "", each.by)):
            return "does not show who resolved it"
        if facts.last_rest(max(each.at, each.repeated_at), until):
            return "went on waiting after its resolution had been accepted"
    return None


def _is_of_another_kind(call: CallRecord | None, given: Resolved) -> bool:
    return bool(call and call.wait and (given.action, call.wait.kind) in _MISFITS)


def _may_be_refused(facts: Facts, given: Resolved) -> bool:
    if given.outcome == "SelfApprovalError":
        return given.action == "approve" and admission.is_self_approval(facts, given)
    return _is_of_another_kind(facts.call_at(given.call_id, given.at), given)


def _outcome_due(facts: Facts, given: Resolved) -> str | None:
    call = facts.call_at(given.call_id, given.at)
    if call is None or call.wait is None or call.wait.child:
        return "conflict"
    if _is_of_another_kind(call, given):
        return "an error"
    lost = facts.killed_at(call.thread, facts.run_versions[call.run_id][0][0]) < given.at
    winner = next((each for each in facts.accepted[call.id] if each is not given), None)
    if winner is None or (winner.at > given.at and given.outcome == "conflict" and lost):
        if lost:
            return None  # its workflow may not have gone yet
        return "accepted" if call.state == "waiting" else "conflict"
    if given.action == "answer" == winner.action:
        if repr(given.value) == repr(winner.value):
            return "duplicate"
        # Other values may be stored as the same text.
        return (
            "conflict" if all(type(e.value) is str and e.value.isascii() for e in (given, winner)) else None
        )
    return "duplicate" if given.action == winner.action else "conflict"
