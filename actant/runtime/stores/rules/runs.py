"""Opening, stopping and closing a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from actant.calls import Reason, RunOutcome
from actant.frozen import replace
from actant.identity import mint_run_id
from actant.messages import ToolResult
from actant.runtime.stores.protocols import Rows
from actant.runtime.stores.records import CallRecord, InboundRecord, RunRecord, ThreadRecord
from actant.runtime.stores.rules import calls, inbox, reversals, turns
from actant.runtime.stores.rules.lookup import get_inbound, get_run, get_thread

NEVER_STARTED = ToolResult(
    "The run ended before this call started. Nothing was done.", reason=Reason.CANCELLED
)


@dataclass(frozen=True, slots=True)
class Opening:
    thread: ThreadRecord
    run: RunRecord | None
    abandoned: bool = False
    """The run belongs to a workflow that was terminated, and must be closed before the messages can enter."""
    earlier: bool = False
    """The run is for the oldest queued message alone: the signal of one before the last of these is lost or late."""


def open_run(rows: Rows, message_ids: Sequence[str]) -> Opening:
    """Open a run with these messages, or find the one that an earlier attempt opened with them."""
    messages = [get_inbound(rows, message_id) for message_id in message_ids]
    thread = get_thread(rows)
    first = next((inbound for inbound in messages if not inbound.delivered), None)
    if first is None:
        run_id = messages[-1].run_id
        return Opening(thread, get_run(rows, run_id) if run_id else None)
    last = _last_queued(thread, message_ids)
    # If another message was stored before any of these, the oldest goes alone.
    earlier = any(each not in message_ids for each in inbox.queued_before(thread, last))
    if thread.open_run is None:
        run = _create_run(rows, thread, get_inbound(rows, thread.queued[0]) if earlier else first)
    else:
        run = get_run(rows, thread.open_run)
        if run.ahead_of in message_ids and not (run.turns or run.stopping):
            return Opening(thread, run, earlier=True)
        if run.opened_by not in message_ids or run.turns or run.stopping:
            return Opening(thread, run, abandoned=True)
    if earlier:
        rows.put_run(run := replace(run, ahead_of=last))
    inbox.deliver(rows, [get_inbound(rows, run.opened_by)] if earlier else messages, run.id)
    return Opening(get_thread(rows), run, earlier=earlier)


def _create_run(rows: Rows, thread: ThreadRecord, first: InboundRecord) -> RunRecord:
    number = thread.runs + 1
    run = RunRecord(mint_run_id(rows.key, number), number, first.id, first.sender, thread.turns)
    rows.put_run(run)
    rows.put_thread(replace(thread, open_run=run.id, runs=number))
    return run


def find_run(rows: Rows, run_id: str) -> Opening:
    return Opening(get_thread(rows), get_run(rows, run_id))


@dataclass(frozen=True, slots=True)
class Stop:
    group: Sequence[CallRecord]
    """The stopped run's last group of calls."""
    next_reversal: CallRecord | None
    overtaken: Sequence[str]
    """Runs that a lost attempt opened for the cancelled messages. They are stopped too."""
    length: int


def stop_run(
    rows: Rows, run_id: str | None, outcome: RunOutcome, error: str | None, cancelled_ids: Sequence[str]
) -> Stop:
    """Fence the run, give every open call a result, and let the cancelled messages into the transcript."""
    run = _fence(rows, get_run(rows, run_id), outcome, error) if run_id else None
    cancelled = [
        get_inbound(rows, message_id) for message_id in _with_earlier(get_thread(rows), cancelled_ids)
    ]
    overtaken = [
        _fence(rows, other, RunOutcome.CANCELLED, None).id
        for inbound in cancelled
        if inbound.run_id not in (None, run_id) and (other := rows.run(inbound.run_id or "")) is not None
        if other.opened_by == inbound.id
    ]
    left_open = get_thread(rows).open_run
    if left_open not in (None, run_id, *overtaken) and not all(inbound.delivered for inbound in cancelled):
        # A terminated workflow or a lost attempt left it. Messages must not land among its calls and results.
        overtaken.append(_fence(rows, get_run(rows, left_open or ""), RunOutcome.CANCELLED, None).id)
    inbox.deliver(rows, cancelled, run_id, cancelled=True)
    length = get_thread(rows).length
    if run is None or not run.stopping:
        return Stop((), None, overtaken, length)
    return Stop(rows.calls(run.id, run.turns), reversals.next_reversal(rows, run.id), overtaken, length)


def _with_earlier(thread: ThreadRecord, message_ids: Sequence[str]) -> list[str]:
    """A cancellation also takes the messages that were stored before those that the loop was told of."""
    return list(
        dict.fromkeys([*inbox.queued_before(thread, _last_queued(thread, message_ids)), *message_ids])
    )


def _last_queued(thread: ThreadRecord, message_ids: Sequence[str]) -> str:
    return next((each for each in reversed(thread.queued) if each in message_ids), "")


def _fence(rows: Rows, run: RunRecord, outcome: RunOutcome, error: str | None) -> RunRecord:
    if run.stopping or run.outcome:
        return run
    rows.put_run(replace(run, stopping=outcome, error=error))
    run = _end_open_calls(rows, get_run(rows, run.id))
    reversals.plan_reversals(rows, run.id)
    return run


def _end_open_calls(rows: Rows, run: RunRecord) -> RunRecord:
    if run.open_group is None:
        return run
    for call in rows.calls(run.id, run.open_group):
        if not call.state.terminal:
            began = call.claim or (call.wait and call.wait.child)
            calls.end(rows, call, calls.INTERRUPTED if began else NEVER_STARTED)
    turns.close_group(rows, run.id, run.open_group)
    return get_run(rows, run.id)


def close_run(rows: Rows, run_id: str, outcome: RunOutcome, error: str | None) -> RunRecord:
    run = get_run(rows, run_id)
    if run.outcome or (run.stopping and not outcome.aborted):
        return run
    # A zombie may have stored a turn that the loop never heard of, because the gate refused its successor.
    run = _end_open_calls(rows, run)
    run = replace(run, outcome=run.stopping or outcome, error=run.error if run.stopping else error)
    rows.put_run(run)
    rows.put_thread(replace(get_thread(rows), open_run=None))
    return run
