"""Undoing the effects of a run that was cut short."""

from actant.calls import Reason
from actant.errors import StoreConflictError
from actant.frozen import replace
from actant.runtime.stores.protocols import Rows
from actant.runtime.stores.records import Attempt, CallRecord, Reversal, ReversalState
from actant.runtime.stores.rules.calls import may_take_over, put
from actant.runtime.stores.rules.lookup import get_call, get_thread

_REMEMBERED = 100


def plan_reversals(rows: Rows, run_id: str) -> None:
    for call in rows.calls(run_id):
        if (
            call.reversible is not None
            and call.result
            and call.result.reason in (None, Reason.OUTCOME_UNKNOWN)
        ):
            state = ReversalState.PENDING if call.reversible else ReversalState.IRREVERSIBLE
            put(rows, replace(call, reversal=Reversal(state)))


def next_reversal(rows: Rows, run_id: str) -> CallRecord | None:
    return next(
        (call for call in reversed(rows.calls(run_id)) if call.reversal and call.reversal.state.open), None
    )


def claim_reversal(rows: Rows, call_id: str, attempt: Attempt, idempotent: bool) -> CallRecord:
    """The undo may start only if its reversal comes back `RUNNING`."""
    call, reversal = _get(rows, call_id)
    if not reversal.state.open or reversal.claim == attempt:
        return call
    if reversal.claim and not may_take_over(reversal.claim, attempt, idempotent, reversal.starts):
        return finish_reversal(
            rows, call_id, ReversalState.UNKNOWN, "the undo was interrupted after it started"
        )
    return put(
        rows, replace(call, reversal=Reversal(ReversalState.RUNNING, "", attempt, reversal.starts + 1))
    )


def finish_reversal(rows: Rows, call_id: str, state: ReversalState, detail: str) -> CallRecord:
    call, reversal = _get(rows, call_id)
    if not reversal.state.open:
        return call
    if state is ReversalState.UNDONE:
        thread = get_thread(rows)
        rows.put_thread(replace(thread, undone=(*thread.undone, call_id)[-_REMEMBERED:]))
    return put(rows, replace(call, reversal=replace(reversal, state=state, detail=detail)))


def _get(rows: Rows, call_id: str) -> tuple[CallRecord, Reversal]:
    call = get_call(rows, call_id)
    if call.reversal is None:
        raise StoreConflictError(f"call {call_id} is not due to be undone")
    return call, call.reversal
