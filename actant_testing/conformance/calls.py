"""Checks of the rules for calls and their reversal: applied once, twice, late and in a race."""

import pytest

from actant.calls import CallState, Reason
from actant.errors import InfrastructureError, StoreConflictError
from actant.limits import MAX_BODY_STARTS
from actant.messages import ToolResult
from actant.runtime.stores import Stores
from actant.runtime.stores.records import (
    Attempt,
    CallRecord,
    Resolution,
    ResolveOutcome,
    ReversalState,
    Wait,
    WaitKind,
)
from actant.runtime.stores.rules import calls, lookup, reversals
from actant_testing.conformance.probe import APPROVAL, FIRST, RACERS, SECOND, Probe, race
from actant_testing.conformance.runs import cancel

_DONE = ToolResult("done")
_REJECTED = ToolResult("no", reason=Reason.REJECTED)
_GONE = ToolResult("the tool is gone", reason=Reason.ERROR)
_TIMED_OUT = ToolResult("timed out", reason=Reason.OUTCOME_UNKNOWN)


def _reversal(call: CallRecord) -> ReversalState | None:
    return call.reversal.state if call.reversal else None


class CallChecks:
    async def test_the_first_verdict_stands(self, stores: Stores) -> None:
        verdicts = (None, APPROVAL, ToolResult("no", reason=Reason.DENIED))
        probe = Probe(stores)
        for call_id, first in zip(await probe.requested(3), verdicts, strict=True):
            judged = await probe.write(calls.admit_call, call_id, first)
            assert (
                await race(probe.write(calls.admit_call, call_id, late) for late in verdicts) == [judged] * 3
            )
        states = [(call.state, call.admitted) for call in (await probe.snapshot()).calls]
        assert states == [(CallState.REQUESTED, True), (CallState.WAITING, False), (CallState.BLOCKED, False)]

    async def test_one_of_racing_resolutions_wins_and_the_others_learn_how_they_lost(
        self, stores: Stores
    ) -> None:
        probe = Probe(stores)
        call_id = await probe.waiting()
        offers = [Resolution(result, f"user-{i}") for i in range(3) for result in (None, _REJECTED)]
        answers = await race(probe.write(calls.offer_resolution, call_id, offer) for offer in offers)
        outcomes = [outcome for outcome, _ in answers]
        assert sorted(outcomes) == ["accepted"] + ["conflict"] * 3 + ["duplicate"] * 2
        assert (await probe.call(call_id)).resolution == offers[outcomes.index(ResolveOutcome.ACCEPTED)]

    async def test_an_approval_beats_expiry_and_admits_the_call(self, stores: Stores) -> None:
        probe = Probe(stores)
        call_id = await probe.waiting()
        assert (await probe.write(calls.apply_resolution, call_id, False)).state is CallState.WAITING
        with pytest.raises(StoreConflictError):
            await probe.write(calls.claim_call, call_id, FIRST, False, None)
        await probe.write(calls.offer_resolution, call_id, Resolution())
        await probe.write(calls.apply_resolution, call_id, True)
        claimed = await probe.write(calls.claim_call, call_id, FIRST, False, None)
        assert claimed.state is CallState.RUNNING
        assert await probe.write(calls.apply_resolution, call_id, True) == claimed

    async def test_an_answer_or_a_rejection_becomes_the_result(self, stores: Stores) -> None:
        for result, state in ((_DONE, CallState.COMPLETED), (_REJECTED, CallState.BLOCKED)):
            probe = Probe(stores)
            call_id = await probe.waiting()
            await probe.write(calls.offer_resolution, call_id, Resolution(result))
            await probe.write(calls.apply_resolution, call_id, False)
            call = await probe.write(calls.claim_call, call_id, FIRST, False, None)
            assert (call.state, call.result, call.starts) == (state, result, 0)

    async def test_a_resolution_after_expiry_is_a_conflict(self, stores: Stores) -> None:
        probe = Probe(stores)
        call_id = await probe.waiting()
        await probe.write(calls.apply_resolution, call_id, True)
        outcome, call = await probe.write(calls.offer_resolution, call_id, Resolution())
        assert (outcome, call.result, call.resolution) == (ResolveOutcome.CONFLICT, calls.EXPIRED, None)

    async def test_only_an_admitted_open_call_is_delegated(self, stores: Stores) -> None:
        probe = Probe(stores)
        [call_id] = await probe.requested()
        wait = Wait(WaitKind.SUBAGENT, "Look it up", child=probe.beside(thread_id="child").key)
        assert (await probe.write(calls.delegate_call, call_id, wait)).state is CallState.REQUESTED
        await probe.write(calls.admit_call, call_id, None)
        parked = await race(probe.write(calls.delegate_call, call_id, wait) for _ in range(RACERS))
        assert {(call.state, call.wait) for call in parked} == {(CallState.WAITING, wait)}
        await cancel(probe)
        assert (await probe.write(calls.delegate_call, call_id, wait)).result == calls.INTERRUPTED

    async def test_one_of_racing_claims_starts_the_body(self, stores: Stores) -> None:
        probe = Probe(stores)
        [call_id] = await probe.requested()
        await probe.write(calls.admit_call, call_id, None)
        attempts = [Attempt(1, f"token-{i}") for i in range(RACERS)]
        claims = await race(probe.write(calls.claim_call, call_id, one, False, None) for one in attempts)
        assert [claim.state for claim in claims].count(CallState.RUNNING) == 1
        call = await probe.call(call_id)
        assert (call.starts, call.result) == (1, calls.INTERRUPTED)

    async def test_an_idempotent_call_is_taken_over_but_not_by_a_zombie_nor_for_ever(
        self, stores: Stores
    ) -> None:
        probe = Probe(stores)
        call_id = await probe.running()
        for _ in range(2):
            call = await probe.write(calls.claim_call, call_id, SECOND, True, None)
            assert (call.state, call.claim, call.starts) == (CallState.RUNNING, SECOND, 2)
        with pytest.raises(InfrastructureError, match="overtaken"):
            await probe.write(calls.claim_call, call_id, FIRST, True, None)
        assert await probe.write(calls.abandon_call, call_id, FIRST, _TIMED_OUT) == call
        for number in range(3, MAX_BODY_STARTS + 2):
            call = await probe.write(calls.claim_call, call_id, Attempt(number, str(number)), True, None)
        assert (call.starts, call.result) == (MAX_BODY_STARTS, calls.INTERRUPTED)

    async def test_a_refusal_never_hides_that_the_body_may_have_run(self, stores: Stores) -> None:
        probe = Probe(stores)
        fresh, started = await probe.requested(2)
        await probe.write(calls.admit_call, fresh, None)
        await probe.start(started)
        for _ in range(2):
            assert (await probe.write(calls.refuse_call, fresh, _GONE)).result == _GONE
            assert (await probe.write(calls.refuse_call, started, _GONE)).result == calls.INTERRUPTED

    async def test_one_of_racing_results_stands_and_the_others_are_kept(self, stores: Stores) -> None:
        probe = Probe(stores)
        call_id = await probe.running()
        results = [ToolResult(f"result {i}") for i in range(RACERS)]
        await race(probe.write(calls.finish_call, call_id, result) for result in results * 2)
        call = await probe.call(call_id)
        assert call.result is not None
        assert sorted([call.result, *call.late_results], key=lambda result: result.content) == results

    async def test_a_result_after_a_timeout_is_only_kept_for_audit(self, stores: Stores) -> None:
        probe = Probe(stores)
        call_id = await probe.running()
        await probe.write(calls.abandon_call, call_id, FIRST, _TIMED_OUT)
        await probe.write(calls.finish_call, call_id, _DONE)
        call = await probe.call(call_id)
        assert (call.state, call.result, call.late_results) == (CallState.FAILED, _TIMED_OUT, (_DONE,))

    async def test_effects_are_undone_newest_first_and_once(self, stores: Stores) -> None:
        probe = Probe(stores)
        ids = await probe.requested(4)
        for call_id, reversible in zip(ids, (True, False, None, True), strict=True):
            await probe.start(call_id, reversible)
            await probe.write(calls.finish_call, call_id, _DONE)
        due = (await cancel(probe)).next_reversal
        for expected in (ids[3], ids[0]):
            assert due is not None and due.id == expected
            await probe.write(reversals.claim_reversal, due.id, FIRST, False)
            await race(
                probe.write(reversals.finish_reversal, expected, ReversalState.UNDONE, "") for _ in "ab"
            )
            due = await probe.read(reversals.next_reversal, probe.run_id)
        assert (due, (await cancel(probe)).next_reversal) == (None, None)
        states = [_reversal(call) for call in (await probe.snapshot()).calls]
        assert states == [ReversalState.UNDONE, ReversalState.IRREVERSIBLE, None, ReversalState.UNDONE]
        assert (await probe.read(lookup.get_thread)).undone == (ids[3], ids[0])

    async def test_an_interrupted_undo_starts_again_only_if_idempotent(self, stores: Stores) -> None:
        for idempotent, state in ((True, ReversalState.RUNNING), (False, ReversalState.UNKNOWN)):
            probe = Probe(stores)
            call_id = await probe.running(reversible=True)
            with pytest.raises(StoreConflictError):
                await probe.write(reversals.claim_reversal, call_id, FIRST, idempotent)
            await cancel(probe)
            for attempt in (FIRST, FIRST, SECOND):
                await probe.write(reversals.claim_reversal, call_id, attempt, idempotent)
            assert _reversal(await probe.call(call_id)) is state

    async def test_a_body_that_outlives_its_undo_makes_the_reversal_unknown(self, stores: Stores) -> None:
        probe = Probe(stores)
        call_id = await probe.running(reversible=True)
        await cancel(probe)
        await probe.write(reversals.claim_reversal, call_id, FIRST, False)
        await probe.write(calls.finish_call, call_id, _DONE)
        await probe.write(reversals.finish_reversal, call_id, ReversalState.UNDONE, "")
        assert _reversal(await probe.call(call_id)) is ReversalState.UNKNOWN
