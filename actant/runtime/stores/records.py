"""The rows that the stores hold. They are immutable: a change is a new row under the same key."""

from dataclasses import dataclass, field
from enum import StrEnum

from actant.calls import CallState, Reason, RunOutcome
from actant.content import JsonObject
from actant.identity import Sender, ThreadKey, mint_idempotency_key, mint_undo_key
from actant.messages import Message, StopReason, ToolResult, Usage, View


@dataclass(frozen=True)
class ParentLink:
    """Ties a subagent's thread to the call that waits for it."""

    thread: ThreadKey
    call_id: str
    root: ThreadKey
    depth: int


@dataclass(frozen=True)
class ThreadRecord:
    key: ThreadKey
    parent: ParentLink | None = None
    open_run: str | None = None
    runs: int = 0
    turns: int = 0
    length: int = 0
    """Of the transcript."""
    received: int = 0
    delivered: int = 0
    """The number of the newest received message that has entered the transcript."""
    undone: tuple[str, ...] = ()
    """The latest calls that were reversed. Their results stand in the transcript, so the model is told."""
    view: View | None = None
    """None while the model is shown the whole transcript."""
    queued: tuple[str, ...] = field(default=(), compare=False)
    """The messages that have yet to enter the transcript, oldest first. It repeats what their own rows say."""
    route: str | None = None
    """Where its messages were last signalled to. Only the workers there recover it."""


@dataclass(frozen=True)
class InboundRecord:
    """A user's message, stored before the engine hears of it."""

    id: str
    number: int
    message: Message
    sender: Sender
    delivered: bool = False
    run_id: str | None = None
    """The run that it joined; for a message that was cancelled in the queue, the run that the cancellation met."""
    cancelled: bool = False
    """A cancellation came while it was queued, so no model answered it."""


@dataclass(frozen=True)
class RunRecord:
    id: str
    number: int
    opened_by: str
    sender: Sender
    turns_before: int = 0
    turns: int = 0
    open_group: int | None = None
    usage: Usage = field(default_factory=Usage)
    stopping: RunOutcome | None = None
    """Set when the run is cut short. From then on it takes no turn and starts no body."""
    outcome: RunOutcome | None = None
    error: str | None = None
    stop_reason: StopReason | None = None
    """Of its last turn."""
    ahead_of: str | None = None
    """The last of the messages that this run went ahead of. By it, their repeated start finds this run."""


@dataclass(frozen=True)
class Entry:
    """One message of the transcript, at its position from 0."""

    position: int
    message: Message
    run_id: str | None = None
    turn: int | None = None
    usage: Usage | None = None
    stop_reason: StopReason | None = None
    output: str | None = None
    """The JSON in a final answer that fits the agent's `output`."""
    correction: str | None = None
    """Why a final answer does not fit it. The model is told, and takes another turn."""


class WaitKind(StrEnum):
    APPROVAL = "approval"
    QUESTION = "question"
    SUBAGENT = "subagent"


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    prompt: str
    expires_in: float | None = None
    child: ThreadKey | None = None
    self_approval: bool = True
    requester: str | None = None
    """Without `self_approval`, the user who may not approve."""


@dataclass(frozen=True)
class Resolution:
    """What ends a wait: leave to run the tool if `result` is None, else the call's result."""

    result: ToolResult | None = None
    by: str | None = None


class ResolveOutcome(StrEnum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class Attempt:
    """One try at a step. `number` rises with each retry; `token` is never used twice."""

    number: int
    token: str


class ReversalState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    UNDONE = "undone"
    FAILED = "failed"
    UNKNOWN = "unknown"
    IRREVERSIBLE = "irreversible"

    @property
    def open(self) -> bool:
        return self in (ReversalState.PENDING, ReversalState.RUNNING)


@dataclass(frozen=True)
class Reversal:
    state: ReversalState
    detail: str = ""
    claim: Attempt | None = None
    starts: int = 0


@dataclass(frozen=True)
class CallRecord:
    id: str
    thread: ThreadKey
    run_id: str
    turn: int
    index: int
    name: str
    arguments: JsonObject | str
    provider_id: str = ""
    state: CallState = CallState.REQUESTED
    admitted: bool = False
    wait: Wait | None = None
    resolution: Resolution | None = None
    claim: Attempt | None = None
    starts: int = 0
    reversible: bool | None = None
    """What the tool declared when the call was claimed: an undo, that there is none, or nothing."""
    result: ToolResult | None = None
    late_results: tuple[ToolResult, ...] = ()
    reversal: Reversal | None = None
    key: str | None = None
    """Chosen at admission. Read `idempotency_key`."""
    inquiries: int = 0
    """Attempts that took the call over only to reconcile it."""

    @property
    def idempotency_key(self) -> str:
        return self.key or mint_idempotency_key(self.thread, self.id)

    @property
    def undo_key(self) -> str:
        return mint_undo_key(self.key) if self.key else mint_idempotency_key(self.thread, self.id, "undo")

    @property
    def effect_unknown(self) -> bool:
        """Whether only the outside service can say if the call's effect stands."""
        if self.reversal and self.reversal.state in (ReversalState.UNDONE, ReversalState.UNKNOWN):
            return self.reversal.state is ReversalState.UNKNOWN
        delegated = self.wait is not None and self.wait.child is not None
        return self.result is not None and self.result.reason is Reason.OUTCOME_UNKNOWN and not delegated
