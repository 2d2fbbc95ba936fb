"""Finds the transcript in a JSON value and tells which format it is in."""

import re

from actant.content import JsonObject
from actant.suggesting import nearest
from actant_testing.errors import SetupError
from actant_testing.transcripts.formats import FORMATS
from actant_testing.transcripts.model import Format
from actant_testing.transcripts.rules import messages_in

_TRANSCRIPT_KEYS = ("messages", "contents", "input")
_ENVELOPE_KEYS = ("body", "params", "request")  # the lines of the three providers' batch files
_PLAIN_ROLES = ("system", "developer", "user", "assistant")
_MAY_HOLD_CALLS = re.compile("tool|function|call|parts", re.IGNORECASE)


def body_in(value: object) -> JsonObject | None:
    """The request body that this value is or wraps."""
    if not isinstance(value, dict) or value.keys() & {"role", "call_id"}:
        return None
    candidates = (value, *(value.get(key) for key in _ENVELOPE_KEYS))
    return next((body for body in candidates if isinstance(body, dict) and _key_in(body)), None)


def _key_in(body: JsonObject) -> str | None:
    return next((key for key in _TRANSCRIPT_KEYS if isinstance(messages_in(body, key), list)), None)


def identify(value: object, name: str | None = None) -> tuple[Format, JsonObject]:
    """The format, unless `name` gives it, and the value as a request body of that format."""
    if name is not None and name not in FORMATS:
        raise SetupError(f"there is no format '{name}'{nearest(name, FORMATS)}")
    body = body_in(value) or {}
    key = _key_in(body)
    messages = messages_in(body, key) if key else [value] if isinstance(value, dict) else value
    if not isinstance(messages, list):
        raise _unknown()
    if not messages:
        raise SetupError("the transcript has no messages")
    format = FORMATS[name] if name else _by_marks(messages) or _for_plain_text(messages, body, key)
    return format, body | {format.key: messages}


def _by_marks(messages: list[object]) -> Format | None:
    found = [message for message in messages if isinstance(message, dict)]
    marks = {name: sum(map(format.is_own, found)) for name, format in FORMATS.items()}
    return FORMATS[max(marks, key=marks.__getitem__)] if any(marks.values()) else None


def _for_plain_text(messages: list[object], body: JsonObject, key: str | None) -> Format:
    """Text alone looks alike in three formats. Anything more could hide calls, and must not pass unread."""
    if not all(map(_is_plain, messages)):
        raise _unknown()
    if key == "input":
        return FORMATS["openai-responses"]
    is_anthropic = "system" in body or str(body.get("model")).startswith("claude")
    return FORMATS["anthropic" if is_anthropic else "openai-chat"]


def _is_plain(message: object) -> bool:
    if not isinstance(message, dict) or message.get("role") not in _PLAIN_ROLES or "content" not in message:
        return False
    content = message["content"]
    blocks = content if isinstance(content, list) else []
    return (
        isinstance(content, str | list | None)
        and all(
            isinstance(b, dict) and b.get("type") in ("text", "refusal", "file", "input_audio")
            for b in blocks
        )
        and not any(value and _MAY_HOLD_CALLS.search(key) for key, value in message.items())
    )


def _unknown() -> SetupError:
    return SetupError(f"unknown format; the known ones are {', '.join(f.title for f in FORMATS.values())}")
