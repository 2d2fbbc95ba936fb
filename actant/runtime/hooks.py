"""The places where an application takes part in a run, besides its agents."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from actant.identity import ThreadKey
from actant.messages import Media, Usage
from actant.runtime.events import EventSink
from actant.runtime.stores.queries import RunResult
from actant.workflows import ActivityContext


@dataclass(frozen=True, slots=True)
class TurnRequest:
    thread: ThreadKey
    context: ActivityContext
    turn: int
    """Of this run, from 1."""
    thread_turn: int
    """Of the thread, across runs, from 1."""
    usage: Usage
    """Of this run so far."""


TurnGate = Callable[[TurnRequest], Awaitable[str | None]]
"""Consulted before each model call. A reason refuses the turn, and the run ends as exhausted."""

MediaResolver = Callable[[Media, ActivityContext], Awaitable[bytes]]
"""Fetches a reference just before a model request. Check that the context's tenant may read it."""

RunCompletionHandler = Callable[[RunResult], Awaitable[None]]
"""Called at least once for every closed run, from inside the `finalize_run` step."""


@dataclass(frozen=True, kw_only=True)
class Hooks:
    sink: EventSink | None = None
    gate: TurnGate | None = None
    media: MediaResolver | None = None
    on_completion: Sequence[RunCompletionHandler] = ()
