"""Live events. They may be missed or repeated: the stores are the truth."""

from actant.runtime.events.sinks import EventHub, EventSink
from actant.runtime.events.types import (
    CallFinished,
    CallReversed,
    CallStarted,
    CallWaiting,
    Event,
    HandlerFailed,
    MessagesAppended,
    Origin,
    ReasoningDelta,
    RunFinished,
    RunStarted,
    TextDelta,
    TurnStarted,
    event_from_json,
    event_to_json,
)

__all__ = [
    "CallFinished",
    "CallReversed",
    "CallStarted",
    "CallWaiting",
    "Event",
    "EventHub",
    "EventSink",
    "HandlerFailed",
    "MessagesAppended",
    "Origin",
    "ReasoningDelta",
    "RunFinished",
    "RunStarted",
    "TextDelta",
    "TurnStarted",
    "event_from_json",
    "event_to_json",
]
