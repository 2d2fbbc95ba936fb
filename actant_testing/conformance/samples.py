"""Records with every field set, around a text that a store must keep as it is."""

from dataclasses import dataclass

from actant.calls import CallState, Reason, RunOutcome
from actant.content import JsonObject
from actant.identity import Sender, ThreadKey
from actant.messages import Media, Message, Role, ToolCall, ToolResult, Usage
from actant.runtime.stores import Rows
from actant.runtime.stores.records import (
    Attempt,
    CallRecord,
    Entry,
    InboundRecord,
    ParentLink,
    Resolution,
    Reversal,
    ReversalState,
    RunRecord,
    ThreadRecord,
    Wait,
    WaitKind,
)


@dataclass(frozen=True)
class Sample:
    thread: ThreadRecord | None
    inbound: InboundRecord | None
    run: RunRecord | None
    call: CallRecord | None
    entries: tuple[Entry, ...]

    @classmethod
    def read(cls, rows: Rows) -> "Sample":
        return cls(rows.thread(), rows.inbound("m"), rows.run("r"), rows.call("c"), tuple(rows.entries()))


NOTHING = Sample(None, None, None, None, ())


def put_sample(rows: Rows, text: str = "text", start: int = 0) -> Sample:
    """Put one record of each kind, and the entries from `start` on. Returns them all."""
    other = ThreadKey(rows.key.tenant, "other", "thread")
    sender = Sender("user", ("read", "write"), "grant", "trace", "span")
    media = (Media("s3://bucket/scan.png", "image/png", text),)
    # Keys out of order, and numbers that a lossy column would round or retype.
    data: JsonObject = {"z": [1, 1.0, -0.0, 1e300, 2**70, True, None], "a": {text: text}, "": {}}
    question = Message(Role.USER, text, media=media)
    answer = Message(Role.ASSISTANT, text, (ToolCall("c", text, data, text),), provider_data=data)
    result = Message(Role.TOOL, text, (), "c", CallState.FAILED, Reason.ERROR, media)
    entries = (Entry(0, question, "r"), Entry(1, answer, "r", 1, Usage(3, 4)), Entry(2, result, "r", 1))
    thread = ThreadRecord(rows.key, ParentLink(other, text, other, 2), "r", 1, 2, 3, 4, 5, (text,))
    inbound = InboundRecord("m", 1, question, sender, True, "r")
    run = RunRecord("r", 1, "m", sender, 1, 2, 2, Usage(2**40, 5), RunOutcome.FAILED, RunOutcome.FAILED, text)
    call = CallRecord(
        *("c", rows.key, "r", 1, 0, text, data, text),
        state=CallState.WAITING,
        admitted=True,
        wait=Wait(WaitKind.SUBAGENT, text, 0.5, other),
        resolution=Resolution(ToolResult(text), text),
        claim=Attempt(2, "token"),
        starts=2,
        reversible=False,
        result=ToolResult(text, media, Reason.ERROR),
        late_results=(ToolResult(text), ToolResult("", reason=Reason.ERROR)),
        reversal=Reversal(ReversalState.UNKNOWN, text, Attempt(1, "undo"), 1),
    )
    rows.put_thread(thread)
    rows.put_inbound(inbound)
    rows.put_run(run)
    rows.put_calls(call)
    rows.append(*entries[start:])
    return Sample(thread, inbound, run, call, entries)
