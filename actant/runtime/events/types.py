"""The events: provider deltas, and facts that have already been stored."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from actant.identity import ThreadKey
from actant.runtime.stores.records import CallRecord, Entry, RunRecord


@dataclass(frozen=True, slots=True)
class Origin:
    thread: ThreadKey
    root: ThreadKey
    """The thread itself, or for a subagent the top of its family."""
    run_id: str
    turn: int | None
    attempt: str
    """Differs between attempts, so that a retried turn's deltas can be told from the first try's."""
    trace_id: str | None = None


@dataclass(frozen=True, slots=True)
class RunStarted:
    origin: Origin
    run: RunRecord
    type: Literal["run_started"] = "run_started"


@dataclass(frozen=True, slots=True)
class TurnStarted:
    origin: Origin
    type: Literal["turn_started"] = "turn_started"


@dataclass(frozen=True, slots=True)
class TextDelta:
    origin: Origin
    index: int
    """Counts this attempt's deltas from 0, so that a gap or a repeat shows."""
    text: str
    type: Literal["text_delta"] = "text_delta"


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    origin: Origin
    index: int
    text: str
    type: Literal["reasoning_delta"] = "reasoning_delta"


@dataclass(frozen=True, slots=True)
class MessagesAppended:
    """The transcript has at least `length` messages. Read those you lack with `thread.messages(start)`."""

    origin: Origin
    length: int
    turn: Entry | None = None
    """The assistant's message, when that is what was appended."""
    type: Literal["messages_appended"] = "messages_appended"


@dataclass(frozen=True, slots=True)
class CallWaiting:
    origin: Origin
    call: CallRecord
    type: Literal["call_waiting"] = "call_waiting"


@dataclass(frozen=True, slots=True)
class CallStarted:
    origin: Origin
    call: CallRecord
    type: Literal["call_started"] = "call_started"


@dataclass(frozen=True, slots=True)
class CallFinished:
    origin: Origin
    call: CallRecord
    type: Literal["call_finished"] = "call_finished"


@dataclass(frozen=True, slots=True)
class CallReversed:
    """An undo has ended; `call.reversal` says how."""

    origin: Origin
    call: CallRecord
    type: Literal["call_reversed"] = "call_reversed"


@dataclass(frozen=True, slots=True)
class HandlerFailed:
    origin: Origin
    error: str
    type: Literal["handler_failed"] = "handler_failed"


@dataclass(frozen=True, slots=True)
class RunFinished:
    origin: Origin
    run: RunRecord
    type: Literal["run_finished"] = "run_finished"


Event = (
    RunStarted
    | TurnStarted
    | TextDelta
    | ReasoningDelta
    | MessagesAppended
    | CallWaiting
    | CallStarted
    | CallFinished
    | CallReversed
    | HandlerFailed
    | RunFinished
)


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


def event_to_json(event: Event) -> bytes:
    return _adapter().dump_json(event)


def event_from_json(data: str | bytes) -> Event:
    return _adapter().validate_json(data)
