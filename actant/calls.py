"""The states of a tool call, the legal moves between them, and the outcomes of a run."""

from enum import StrEnum


class CallState(StrEnum):
    REQUESTED = "requested"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    BLOCKED = "blocked"
    FAILED = "failed"

    @property
    def terminal(self) -> bool:
        return not MOVES[self]


MOVES: dict[CallState, tuple[CallState, ...]] = {
    CallState.REQUESTED: (CallState.RUNNING, CallState.WAITING, CallState.BLOCKED, CallState.FAILED),
    # An approved call is requested again, and is then claimed like any other.
    CallState.WAITING: (CallState.REQUESTED, CallState.COMPLETED, CallState.BLOCKED, CallState.FAILED),
    # An idempotent call is claimed again after a crash.
    CallState.RUNNING: (CallState.RUNNING, CallState.COMPLETED, CallState.FAILED),
    CallState.COMPLETED: (),
    CallState.BLOCKED: (),
    CallState.FAILED: (),
}


class Reason(StrEnum):
    """Why a call did not succeed."""

    DENIED = "denied"
    REJECTED = "rejected"
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENTS = "invalid_arguments"
    ERROR = "error"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    OUTCOME_UNKNOWN = "outcome_unknown"

    @property
    def state(self) -> CallState:
        blocked = (Reason.DENIED, Reason.REJECTED, Reason.UNKNOWN_TOOL, Reason.INVALID_ARGUMENTS)
        return CallState.BLOCKED if self in blocked else CallState.FAILED


class RunOutcome(StrEnum):
    COMPLETED = "completed"
    EXHAUSTED = "exhausted"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def aborted(self) -> bool:
        """Whether the run was cut short, so that its open calls need repair and its effects undoing."""
        return self in (RunOutcome.FAILED, RunOutcome.CANCELLED)
