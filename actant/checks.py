"""Checks of what users declare, so that a slip is refused where it is written and not in the middle of a run."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from actant.errors import DefinitionError

T = TypeVar("T")

_WORDS: dict[Any, str] = {str: "text", bool: "True or False", int: "a whole number", Callable: "a function"}


def check_kind(what: str, value: object, kind: Any, *, optional: bool = False) -> None:
    if not (isinstance(value, kind) or (optional and value is None)):
        raise DefinitionError(
            f"{what} must be {_WORDS.get(kind, f'of the type {kind.__name__}')}, not {value!r:.80}"
        )


def listed(what: str, values: Iterable[T], kind: Any = object) -> tuple[T, ...]:
    """Text is refused too: it would pass for a list of its letters."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise DefinitionError(f"{what} are a list, not {type(values).__name__}")
    items = tuple(values)
    for item in items:
        check_kind(f"each of {what}", item, kind)
    return items
