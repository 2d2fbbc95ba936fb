"""Checks that rows come back as they were put, in order, and only to their own thread."""

from dataclasses import replace

from actant.calls import CallState
from actant.identity import ThreadKey
from actant.limits import MAX_ID_LENGTH, MAX_MESSAGE_BYTES
from actant.messages import Message, Role
from actant.runtime.stores import Rows, Stores
from actant.runtime.stores.records import CallRecord, Entry, RunRecord, ThreadRecord
from actant_testing.conformance.probe import SENDER, Probe, Snapshot
from actant_testing.conformance.samples import NOTHING, Sample, put_sample

_AWKWARD = (
    "",
    "a\x00b\x00",
    '\\u0000 \\ "quoted" {a,b} NULL \'); DROP TABLE calls; -- %s :name $1 ?',
    " e\u0301 \u00e9 \U0001f600 \u2028 \ufeff \uffff\r\n\t ",
    "007",
    '{"json": true}',
)


def _put_history(rows: Rows, state: CallState) -> list[CallRecord]:
    """Enough runs, turns and calls that their ids sort differently from their order."""
    places = [(run, turn, index) for run in (2, 10) for turn in (2, 10) for index in (2, 10)]
    made = [
        CallRecord(f"c{r}_{t}_{i}", rows.key, f"r{r}", t, i, "tool", {}, state=state) for r, t, i in places
    ]
    rows.put_thread(ThreadRecord(rows.key))
    for number in (2, 10):
        rows.put_run(RunRecord(f"r{number}", number, "m", SENDER))
    rows.put_calls(*made)
    return made


def _scribble(call: CallRecord | None, turn: Entry | None) -> None:
    """Leaves each object equal to what it was, but not the same."""
    assert call and turn
    for data in (call.arguments, turn.message.tool_calls[0].arguments, turn.message.provider_data):
        assert isinstance(data, dict)
        data["z"][0] = 1.0


