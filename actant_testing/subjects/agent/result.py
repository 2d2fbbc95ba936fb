"""What came of one case of an agent."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

from actant.content import JsonObject
from actant_testing.guard import LOOP_BLOCKED, PROCESS_EXITED
from actant_testing.record import Record
from actant_testing.reports.story import tell
from actant_testing.reports.timeline import Moment
from actant_testing.subjects.agent.invariants import MEANINGS
from actant_testing.subjects.agent.reach import features_of, reached_by
from actant_testing.subjects.protocol import CaseResult, Cause
from actant_testing.urls import hide_in_errors
from actant_testing.verdicts import ASSERTION_FAILED, UNEXPECTED_ERROR

DIFFERS_UNHARNESSED = "differs-unharnessed"

_TEST_FAULTS = (
    "script-exhausted",
    "fault-never-fired",
    "no-such-call",
    "real-model",
    "step-refused",
    "never-awaited",
)
_ADVICE = {
    DIFFERS_UNHARNESSED: "The runtime breaks its manual in that play. The timeline is the same case under the harness.",
    ASSERTION_FAILED: "The runtime would have absorbed it. If it is meant, expect it: errors: [its text].",
    LOOP_BLOCKED: "An async function must not block. Make it a plain def, or await what it waits for.",
    PROCESS_EXITED: "In production this ends the worker, with all that it is running.",
}


def is_own(name: str) -> bool:
    return name not in (*MEANINGS, *_TEST_FAULTS, *_ADVICE, "expect")


def _shown(message: JsonObject) -> JsonObject:
    return {key: hide_in_errors(value) if isinstance(value, str) else value for key, value in message.items()}


class Played(CaseResult[Record]):
    def moments(self) -> Sequence[Moment]:
        return tell(self.record, self._suspect_calls())

    def advice_on(self, name: str) -> str:
        if name in MEANINGS:
            return f"The runtime promises: {MEANINGS[name]}"
        if name in _TEST_FAULTS:
            return "The test is wrong here, not the agent."
        if is_own(name):
            return "This is one of your own invariants, so look at the agent's tools."
        return _ADVICE.get(name, "")

    def transcripts(self) -> Iterator[tuple[str, Sequence[JsonObject], Collection[str]]]:
        suspects = self._suspect_calls()
        for index, (key, state) in enumerate(self.record.threads.items()):
            title = f"Transcript of {key.agent_id}" if index else "Transcript"
            yield title, [_shown(each.to_dict()) for each in state.messages], suspects

    def fields(self) -> dict[str, Any]:
        record = self.record
        return {
            "transcript": [_shown(each) for each in record.transcript],
            "runs": record.runs,
            "executions": {call.name: 0 for call in record.calls} | record.executions,
            "model_calls": record.model_calls,
        }

    def causes(self) -> list[Cause]:
        """A user's invariant may guard several tools, so it has one cause for each set that ran twice."""
        starts = Counter((effect.tool, effect.call_id) for effect in self.record.effects)
        repeated = sorted({tool for (tool, _), count in starts.items() if count > 1})
        names = dict.fromkeys(violation.invariant for violation in self.violations)
        return [(name, *repeated) if is_own(name) else (name,) for name in names]

    def reached(self) -> Iterator[str]:
        return reached_by(self.record)

    def bodies(self) -> dict[str, Counter[str]]:
        agents = (agent for each in self.record.declared.values() for agent in each.agents.values())
        tools = (pair for agent in agents for pair in agent.tools.items())
        counts = {name: Counter[str]() for name, tool in tools if not tool.is_task and tool.asks is None}
        unexpected = {each.call_id for each in self.record.warnings if each.invariant == UNEXPECTED_ERROR}
        for effect in self.record.effects:
            raised = effect.error is not None and not effect.error.startswith("CancelledError")
            counts.setdefault(effect.tool, Counter()).update(
                started=1, returned=effect.returned, raised=raised, unexpected=effect.call_id in unexpected
            )
        return counts

    def features(self) -> Iterator[Hashable]:
        return features_of(self.record)

    def _suspect_calls(self) -> set[str]:
        """A user's invariant names no call, so it is taken to mean those whose body started more than once."""
        suspects = {violation.call_id for violation in self.violations if violation.call_id}
        if any(is_own(violation.invariant) for violation in self.violations):
            starts = Counter(effect.call_id for effect in self.record.effects)
            suspects |= {call_id for call_id, count in starts.items() if count > 1}
        return suspects
