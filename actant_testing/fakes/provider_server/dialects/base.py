"""What the server needs to know of one protocol."""

import base64
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from actant.content import JsonObject
from actant.messages import Usage
from actant.providers import ToolSpec
from actant_testing.transcripts.model import Format, Part, TranscriptFault, Turn, get

Event = JsonObject | str


@dataclass
class Memory:
    """What a provider remembers between requests."""

    answers: int = 0
    conversations: dict[str, list[JsonObject]] = field(default_factory=dict)
    calls_after_thinking: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    retry_after: float | None = None


class Dialect(ABC):
    """One request and its answer. The stream's methods speak of the last of `parts`."""

    format: ClassVar[Format]
    names_events: ClassVar[bool] = False
    """Whether each event of a stream has an `event:` line."""

    def __init__(self, memory: Memory) -> None:
        memory.answers += 1
        self.number = memory.answers
        self.memory = memory
        self.body: JsonObject = {}
        self.parts: list[Part] = []

    def accept(self, body: JsonObject) -> None:
        """Take the request's body, or raise `Malformed`."""
        get(body, "model", str)
        self.body = body

    def instructions(self) -> list[str]:
        """Those that stand outside the transcript."""
        return []

    def forgeries(self, turns: list[Turn]) -> Iterable[TranscriptFault]:
        """Reasoning that is not as this server sent it. Only the one who signed it can tell."""
        return ()

    def call_id(self, index: int) -> str:
        return self.parts[index].id or f"call_{self.number}_{index}"

    def joined(self, kind: str) -> str:
        return "".join(part.text for part in self.parts if part.kind == kind)

    @abstractmethod
    def tools(self) -> Iterable[ToolSpec]: ...

    @abstractmethod
    def error(self, failure: Failure) -> JsonObject: ...

    @abstractmethod
    def whole(self, usage: Usage) -> JsonObject: ...

    def begin(self) -> Iterable[Event]:
        return ()

    def open_part(self) -> Iterable[Event]:
        return ()

    @abstractmethod
    def extend_part(self, text: str) -> Iterable[Event]: ...

    def close_part(self) -> Iterable[Event]:
        return ()

    @abstractmethod
    def end(self, usage: Usage) -> Iterable[Event]: ...

    def abort(self, failure: Failure) -> Iterable[Event]:
        yield self.error(failure)


def sign(*facts: object) -> str:
    return base64.b64encode(hashlib.sha384(json.dumps(facts, sort_keys=True).encode()).digest()).decode()


def read_tool(tool: JsonObject, schema_key: str = "parameters") -> ToolSpec:
    return ToolSpec(
        get(tool, "name", str), get(tool, "description", str, ""), get(tool, schema_key, dict, {})
    )


def is_cut_off(part: Part) -> bool:
    """A script's broken arguments stand for an answer that ran into the token limit."""
    return part.kind == "call" and isinstance(part.arguments, str)
