"""What a batch of cases came to, in a form that is small, and that crosses processes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from actant.calls import Reason, RunOutcome
from actant.runtime.stores.records import ResolveOutcome, ReversalState, WaitKind
from actant.tools.admission import Allow
from actant_testing.faults import Fault
from actant_testing.invariants import CHECKERS
from actant_testing.record import Record
from actant_testing.scenarios import Played

Data = dict[str, Any]
"""A scenario as its file would hold it."""

Cause = tuple[str, ...]

STATES = (
    *(f"run {outcome}" for outcome in RunOutcome),
    *(f"call {status}" for status in ("completed", "waiting", *Reason)),
    *(f"wait for {kind}" for kind in WaitKind),
    *(f"resolution {outcome}" for outcome in ResolveOutcome),
    *(f"reversal {state}" for state in ReversalState if not state.open),
    *("subagent", "nested subagent", "late result", "body started again", "media", "rotation"),
    *(
        "subagent cut short",
        "subagent's approval",
        "subagent's event",
        "turn asked again",
        "handler given up on",
    ),
    *("body with scopes", "approval waived"),
)


def causes_of(played: Played) -> list[Cause]:
    """A user's invariant may guard several tools, so it has one cause for each set that ran twice."""
    starts = Counter((effect.tool, effect.call_id) for effect in played.record.effects)
    repeated = sorted({tool for (tool, _), count in starts.items() if count > 1})
    names = dict.fromkeys(violation.invariant for violation in played.violations)
    return [(name,) if name in CHECKERS else (name, *repeated) for name in names]


def fault_data(fault: Fault) -> Data:
    data: Data = {fault.kind: fault.step, "point": fault.point}
    return data if fault.wake == "settled" else data | {"wake": fault.wake}


@dataclass
class Find:
    causes: list[Cause]
    """Of the simplest case so far. Whatever else breaks beside the first is likely its consequence."""
    source: int
    """Which of the scenarios given it grew from."""
    data: Data
    faults: Sequence[Fault]
    cases: int = 1

    @property
    def size(self) -> tuple[int, int, int]:
        """Of cases that are otherwise alike, a crash is the easiest to follow."""
        return len(self.faults), len(repr(self.data)), sum(fault.kind != "crash" for fault in self.faults)


@dataclass
class Tally:
    cases: int = 0
    finds: list[Find] = field(default_factory=list)
    cells: list[tuple[int, str, str, bool]] = field(default_factory=list)
    """For single faults: the source, the point, the kind, and whether all held."""
    reached: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def count(self, played: Played, source: int, data: Data, faults: Sequence[Fault]) -> None:
        if played.skipped:
            self.skipped[played.skipped] += 1
            return
        self.cases += 1
        if played.violations:
            self._file(Find(causes_of(played), source, data, faults))

    def merge(self, other: "Tally") -> None:
        self.cases += other.cases
        self.cells += other.cells
        self.reached += other.reached
        self.skipped += other.skipped
        for find in other.finds:
            self._file(find)

    def _file(self, find: Find) -> None:
        for index, known in enumerate(self.finds):
            if find.causes[0] in known.causes or known.causes[0] in find.causes:
                self.finds[index] = min(known, find, key=lambda each: each.size)
                self.finds[index].cases = known.cases + find.cases
                return
        self.finds.append(find)


def shape_of(point: str) -> str:
    """A point without its thread and numbers, such as `execute_tool/body/after`."""
    return re.sub(r"^(?:.*?/)??(\w+):[\d.]+/(.*?)(#\d+)?$", r"\1/\2", point)


def _heard_and_allowed(record: Record) -> Iterator[str]:
    asked = [(e.origin.run_id, e.origin.turn) for e in record.events if e.type == "turn_started"]
    states = {
        "subagent's event": any(event.origin.thread != event.origin.root for event in record.events),
        "turn asked again": len(set(asked)) < len(asked),
        "handler given up on": any(event.type == "handler_failed" for event in record.events),
        "body with scopes": any(effect.context.scopes for effect in record.effects),
        "approval waived": any(seen.decision == Allow(waive_approval=True) for seen in record.policies),
    }
    return (state for state, reached in states.items() if reached)


def reached_by(record: Record) -> Iterator[str]:
    """The states that a case got into, and the faults that struck it."""
    for state in record.threads.values():
        yield from (f"run {run.outcome}" for run in state.runs if run.outcome)
        if state.thread.parent:
            yield "subagent" if state.thread.parent.depth == 1 else "nested subagent"
            if any(run.outcome and run.outcome.aborted for run in state.runs):
                yield "subagent cut short"
            if any(call.wait and call.wait.kind is WaitKind.APPROVAL for call in state.calls):
                yield "subagent's approval"
        for call in state.calls:
            yield f"call {call.result.reason or call.state if call.result else call.state}"
            if call.wait:
                yield f"wait for {call.wait.kind}"
            if call.reversal:
                yield f"reversal {call.reversal.state}"
            if call.late_results:
                yield "late result"
            if call.starts > 1:
                yield "body started again"
    yield from (f"resolution {each.outcome}" for each in record.resolutions)
    if any(seen.request.media for seen in record.requests):
        yield "media"
    yield from _heard_and_allowed(record)
    if record.rotations:
        yield "rotation"
    for incident in record.incidents:
        if incident.attempt is not None and incident.kind in ("crash", "store_error", "pause", "cancel"):
            yield f"{incident.kind} at {shape_of(incident.text)}"
