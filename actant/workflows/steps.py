"""The steps of a thread, with their inputs and results.

These travel in Temporal histories. Running workflows replay them, so add only fields that have a default.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, TypeVar

from actant.backoff import Backoff
from actant.calls import CallState, Reason, RunOutcome
from actant.content import JsonObject
from actant.identity import Sender, ThreadKey
from actant.limits import (
    DEFAULT_MAX_TURNS,
    DEFAULT_MODEL_ATTEMPTS,
    DEFAULT_TIMEOUT_SECONDS,
    HEARTBEAT_TIMEOUT_SECONDS,
)
from actant.messages import StopReason, Usage
from actant.workflows.payloads import ActivityContext


@dataclass(frozen=True, slots=True)
class Scope:
    thread: ThreadKey
    context: ActivityContext
    root: ThreadKey | None = None
    """For a subagent's thread, the thread at the top of its family."""


@dataclass(frozen=True, slots=True)
class StepInput:
    scope: Scope


@dataclass(frozen=True, slots=True)
class StartInput(StepInput):
    message_ids: tuple[str, ...]
    repairs: str | None = None
    """In place of messages, the id of a run that has lost its workflow."""


@dataclass(frozen=True, slots=True)
class StartResult:
    run_id: str | None
    history: str
    root: ThreadKey | None = None
    outcome: RunOutcome | None = None
    """Set when the run must take no turn, and only needs closing."""
    abandoned: bool = False
    """The run is not these messages', but one that a terminated workflow left open."""
    max_turns: int = DEFAULT_MAX_TURNS
    model_attempts: int = DEFAULT_MODEL_ATTEMPTS
    model_timeout: float = DEFAULT_TIMEOUT_SECONDS
    """For one attempt at a turn, with every model that it may ask."""
    model_backoff: Backoff | None = None
    """None in a run that began before outages were ridden out."""
    earlier: str | None = None
    """The run is not these messages', but that of this one, which was stored before them."""
    sender: Sender | None = None
    """Of an abandoned or earlier run, and of any whose sender is not the one that this step was given."""
    heartbeat_timeout: float = HEARTBEAT_TIMEOUT_SECONDS


@dataclass(frozen=True, slots=True)
class TurnInput(StepInput):
    turn: int
    history: str
    attempt: int = 1


@dataclass(frozen=True, slots=True)
class CallRef:
    id: str
    name: str
    arguments: JsonObject | str | None
    """For the replay gate; the steps read the store. None when they are too large to travel."""
    has_policy: bool = False


@dataclass(frozen=True, slots=True)
class TurnResult:
    history: str
    calls: tuple[CallRef, ...] = ()
    usage: Usage = field(default_factory=Usage)
    stop_reason: str | None = None
    """Why the run may take no further turn."""
    outage: str | None = None
    retry_after: float | None = None
    ride_out: bool = True
    cut_off: StopReason | None = None
    again: bool = False
    """The answer has no calls, yet does not end the run."""


@dataclass(frozen=True, slots=True)
class CallInput(StepInput):
    call_id: str


@dataclass(frozen=True, slots=True)
class ResolveInput(CallInput):
    expired: bool = False


class Next(StrEnum):
    EXECUTE = "execute"
    WAIT = "wait"
    RESOLVE = "resolve"
    DONE = "done"


@dataclass(frozen=True, slots=True)
class CallProgress:
    next: Next
    state: CallState
    reason: Reason | None = None
    wait: str | None = None
    """What the call waits or waited for: `approval`, `question` or `subagent`."""
    expires_in: float | None = None
    child: ThreadKey | None = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS


@dataclass(frozen=True, slots=True)
class CloseGroupInput(StepInput):
    turn: int


@dataclass(frozen=True, slots=True)
class CloseGroupResult:
    history: str
    results: tuple[str, ...]
    """The calls whose results stand in the transcript, in order."""


@dataclass(frozen=True, slots=True)
class EndInput(StepInput):
    outcome: RunOutcome
    error: str | None = None


@dataclass(frozen=True, slots=True)
class StopInput(EndInput):
    swept: tuple[str, ...] = ()
    """Messages that were queued before the cancellation. Histories hold the name, so it stays."""


@dataclass(frozen=True, slots=True)
class Undo:
    call_id: str
    timeout: float = DEFAULT_TIMEOUT_SECONDS


@dataclass(frozen=True, slots=True)
class StopResult:
    results: tuple[str, ...] = ()
    """The calls of the run's last group. All now have their result in the transcript."""
    undo: Undo | None = None
    overtaken: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class UndoResult:
    state: str
    undo: Undo | None = None


@dataclass(frozen=True, slots=True)
class EndResult:
    outcome: RunOutcome | None


In = TypeVar("In", bound=StepInput)
Out = TypeVar("Out")


@dataclass(frozen=True)
class Step(Generic[In, Out]):
    name: str
    input: type[In]
    output: type[Out]


START_RUN = Step("start_run", StartInput, StartResult)
RUN_TURN = Step("run_turn", TurnInput, TurnResult)
ADMIT_TOOL = Step("admit_tool", CallInput, CallProgress)
EXECUTE_TOOL = Step("execute_tool", CallInput, CallProgress)
RESOLVE_TOOL = Step("resolve_tool", ResolveInput, CallProgress)
FINALIZE_TOOL_GROUP = Step("finalize_tool_group", CloseGroupInput, CloseGroupResult)
FINALIZE_RUN = Step("finalize_run", EndInput, EndResult)
APPLY_THREAD_CANCELLATION = Step("apply_thread_cancellation", StopInput, StopResult)
COMPENSATE_TOOL = Step("compensate_tool", CallInput, UndoResult)

STEPS: dict[str, Step[Any, Any]] = {
    step.name: step
    for step in (
        START_RUN,
        RUN_TURN,
        ADMIT_TOOL,
        EXECUTE_TOOL,
        RESOLVE_TOOL,
        FINALIZE_TOOL_GROUP,
        FINALIZE_RUN,
        APPLY_THREAD_CANCELLATION,
        COMPENSATE_TOOL,
    )
}
