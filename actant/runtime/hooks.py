"""The places where an application takes part in a run, besides its agents."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from actant.checks import check_kind, listed
from actant.errors import DefinitionError
from actant.identity import ThreadKey
from actant.invoking import is_async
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


TurnGate = Callable[[TurnRequest], Awaitable[str | None] | str | None]
"""Consulted before each model call. A reason refuses the turn, and the run ends as exhausted."""

MediaResolver = Callable[[Media, ActivityContext], Awaitable[bytes | None] | bytes | None]
"""Fetches a reference just before a model request; None if it is gone. Check that the context's tenant may read it."""

RunCompletionHandler = Callable[[RunResult], object]
"""Called at least once for every closed run, from inside the `finalize_run` step."""


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """A function may be async or plain. A plain one runs in a thread."""

    sink: EventSink | None = None
    gate: TurnGate | None = None
    media: MediaResolver | None = None
    on_completion: Sequence[RunCompletionHandler] = ()

    def __post_init__(self) -> None:
        publish = getattr(self.sink, "publish", None)
        if self.sink is not None and not (callable(publish) and is_async(publish)):
            raise DefinitionError(
                f"a sink has a method publish that is async, and {self.sink!r:.80} has none"
            )
        check_kind("the gate", self.gate, Callable, optional=True)
        check_kind("the media resolver", self.media, Callable, optional=True)
        object.__setattr__(
            self, "on_completion", listed("the handlers in on_completion", self.on_completion, Callable)
        )
