"""Checks of the rules for messages, runs and turns: applied once, twice, late and in a race."""

import pytest

from actant.calls import CallState, Reason, RunOutcome
from actant.errors import KeyReusedError, LimitExceededError, NotFoundError, StoreConflictError
from actant.identity import Sender
from actant.limits import MAX_INBOX_LENGTH
from actant.messages import Message, Role, ToolResult, Usage
from actant.runtime.stores import Stores
from actant.runtime.stores.records import CallRecord, ThreadRecord
from actant.runtime.stores.rules import calls, inbox, lookup, runs, turns
from actant_testing.conformance.probe import APPROVAL, FIRST, RACERS, Probe, race


async def cancel(probe: Probe, *swept: str) -> runs.Stop:
    return await probe.write(runs.stop_run, probe.run_id, RunOutcome.CANCELLED, None, swept)


class RunChecks:
    async def test_racing_senders_of_one_key_store_one_message(self, stores: Stores) -> None:
        probe = Probe(stores)
        receipts = await race(probe.receive("same") for _ in range(RACERS))
        assert sorted(known for _, known in receipts) == [False] + [True] * (RACERS - 1)
        assert (await probe.read(lookup.get_thread)).received == 1

    async def test_racing_messages_get_consecutive_numbers(self, stores: Stores) -> None:
        probe = Probe(stores)
        receipts = await race(probe.receive(f"m{i}") for i in range(RACERS))
        assert sorted(inbound.number for inbound, _ in receipts) == list(range(1, RACERS + 1))

    async def test_a_key_cannot_name_another_message_or_sender(self, stores: Stores) -> None:
        probe = Probe(stores)
        stored, _ = await probe.receive("key")
        with pytest.raises(KeyReusedError):
            await probe.receive("key", "something else")
        with pytest.raises(KeyReusedError):
            await probe.write(inbox.receive_message, "key", stored.message, Sender("user-2"))
        assert await probe.receive("key") == (stored, True)

    async def test_racing_senders_cannot_overfill_the_inbox(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.write(lambda rows: rows.put_thread(ThreadRecord(rows.key, received=MAX_INBOX_LENGTH - 1)))
        with pytest.raises(LimitExceededError):
            await race(probe.receive(f"m{i}") for i in range(RACERS))
        assert (await probe.read(lookup.get_thread)).received == MAX_INBOX_LENGTH

    async def test_racing_attempts_open_one_run_and_deliver_once(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.receive("one")
        await probe.receive("two")
        openings = await race(probe.write(runs.open_run, ["one", "two"]) for _ in range(RACERS))
        [run] = (await probe.snapshot()).runs
        assert {(opening.run, opening.abandoned) for opening in openings} == {(run, False)}
        assert await probe.texts() == ["one", "two"]

    async def test_a_late_opening_does_not_reopen_its_run(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.open()
        closed = await probe.write(runs.close_run, probe.run_id, RunOutcome.COMPLETED, None)
        before = await probe.snapshot()
        assert (await probe.open()).run == closed
        assert await probe.snapshot() == before

    async def test_messages_wait_for_an_abandoned_run_to_close(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.requested()
        assert (await probe.open("next")).abandoned
        assert "next" not in await probe.texts()

    async def test_a_missing_row_is_named(self, stores: Stores) -> None:
        probe = Probe(stores)
        with pytest.raises(NotFoundError, match="no thread"):
            await probe.read(lookup.get_thread)
        await probe.open()
        for get in (lookup.get_inbound, lookup.get_run, lookup.get_call):
            with pytest.raises(NotFoundError, match="absent"):
                await probe.read(get, "absent")

    async def test_racing_attempts_store_one_turn_and_all_learn_which(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.open()
        standing = await race(probe.take_turn(f"try {i}", width=2) for i in range(RACERS))
        snapshot = await probe.snapshot()
        assert standing == [snapshot.entries[1]] * RACERS
        assert (len(snapshot.entries), len(snapshot.calls), snapshot.runs[0].usage) == (2, 2, Usage(10, 1))

    async def test_a_stored_turn_is_loaded_in_place_of_the_transcript(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.open()
        view = await probe.read(turns.load_turn, probe.run_id, 1)
        assert (view.stored, [e.message for e in view.transcript]) == (None, [Message(Role.USER, "hello")])
        stored = await probe.take_turn("hi")
        view = await probe.read(turns.load_turn, probe.run_id, 1)
        assert (view.stored, len(view.transcript), view.thread.turns) == (stored, 0, 1)

    async def test_a_group_closes_once_in_emission_order_when_all_have_ended(self, stores: Stores) -> None:
        probe = Probe(stores)
        ids = await probe.requested(12)
        for call_id in reversed(ids):
            with pytest.raises(StoreConflictError):
                await probe.write(turns.close_group, probe.run_id, 1)
            await probe.write(calls.admit_call, call_id, ToolResult(call_id, reason=Reason.DENIED))
        closed = await race(probe.write(turns.close_group, probe.run_id, 1) for _ in range(RACERS))
        assert {length for _, length in closed} == {14}
        assert await probe.texts() == ["hello", "", *ids]

    async def test_a_late_closing_leaves_the_next_group_open(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.write(calls.finish_call, await probe.running(), ToolResult("done"))
        await probe.write(turns.close_group, probe.run_id, 1)
        await probe.take_turn(width=1, turn=2)
        before = await probe.snapshot()
        await probe.write(turns.close_group, probe.run_id, 1)
        assert await probe.snapshot() == before

    async def test_no_turn_is_stored_while_a_group_is_open(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.requested()
        with pytest.raises(StoreConflictError):
            await probe.take_turn("too early", turn=2)
        assert await probe.texts() == ["hello", ""]

    async def test_closing_a_run_gives_the_calls_of_a_zombies_turn_their_results(
        self, stores: Stores
    ) -> None:
        probe = Probe(stores)
        await probe.requested(2)
        run = await probe.write(runs.close_run, probe.run_id, RunOutcome.EXHAUSTED, "over budget")
        assert (run.outcome, run.open_group) == (RunOutcome.EXHAUSTED, None)
        assert await probe.texts() == ["hello", "", *[runs.NEVER_STARTED.content] * 2]

    async def test_stopping_ends_each_open_call_truthfully_and_once(self, stores: Stores) -> None:
        probe = Probe(stores)
        done, running, waiting, _ = await probe.requested(4)
        await probe.start(done)
        await probe.write(calls.finish_call, done, ToolResult("done"))
        await probe.start(running)
        await probe.write(calls.admit_call, waiting, APPROVAL)
        await probe.receive("queued")
        await race(cancel(probe, "queued") for _ in range(RACERS))
        *results, last = [entry.message for entry in (await probe.snapshot()).entries[2:]]
        assert [m.reason for m in results] == [
            None,
            Reason.OUTCOME_UNKNOWN,
            Reason.CANCELLED,
            Reason.CANCELLED,
        ]
        assert last.content == "queued"
        assert not await stores.waiting_calls(probe.key.tenant)

    async def test_a_stopped_run_takes_no_turn_and_closes_as_it_was_stopped(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.open()
        await cancel(probe)
        assert await probe.take_turn("too late") is None
        assert (await probe.write(runs.close_run, probe.run_id, RunOutcome.COMPLETED, None)).outcome is None
        closed = await probe.write(runs.close_run, probe.run_id, RunOutcome.FAILED, "late")
        assert (closed.outcome, closed.error, await probe.texts()) == (RunOutcome.CANCELLED, None, ["hello"])

    async def test_a_sweep_stops_the_run_that_a_lost_attempt_opened(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.open()
        stop = await probe.write(runs.stop_run, None, RunOutcome.CANCELLED, None, ["hello"])
        assert list(stop.overtaken) == [probe.run_id]
        assert await probe.take_turn("too late") is None
        assert await probe.texts() == ["hello"]

    async def test_a_claim_that_races_a_stop_is_never_called_cancelled(self, stores: Stores) -> None:
        for order in (1, -1):
            probe = Probe(stores)
            [call_id] = await probe.requested()
            await probe.write(calls.admit_call, call_id, None)
            racers = [probe.write(calls.claim_call, call_id, FIRST, False, None), cancel(probe)]
            claim, _ = (await race(racers[::order]))[::order]
            assert isinstance(claim, CallRecord)
            began = claim.state is CallState.RUNNING
            assert (await probe.call(call_id)).result == (calls.INTERRUPTED if began else runs.NEVER_STARTED)

    async def test_a_closed_run_never_changes_nor_disturbs_the_next(self, stores: Stores) -> None:
        probe = Probe(stores)
        await probe.open()
        closings = await race(probe.write(runs.close_run, probe.run_id, way, None) for way in RunOutcome)
        assert len(set(closings)) == 1
        await probe.open("next")
        before = await probe.snapshot()
        await probe.write(runs.close_run, probe.run_id, RunOutcome.FAILED, "late")
        await cancel(probe)
        assert await probe.take_turn("too late") is None
        assert await probe.snapshot() == before
        assert [run.outcome for run in before.runs] == [closings[0].outcome, None]
