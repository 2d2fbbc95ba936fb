"""Each completion handler gets the result of every closed run, with three tries if it raises."""

import math
from collections.abc import Iterator

from actant.runtime.stores.records import RunRecord
from actant_testing.record import HookSeen
from actant_testing.subjects.agent.invariants.facts import Complaint, Facts
from actant_testing.subjects.agent.invariants.honest_outcomes import wrong_field
from actant_testing.subjects.agent.invariants.reference import runs

_TRIES = 3


def check(facts: Facts) -> Iterator[Complaint]:
    for key, state in facts.record.threads.items():
        declared = facts.declared(key)
        for number in range(1, declared.handlers + 1 if declared else 1):
            for run in state.runs:
                calls = list(runs.hooks_of(facts, run, f"handler {number}"))
                # A workflow that is terminated as it closes a run never tells the handlers.
                opened, closed = (facts.run_versions[run.id][index][0] for index in (0, -1))
                closer = facts.writers[closed]
                began = closed if closer is None else facts.record.attempts[closer].at
                excused = facts.killed_at(key, facts.last_rest(opened, began) or opened) < math.inf
                if why := _wrong(facts, run, calls, excused):
                    yield f"completion handler {number} {why} for a run of {key.agent_id}", None


def _wrong(facts: Facts, run: RunRecord, calls: list[HookSeen], excused: bool) -> str | None:
    for seen in calls:
        if field := wrong_field(facts, run, seen.given[0], final=False):
            return f"got the wrong {field}"
    by_attempt: dict[int, list[bool]] = {}
    for seen in calls:
        failed = seen.error is not None or seen.ended is None or "timeout" in facts.incidents
        by_attempt.setdefault(seen.attempt, []).append(failed)
    for failures in by_attempt.values():
        if len(failures) > _TRIES or not all(failures[:-1]):
            return "was called too often"
    if run.outcome is None or excused or any(seen.ended and not seen.error for seen in calls):
        return None
    if not any(len(failures) == _TRIES for failures in by_attempt.values()):
        return f"was not tried {_TRIES} times" if calls else "was never called"
    told = any(
        event.type == "handler_failed" and event.origin.run_id == run.id for event in facts.record.events
    )
    return None if told else "was given up on with no handler_failed event"
