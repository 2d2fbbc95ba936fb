"""A failure as text: what broke, one timeline, and the command that repeats it."""

from collections.abc import Sequence

from actant.terminal import printable
from actant_testing.invariants import MEANINGS
from actant_testing.record import Record, Violation
from actant_testing.reports.story import tell
from actant_testing.reports.timeline import format_timeline

_TEST_FAULTS = ("script-exhausted", "fault-never-fired", "no-such-call", "real-model", "step-refused")


def _advice(name: str) -> str:
    """Whose fault it is likely to be."""
    if name in MEANINGS:
        return f"The runtime promises: {MEANINGS[name]}"
    if name in _TEST_FAULTS:
        return "The test is wrong here, not the agent."
    return "" if name == "expect" else "This is one of your own invariants, so look at the agent's tools."


def format_failure(violations: Sequence[Violation], record: Record, repeat: str = "") -> str:
    lines = []
    for name in dict.fromkeys(violation.invariant for violation in violations):
        messages = (violation.message for violation in violations if violation.invariant == name)
        lines += [f"{printable(name)}: {printable(message, 600)}" for message in messages]
        lines += [f"  {advice}"] if (advice := _advice(name)) else []
    if moments := tell(record, violations):
        lines += ["", f"Timeline on {record.engine}:", format_timeline(moments)]
    if repeat:
        lines += ["", f"Repeat it with: {printable(repeat)}"]
    return "\n".join(lines).lstrip("\n")
