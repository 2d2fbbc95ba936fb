"""What the user hands to a sweep, checked before any server starts."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio import client, worker
from temporalio.converter import DataConverter

from actant.suggesting import nearest
from actant_testing.errors import SetupError
from actant_testing.foreign.driver import WorkflowCase

_OURS = {"client", "task_queue", "workflows", "activities", "plugins", "max_cached_workflows"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    drive: Callable[[WorkflowCase], Awaitable[Any]]
    check: Callable[[Any], object]
    setup: Callable[[], object] | None
    workflows: Sequence[type]
    activities: Sequence[Callable[..., Any]]
    plugins: Sequence[client.Plugin | worker.Plugin]
    data_converter: DataConverter
    task_queue: str
    worker_options: Mapping[str, Any]
    timeout: float
    max_attempts: int

    def __post_init__(self) -> None:
        _require_arguments("drive", self.drive, "the case")
        _require_arguments("check", self.check, "what drive returned")
        if self.setup is not None:
            _require_arguments("setup", self.setup)
        for name in ("workflows", "activities", "plugins"):
            if not isinstance(getattr(self, name), Sequence):
                raise SetupError(f"{name} must be a list")
        for plugin in self.plugins:
            if not isinstance(plugin, client.Plugin | worker.Plugin):
                raise SetupError(f"{plugin!r} is not an instance of a Temporal client or worker plugin")
        allowed = sorted(inspect.signature(worker.Worker).parameters.keys() - _OURS)
        for name in self.worker_options:
            if name in _OURS:
                raise SetupError(f"worker_options cannot hold '{name}': the sweep sets it")
            if name not in allowed:
                raise SetupError(f"a Worker has no option '{name}'{nearest(name, allowed)}")
        if self.timeout <= 0 or self.max_attempts < 2:
            raise SetupError("timeout must be more than 0, and max_attempts at least 2")


def _require_arguments(name: str, function: Callable[..., object], *arguments: str) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        wanted = f"one argument, {arguments[0]}" if arguments else "no argument"
        raise SetupError(f"{name} must be a function that takes {wanted}") from None
    except ValueError:
        pass  # a built-in such as `list.clear` has no signature
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SetupError(f"{name} is a generator, so calling it would run nothing")
