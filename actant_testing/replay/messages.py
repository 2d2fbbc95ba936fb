"""Walks the protobuf messages that an event is made of."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf.message import Message


def every_message(messages: Iterable[Message]) -> Iterator[Any]:
    """Each message before its parts, so that a part which the caller clears is not visited."""
    for message in messages:
        yield message
        for field, value in message.ListFields():
            if field.message_type is None:
                continue
            parts = [value] if isinstance(value, Message) else value
            parts = parts.values() if isinstance(parts, Mapping) else parts
            yield from every_message(part for part in parts if isinstance(part, Message))
