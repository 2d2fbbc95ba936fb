"""Waits expire, and bodies, policies and models time out, when they should. A run keeps to its turns and tries."""

import math
from collections.abc import Iterator

from actant.identity import ThreadKey
from actant.runtime.stores.records import CallRecord, RunRecord
from actant_testing.definitions import DeclaredAgent
from actant_testing.subjects.agent.invariants.facts import Complaint, Facts
from actant_testing.subjects.agent.invariants.reference import calls, turns

_POLICY_SECONDS = 300.0
_HANDLER_SECONDS = 10.0
_RECONCILE_SECONDS = 60.0
_RETRY_SECONDS = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0]
_SLACK_SECONDS = 1.0
_EARLY_SECONDS = 1e-3


def check(facts: Facts) -> Iterator[Complaint]:
    for key, state in facts.record.threads.items():
        if agent := facts.agent(key):
            for run in state.runs:
                yield from ((f"a run of {key.agent_id} {why}", None) for why in _excesses(facts, agent, run))
    for call in facts.calls.values():
        if (
            (tool := facts.tool(call))
            and facts.undisturbed
            and len(facts.effects[call.id]) > tool.retries + 1
        ):
            yield f"{facts.name(call.id)} was tried again more than {tool.retries} times", call.id
        if tool and facts.undisturbed and call.starts != len(facts.effects[call.id]):
            yield (
                f"{facts.name(call.id)} counts {call.starts} starts, not {len(facts.effects[call.id])}",
                call.id,
            )
        if (
            sum(each.state == "running" and not each.inquiries for _, each in facts.versions[call.id])
            > calls.MOST_STARTS
        ):
            yield f"{facts.name(call.id)} was started more than {calls.MOST_STARTS} times", call.id
    yield from _wrong_timers(facts)
    if facts.record.times or "timeout" in facts.incidents:
        for call in facts.calls.values():
            yield from ((f"{facts.name(call.id)} {why}", call.id) for why in _missed_deadlines(facts, call))
        for seen in facts.record.requests:
            if (agent := facts.agent(seen.thread)) and facts.record.engine != "server":
                end = seen.ended[0] if seen.ended else math.inf
                if why := _mistimed(facts, seen.attempt, seen.at, end, agent.model_timeout, virtual=False):
                    yield f"a request to the model {why}", None


def _excesses(facts: Facts, agent: DeclaredAgent, run: RunRecord) -> Iterator[str]:
    turn = max((seen.run_turn for seen in facts.requests_of_run[run.id]), default=0)
    if max(turn, len(facts.turns[run.id])) > agent.max_turns:
        yield f"took more than its {agent.max_turns} turns"
    for turn in {seen.run_turn for seen in facts.requests_of_run[run.id] if seen.outage}:
        yield from turns.wrong_tries(facts, agent, run, turn)
    for attempt in dict.fromkeys(seen.attempt for seen in facts.requests_of_run[run.id]):
        if why := turns.wrong_fallback(facts, agent, attempt):
            yield why
    answers = sum(not entry.message.tool_calls for _, entry in facts.turns[run.id])
    if answers > (turns.OUTPUT_TRIES if agent.has_output else 1):
        yield f"took {answers} final answers"
    if (
        agent.max_repeats
        and turns.most_repeats([entry.message for _, entry in facts.turns[run.id]], stored=True)
        > agent.max_repeats
    ):
        yield f"made one call more than {agent.max_repeats} times"


def _wrong_timers(facts: Facts) -> Iterator[Complaint]:
    """Scripted handlers and inquiries take no time, and nor does a back-off inside a step. So these are read."""
    for index, seen in enumerate(facts.record.attempts):
        if seen.step == "finalize_run" and set(seen.deadlines) - {_HANDLER_SECONDS}:
            yield f"a completion handler did not get {_HANDLER_SECONDS:g} s for each try", None
        call = facts.calls.get(seen.call_id or "") if seen.step == "execute_tool" else None
        if call is None or (tool := facts.tool(call)) is None:
            continue
        if set(seen.deadlines) - {tool.timeout, _RECONCILE_SECONDS}:
            yield f"{facts.name(call.id)} has a body or a reconcile with the wrong timeout", call.id
        starts = sum(effect.attempt == index for effect in facts.effects[call.id])
        due = _RETRY_SECONDS[: max(0, starts - 1)]
        if seen.backoffs[: len(due)] != due and not facts.incidents & {"crash", "pause", "store_error"}:
            yield f"{facts.name(call.id)} was started again after {seen.backoffs} s, not {due}", call.id


def _missed_deadlines(facts: Facts, call: CallRecord) -> Iterator[str]:
    if (tool := facts.tool(call)) is None:
        return
    for waited in calls.waits(facts, call):
        # Its time runs from when the step that stored it has told the workflow, which an outage puts off.
        tries = (facts.record.attempts[index] for index in facts.attempts_of_call[call.id])
        told = [each.at for each in tries if each.step != "resolve_tool" and each.at < waited.until]
        since = max([waited.since, *told]) if "outage" in facts.incidents else waited.since
        if tool.expires and _outlasted(facts, call.thread, since, waited.until, tool.expires):
            yield f"waited for longer than its {tool.expires:g} s"
    for effect in (*facts.effects[call.id], *facts.undos[call.id]):
        end = effect.ended[0] if effect.ended else math.inf
        if why := _mistimed(facts, effect.attempt, effect.at, end, tool.timeout, virtual=bool(effect.script)):
            yield f"has {'an undo' if effect.undo else 'a body'} that {why}"
    for attempt in facts.attempts_of_call[call.id]:
        for seen in facts.hooks_of_attempt[attempt]:
            end = seen.ended[0] if seen.ended else math.inf
            if why := _mistimed(facts, attempt, seen.at, end, _POLICY_SECONDS, virtual=False):
                yield f"has a policy that {why}"


def _outlasted(facts: Facts, thread: ThreadKey, since: int, until: float, seconds: float) -> bool:
    rest = facts.last_rest(since, min(until, facts.killed_at(thread, 0)))
    return rest is not None and facts.time_at(rest) - facts.time_at(since) > seconds + _SLACK_SECONDS


def _mistimed(
    facts: Facts, attempt: int, since: int, until: float, seconds: float, *, virtual: bool
) -> str | None:
    """Unless the work is known to be `virtual`, a timeout with no virtual time gone may have come in real time."""
    seen, timeout = facts.record.attempts[attempt], facts.struck_at(attempt, "timeout")
    if since < timeout < until:
        lasted = facts.time_at(timeout) - seen.time
        if (virtual or lasted) and lasted + _EARLY_SECONDS < seconds:
            return f"timed out after {lasted:g} s of its {seconds:g}"
    if _outlasted(facts, seen.thread, since, min(until, timeout, seen.given_up_at or math.inf), seconds):
        return f"ran for longer than its {seconds:g} s"
    return None