class RowChecks:
    async def test_an_unknown_thread_is_empty_and_reading_does_not_create_it(self, stores: Stores) -> None:
        probe = Probe(stores)
        assert await probe.read(lambda rows: rows.key) == probe.key
        assert await probe.read(Sample.read) == await probe.write(Sample.read) == NOTHING
        assert await probe.snapshot() == Snapshot()
        assert not await stores.threads(probe.key.tenant)

    async def test_every_field_keeps_any_text(self, stores: Stores) -> None:
        for text in _AWKWARD:
            probe = Probe(stores)
            written = await probe.write(put_sample, text)
            # `repr` also tells 1 from 1.0 and True, and sees the order of keys.
            assert repr(await probe.read(Sample.read)) == repr(written)

    async def test_changing_a_record_that_was_put_or_read_changes_no_row(self, stores: Stores) -> None:
        probe = Probe(stores)
        written = await probe.write(put_sample)
        before = repr(written)
        for sample in (written, await probe.read(Sample.read), await probe.write(Sample.read)):
            _scribble(sample.call, sample.entries[1])
        snapshot = await probe.snapshot()
        _scribble(snapshot.calls[0], await probe.read(lambda rows: rows.turn("r", 1)))
        _scribble((await stores.waiting_calls(probe.key.tenant))[0], snapshot.entries[1])
        assert repr(await probe.read(Sample.read)) == before

    async def test_arguments_that_are_text_stay_text(self, stores: Stores) -> None:
        probe = Probe(stores)
        made = [CallRecord(f"c{i}", probe.key, "r", 1, i, "tool", text) for i, text in enumerate(_AWKWARD)]
        await probe.write(lambda rows: rows.put_calls(*made))
        assert list(await probe.read(lambda rows: rows.calls("r"))) == made

    async def test_a_message_of_the_largest_size_survives(self, stores: Stores) -> None:
        probe, text = Probe(stores), "x" * (MAX_MESSAGE_BYTES - 4) + "\x00end"
        await probe.write(
            lambda rows: rows.append(Entry(0, Message(Role.USER, text)), Entry(1, Message(Role.USER)))
        )
        intact = await probe.texts() == [text, ""]  # kept out of the assertion, which would print it
        assert intact

    async def test_a_put_replaces_the_row_of_its_id(self, stores: Stores) -> None:
        probe = Probe(stores)
        old = await probe.write(put_sample, "old")
        new = await probe.write(put_sample, "new", 3)
        assert await probe.read(Sample.read) == replace(new, entries=old.entries)
        snapshot = await probe.snapshot()
        assert (snapshot.runs, snapshot.calls) == ((new.run,), (new.call,))

    async def test_a_transaction_sees_its_own_writes(self, stores: Stores) -> None:
        def rule(rows: Rows) -> None:
            assert (Sample.read(rows), rows.turn("r", 1), list(rows.calls("r", 1))) == (NOTHING, None, [])
            old = put_sample(rows, "old")
            assert rows.turn("r", 1) == old.entries[1]
            new = put_sample(rows, "new", 3)
            assert list(rows.calls("r", 1)) == [new.call]
            assert Sample.read(rows) == replace(new, entries=old.entries)
            newest = put_sample(rows, "newest", 3)
            assert (rows.inbound("other"), rows.run("other"), rows.turn("r", 2)) == (None, None, None)
            assert (rows.thread(), rows.run("r")) == (newest.thread, newest.run)
            assert list(rows.runs()) == [newest.run]

        await Probe(stores).write(rule)

    async def test_entries_are_found_by_position_and_by_turn(self, stores: Stores) -> None:
        probe = Probe(stores)
        entries = (await probe.write(put_sample)).entries
        tails = await probe.read(lambda rows: [tuple(rows.entries(start)) for start in range(5)])
        assert tails == [entries[start:] for start in range(5)]
        found = await probe.read(lambda rows: (rows.turn("r", 1), rows.turn("r", 2), rows.turn("s", 1)))
        assert found == (entries[1], None, None)

    async def test_runs_and_calls_keep_their_order_when_they_change(self, stores: Stores) -> None:
        probe = Probe(stores)
        made = await probe.write(_put_history, CallState.REQUESTED)
        made[0] = replace(made[0], state=CallState.RUNNING)
        await probe.write(lambda rows: rows.put_calls(made[0]))
        await probe.write(lambda rows: rows.put_run(RunRecord("r2", 2, "m", SENDER, turns=1)))
        assert [run.id for run in await probe.read(lambda rows: rows.runs())] == ["r2", "r10"]
        assert list(await probe.read(lambda rows: rows.calls())) == made
        assert list(await probe.read(lambda rows: rows.calls("r2"))) == made[:4]
        assert list(await probe.read(lambda rows: rows.calls("r2", 2))) == made[:2]
        assert list(await probe.read(lambda rows: rows.calls("r10", 3))) == []

    async def test_an_id_that_cannot_exist_is_not_found(self, stores: Stores) -> None:
        def look(rows: Rows, name: str) -> list[object]:
            return [rows.inbound(name), rows.run(name), rows.call(name), rows.turn(name, 1), rows.calls(name)]

        probe = Probe(stores)
        await probe.write(put_sample)
        for name in ("r\x00", "c\x00", "\ud800", "%", "' OR ''='", "R", "C", "c ", "x" * 10_000):
            assert not any(await probe.read(look, name))
            assert not await stores.threads(name)
            assert not await stores.waiting_calls(name)

    async def test_threads_with_like_keys_share_nothing(self, stores: Stores) -> None:
        probe = Probe(stores).beside(agent_id="a/b", thread_id="c")
        longest = "".join(chr(0x20000 + 199 * i) for i in range(MAX_ID_LENGTH))
        tenant = probe.key.tenant
        others = [
            probe.beside(tenant=tenant.upper()),
            probe.beside(tenant=f"{tenant} "),
            probe.beside(tenant=f"{tenant}/a", agent_id="b"),
            probe.beside(agent_id="a", thread_id="b/c"),
            probe.beside(agent_id="A/B"),
            probe.beside(thread_id="d"),
            probe.beside(tenant=tenant + longest[len(tenant) :], agent_id=longest, thread_id=longest[::-1]),
        ]
        mine = await probe.write(put_sample, "mine")
        for other in others:
            assert await other.read(Sample.read) == NOTHING
            assert await other.snapshot() == Snapshot()
            assert await other.write(put_sample, "theirs") == await other.read(Sample.read)
        assert await probe.read(Sample.read) == mine

    async def test_a_tenant_lists_only_its_own_threads_and_waiting_calls(self, stores: Stores) -> None:
        probe = Probe(stores)
        tenant = probe.key.tenant
        names = [("b", "a"), ("a", "\u00e9"), ("a", "f"), ("a", "Z"), ("a b", "a"), ("B", "a")]
        keys = [ThreadKey(tenant, *name) for name in names]
        waiting = {key: await stores.write(key, _put_history, CallState.WAITING) for key in keys}
        await probe.beside(tenant=f"{tenant}2").write(_put_history, CallState.WAITING)
        ended = replace(waiting[keys[0]].pop(1), state=CallState.BLOCKED)
        await stores.write(keys[0], lambda rows: rows.put_calls(ended))
        assert [thread.key for thread in await stores.threads(tenant)] == sorted(keys)
        assert list(await stores.waiting_calls(tenant)) == [c for key in sorted(keys) for c in waiting[key]]
