"""A call's life: admission, resolution, the claim before its body, and its result."""

from typing import Any

from actant.calls import MOVES, CallState, Reason
from actant.errors import InfrastructureError, SelfApprovalError, StoreConflictError
from actant.frozen import replace
from actant.identity import ThreadKey
from actant.limits import MAX_BODY_STARTS
from actant.messages import ToolResult
from actant.runtime.stores.protocols import Rows
from actant.runtime.stores.records import Attempt, CallRecord, Resolution, ResolveOutcome, ReversalState, Wait
from actant.runtime.stores.rules.lookup import get_call, get_thread

EXPIRED = ToolResult("No answer came before the wait expired.", reason=Reason.EXPIRED)
INTERRUPTED = ToolResult(
    "The tool was interrupted after it started and may or may not have taken effect. Check before retrying.",
    reason=Reason.OUTCOME_UNKNOWN,
)


def move(rows: Rows, call: CallRecord, state: CallState, **changes: Any) -> CallRecord:
    if state not in MOVES[call.state]:
        raise StoreConflictError(f"call {call.id} cannot go from {call.state} to {state}")
    return put(rows, replace(call, state=state, **changes))


def put(rows: Rows, call: CallRecord) -> CallRecord:
    rows.put_calls(call)
    return call


def end(rows: Rows, call: CallRecord, result: ToolResult) -> CallRecord:
    return move(rows, call, result.state, result=result)


def admit_call(
    rows: Rows, call_id: str, verdict: Wait | ToolResult | None, key: str | None = None
) -> CallRecord:
    """Record that a call must wait, is refused, or (None) may run. The first verdict stands."""
    call = get_call(rows, call_id)
    if call.state is not CallState.REQUESTED or call.admitted:
        return call
    call = replace(call, key=key)
    if isinstance(verdict, Wait):
        return move(rows, call, CallState.WAITING, wait=verdict)
    return end(rows, call, verdict) if verdict else put(rows, replace(call, admitted=True))


def offer_resolution(
    rows: Rows, call_id: str, resolution: Resolution, child: ThreadKey | None = None
) -> tuple[ResolveOutcome, CallRecord]:
    """The first resolution wins. It takes effect when `apply_resolution` runs in a step.

    A subagent's wait is resolved by that `child` alone, and a person's by no child.
    """
    call = get_call(rows, call_id)
    if call.wait is None or call.wait.child != child:
        return ResolveOutcome.CONFLICT, call
    if call.resolution is not None:
        same = _gist(call.resolution) == _gist(resolution)
        return (ResolveOutcome.DUPLICATE if same else ResolveOutcome.CONFLICT), call
    if call.state is not CallState.WAITING:
        return ResolveOutcome.CONFLICT, call
    if resolution.result is None and not call.wait.self_approval:
        _check_approver(call, resolution.by, call.wait.requester)
    return ResolveOutcome.ACCEPTED, put(rows, replace(call, resolution=resolution))


def _check_approver(call: CallRecord, by: str | None, requester: str | None) -> None:
    if not (by and by.strip()):
        raise SelfApprovalError(f"{call.name} needs another person's approval, so say who approves it")
    if requester and by.strip().casefold() == requester.strip().casefold():
        raise SelfApprovalError(f"{call.name} was requested for {requester}, so someone else must approve it")


def _gist(resolution: Resolution) -> object:
    """Two rejections agree, whatever their wording."""
    return resolution.result and (resolution.result.reason or resolution.result)


def apply_resolution(rows: Rows, call_id: str, expired: bool) -> CallRecord:
    """End a wait. An accepted resolution beats expiry, even if its signal never arrived."""
    call = get_call(rows, call_id)
    if call.state is not CallState.WAITING:
        return call
    if call.resolution is None:
        return end(rows, call, EXPIRED) if expired else call
    if call.resolution.result is not None:
        return end(rows, call, call.resolution.result)
    return move(rows, call, CallState.REQUESTED, admitted=True)


def claim_call(
    rows: Rows,
    call_id: str,
    attempt: Attempt,
    idempotent: bool,
    reversible: bool | None,
    reconciles: bool = False,
) -> CallRecord:
    """The body may start only if the call comes back `RUNNING` with no `inquiries`.

    With some, an earlier attempt was lost in the body, and this one may only ask the service about it.
    """
    call = get_call(rows, call_id)
    if call.state.terminal or call.claim == attempt:
        return call
    if not call.admitted:
        raise StoreConflictError(f"call {call.id} has not been admitted")
    if call.claim is not None and not may_take_over(call.claim, attempt, idempotent, call.starts):
        if reconciles and call.inquiries < MAX_BODY_STARTS:
            return move(rows, call, CallState.RUNNING, claim=attempt, inquiries=call.inquiries + 1)
        return end(rows, call, INTERRUPTED)
    return move(rows, call, CallState.RUNNING, claim=attempt, starts=call.starts + 1, reversible=reversible)


def restart_call(rows: Rows, call_id: str, attempt: Attempt, starts: int) -> CallRecord:
    """Count another start by the attempt that holds the claim, unless the call has ended or passed on."""
    call = get_call(rows, call_id)
    if call.state is CallState.RUNNING and call.claim == attempt and call.starts < starts:
        return move(rows, call, CallState.RUNNING, starts=starts)
    return call


def may_take_over(holder: Attempt, attempt: Attempt, idempotent: bool, starts: int) -> bool:
    if attempt.number < holder.number:  # a zombie must not declare its healthy successor lost
        raise InfrastructureError(f"attempt {attempt.number} was overtaken by attempt {holder.number}")
    return idempotent and starts < MAX_BODY_STARTS


def refuse_call(rows: Rows, call_id: str, result: ToolResult) -> CallRecord:
    """End an admitted call that can no longer run, unless it may have run already."""
    call = get_call(rows, call_id)
    return call if call.state.terminal else end(rows, call, INTERRUPTED if call.claim else result)


def abandon_call(rows: Rows, call_id: str, attempt: Attempt, result: ToolResult) -> CallRecord:
    """Stop waiting for this attempt's body."""
    call = get_call(rows, call_id)
    return end(rows, call, result) if call.state is CallState.RUNNING and call.claim == attempt else call


def finish_call(rows: Rows, call_id: str, result: ToolResult, start: int | None = None) -> CallRecord:
    """Store what a body gave at this `start`. If the call has ended without it, keep it beside the call for audit.

    An error says that nothing was done, which an earlier start cannot say of a later one.
    """
    call = get_call(rows, call_id)
    if not call.state.terminal:
        overtaken = result.reason is Reason.ERROR and start is not None and start < call.starts
        return call if overtaken else end(rows, call, result)
    if result == call.result or result in call.late_results:
        return call
    reversal = call.reversal
    if reversal and reversal.claim and result.reason is None:
        thread = get_thread(rows)
        rows.put_thread(replace(thread, undone=tuple(each for each in thread.undone if each != call_id)))
        reversal = replace(
            reversal, state=ReversalState.UNKNOWN, detail="the tool finished after its undo began"
        )
    return put(rows, replace(call, late_results=(*call.late_results, result), reversal=reversal))


def delegate_call(rows: Rows, call_id: str, wait: Wait) -> CallRecord:
    """Park an admitted call for a subagent. The child may start only if the call comes back `WAITING`."""
    call = get_call(rows, call_id)
    if call.state is not CallState.REQUESTED or not call.admitted:
        return call
    return move(rows, call, CallState.WAITING, wait=wait, resolution=None)
