"""The one place where values become content that every store keeps alike."""

import base64
import dataclasses
import json
import math
import re
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from typing import Any

from actant.limits import MAX_JSON_DEPTH

JsonObject = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


def clean_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold. NUL stays."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_json_value(value: object, _parents: tuple[int, ...] = ()) -> Any:
    """Plain JSON data for any value. NaN and infinities become their names; dates become ISO text."""
    if isinstance(value, Enum):
        return to_json_value(value.value, _parents)
    if isinstance(value, str):
        return clean_text(str(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if id(value) in _parents:
        return "<circular reference>"
    parents = (*_parents, id(value))
    if isinstance(value, Mapping):
        return {to_text(key): to_json_value(item, parents) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item, parents) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((to_json_value(item, parents) for item in value), key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: to_json_value(getattr(value, f.name), parents) for f in dataclasses.fields(value)}
    if callable(dump := getattr(value, "model_dump", None)):
        return to_json_value(dump(), parents)
    return clean_text(str(value))


def to_text(value: object) -> str:
    """What the model reads for a tool's return value: text as it is, anything else as JSON."""
    try:
        plain = to_json_value(value)
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    except Exception as error:  # the tool succeeded; a value that cannot print itself must not undo that
        return f"<a {type(value).__name__} that cannot be shown: {type(error).__name__}>"


def parse_arguments(arguments: JsonObject | str) -> JsonObject | str:
    """A call's arguments as a JSON object, or the text as it came when it is not one."""
    text = arguments if isinstance(arguments, str) else to_text(arguments)
    try:
        parsed = json.loads(text.strip() or "{}", parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return clean_text(text)
    if not isinstance(parsed, dict) or _deeper_than(parsed, MAX_JSON_DEPTH):
        return clean_text(text)
    normalized: JsonObject = to_json_value(parsed)
    return normalized


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)
