"""What fixtures/schema_0001.sql holds: every type of record, in every state. Neither file ever changes."""

from actant.calls import CallState, Reason, RunOutcome
from actant.identity import Sender, ThreadKey
from actant.messages import Media, Message, Role, ToolCall, ToolResult, Usage
from actant.runtime.stores import records as r

KEY = ThreadKey("acme", "support", "caf\u00e9")
CHILD = ThreadKey("acme", "researcher", "child")
SENDER = Sender("user-1", ("orders:write",), "grant", "trace", "span")
MEDIA = (Media("s3://bucket/scan.png", "image/png", "scan"),)
ARGUMENTS = {"order": "A1", "amount": 42.0, "items": [1, None, True]}
QUESTION = Message(Role.USER, "It's a\x00b \U0001f600", media=MEDIA)


def _call(index, state, **fields):
    return r.CallRecord(
        f"c{index}", KEY, "r1", 1, index, "refund", ARGUMENTS, "p", CallState(state), **fields
    )


def _calls():
    attempt = r.Attempt(2, "token")
    yield r.CallRecord("c0", KEY, "r1", 1, 0, "refund", '{"cut off')
    yield _call(1, "running", admitted=True, claim=attempt, starts=1, reversible=True)
    yield _call(2, "waiting", wait=r.Wait(r.WaitKind("approval"), "Refund?", 60.0), resolution=r.Resolution())
    answer = r.Resolution(ToolResult("yes"), "user-1")
    yield _call(3, "waiting", wait=r.Wait(r.WaitKind("question"), "Which?"), resolution=answer)
    yield _call(4, "waiting", wait=r.Wait(r.WaitKind("subagent"), "Look it up", child=CHILD))
    for index, reason in enumerate(["denied", "rejected", "unknown_tool", "invalid_arguments"], 5):
        yield _call(index, "blocked", result=ToolResult("no", reason=Reason(reason)))
    for index, reason in enumerate(["error", "expired", "cancelled", "outcome_unknown"], 9):
        result = ToolResult("no", reason=Reason(reason))
        yield _call(index, "failed", result=result, late_results=(ToolResult("late"),))
    for index, state in enumerate(["pending", "running", "undone", "failed", "unknown", "irreversible"], 13):
        reversal = r.Reversal(r.ReversalState(state), "detail", attempt, 1)
        yield _call(index, "completed", result=ToolResult("done", MEDIA), reversal=reversal)


THREADS = [
    r.ThreadRecord(CHILD, r.ParentLink(KEY, "c4", KEY, 1)),
    r.ThreadRecord(KEY, None, "r5", 5, 1, 3, 2, 1, ("c15",)),
]
INBOUND = [
    r.InboundRecord("m1", 1, QUESTION, SENDER, True, "r1"),
    r.InboundRecord("m2", 2, QUESTION, Sender()),
]
RUNS = [
    r.RunRecord("r1", 1, "m1", SENDER, 0, 1, None, Usage(10, 2), outcome=RunOutcome("completed")),
    r.RunRecord("r2", 2, "m1", SENDER, 1, outcome=RunOutcome("exhausted")),
    r.RunRecord(
        "r3", 3, "m1", SENDER, 1, stopping=RunOutcome("failed"), outcome=RunOutcome("failed"), error="e"
    ),
    r.RunRecord("r4", 4, "m1", SENDER, 1, stopping=RunOutcome("cancelled"), outcome=RunOutcome("cancelled")),
    r.RunRecord("r5", 5, "m1", SENDER, 1, 1, 1),
]
CALLS = list(_calls())
_TURN = Message(
    Role.ASSISTANT, "On it", (ToolCall("c9", "refund", ARGUMENTS, "p"),), provider_data={"s": "=="}
)
ENTRIES = [
    r.Entry(0, QUESTION, "r1"),
    r.Entry(1, _TURN, "r1", 1, Usage(10, 2)),
    r.Entry(2, Message(Role.TOOL, "no", (), "c9", CallState("failed"), Reason("error"), MEDIA), "r1", 1),
]
