"""Lengths of time as people write them: `3d`, `3 days`, `1h30m`, seconds or a timedelta."""

import re
from datetime import timedelta

from actant.errors import DefinitionError
from actant.limits import MAX_DURATION_SECONDS

Duration = str | float | timedelta

_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms msec msecs millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w wk wks week weeks", 7 * 86400),
    )
    for name in names.split()
}
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*(?:,\s*)?(?:and\s+)?")


def to_seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        seconds: float | None = duration.total_seconds()
    elif isinstance(duration, str):
        seconds = _parse(duration.strip().lower())
    else:
        seconds = duration if type(duration) in (int, float) else None
    if seconds is None:
        raise DefinitionError(f"{duration!r} is not a duration; write it like 90s, 1h30m or 3 days")
    if not 0 <= seconds <= MAX_DURATION_SECONDS:
        raise DefinitionError(f"{duration!r} is out of range; a duration lies between 0 and 5 years")
    return float(seconds)


def _parse(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    total, position = 0.0, 0
    while (part := _PART.match(text, position)) and part[2] in _UNITS:
        total += float(part[1]) * _UNITS[part[2]]
        position = part.end()
    return total if text and position == len(text) else None


def format_seconds(seconds: float) -> str:
    """The short form that `to_seconds` reads back, such as `1h30m`."""
    parts = []
    for unit in "dhm":
        count, seconds = divmod(seconds, _UNITS[unit])
        if count:
            parts.append(f"{count:.0f}{unit}")
    if seconds or not parts:
        parts.append(f"{round(seconds, 3):g}s")
    return "".join(parts)
