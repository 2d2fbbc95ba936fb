"""Carries the user's agents, workflows, converters and plugins into another process, by name."""

import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actant.importing import import_object
from actant_testing.errors import SetupError


@dataclass(frozen=True)
class _Located:
    name: str
    folder: Path
    """pytest imports test modules from folders that are not on the path."""

    def __str__(self) -> str:
        return self.name


def portable(value: object) -> object:
    """What to send to a worker process for a `module:attribute` or an object."""
    if value is None or isinstance(value, str):
        return value
    for name, module in list(sys.modules.items()):
        members = getattr(module, "__dict__", {})
        if name == "__main__" or not members.get("__file__"):
            continue
        if attribute := next((key for key, member in members.items() if member is value), None):
            depth = name.count(".") + ("__path__" in members)
            return _Located(f"{name}:{attribute}", Path(members["__file__"]).parents[depth])
    try:
        pickle.dumps(value)
    except Exception as error:
        raise SetupError(
            f"histories are checked in another process, which cannot import this {type(value).__name__}: "
            "define it at the top level of a module"
        ) from error
    return value


def look_up(reference: object) -> Any:
    if isinstance(reference, _Located):
        return import_object(reference.name, reference.folder)
    return import_object(reference) if isinstance(reference, str) else reference


def resolve(references: Sequence[object], kind: Any) -> list[Any]:
    """Each reference gives an instance of `kind`, a list of them, or a function that makes them."""
    found = []
    for reference in references:
        value = look_up(reference)
        if not isinstance(value, kind) and callable(value):
            value = value()
        for item in value if isinstance(value, list | tuple) and value else [value]:
            if not isinstance(item, kind):
                wanted = "workflow class" if kind is type else kind.__name__
                raise SetupError(f"{reference} is of type {type(item).__name__}, not {wanted}")
            found.append(item)
    return found
