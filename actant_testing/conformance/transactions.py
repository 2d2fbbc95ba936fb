"""Checks that a write is whole, alone and constrained, and that a read sees one moment."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from actant.errors import StoreConflictError
from actant.messages import Message, Role
from actant.runtime.stores import Rows, Stores
from actant.runtime.stores.records import Entry, ThreadRecord
from actant_testing.conformance.probe import RACERS, Probe, race
from actant_testing.conformance.samples import NOTHING, Sample, put_sample

_NOTE = Message(Role.USER, "note")


def _count(rows: Rows) -> int:
    """Loses updates unless it runs alone."""
    thread = rows.thread() or ThreadRecord(rows.key)
    rows.append(Entry(thread.length, _NOTE))
    rows.put_thread(replace(thread, length=thread.length + 1))
    return thread.length


def _lengths(rows: Rows) -> set[int]:
    """One number, if the view is of one moment."""
    before, thread = len(rows.entries()), rows.thread()
    return {before, thread.length if thread else 0, *(len(rows.entries()) for _ in range(3))}


async def _assert_refused(stores: Stores, first: Entry, second: Entry) -> None:
    def clash(rows: Rows, *entries: Entry) -> None:
        rows.put_thread(ThreadRecord(rows.key))
        rows.append(*entries)

    probe = Probe(stores)
    with pytest.raises(StoreConflictError):
        await probe.write(clash, first, second)
    assert await probe.read(Sample.read) == NOTHING
    await probe.write(lambda rows: rows.append(first))
    with pytest.raises(StoreConflictError):
        await probe.write(clash, second)
    assert await probe.read(Sample.read) == replace(NOTHING, entries=(first,))


class TransactionChecks:
    async def test_a_rule_gets_its_arguments_whatever_their_names(self, stores: Stores) -> None:
        def echo(rows: Rows, /, first: int, *, key: int, rule: int, query: int) -> tuple[int, ...]:
            return first, key, rule, query

        for transact in (stores.write, stores.read):
            assert await transact(Probe(stores).key, echo, 1, key=2, rule=3, query=4) == (1, 2, 3, 4)

    async def test_a_rule_that_raises_leaves_no_trace(self, stores: Stores) -> None:
        def fail(rows: Rows, error: Exception, start: int) -> None:
            put_sample(rows, "lost", start)
            rows.append(Entry(3, _NOTE))
            Sample.read(rows)  # makes a store that holds writes back send them
            raise error

        probe = Probe(stores)
        with pytest.raises(KeyError):
            await probe.write(fail, KeyError(), 0)
        assert await probe.read(Sample.read) == NOTHING
        assert not await stores.threads(probe.key.tenant)
        kept = await probe.write(put_sample, "kept")
        # These are a rule's own, so not to be taken for outages.
        for error in (ValueError(), OSError(), TimeoutError()):
            with pytest.raises(type(error)) as raised:
                await probe.write(fail, error, 3)
            assert raised.value is error
            assert await probe.read(Sample.read) == kept

    async def test_a_position_is_taken_once(self, stores: Stores) -> None:
        await _assert_refused(stores, Entry(0, _NOTE), Entry(0, Message(Role.USER, "other")))

    async def test_a_turn_has_one_assistant_message(self, stores: Stores) -> None:
        first, second = (Entry(i, Message(Role.ASSISTANT, f"try {i}"), "r", 1) for i in range(2))
        await _assert_refused(stores, first, second)

    async def test_a_call_has_one_result(self, stores: Stores) -> None:
        first, second = (Entry(i, Message(Role.TOOL, f"try {i}", (), "c"), f"r{i}", i) for i in range(2))
        await _assert_refused(stores, first, second)

    async def test_the_constraints_refuse_nothing_else(self, stores: Stores) -> None:
        reply = Message(Role.ASSISTANT)
        results = [(Message(Role.TOOL, tool_call_id=name), "r", 1) for name in "ab"]
        parts = [
            (_NOTE, "r", 1),
            (_NOTE, "r", 1),
            (reply, "r", 1),
            *results,
            (reply, "r", 2),
            (reply, "s", 1),
        ]
        entries = tuple(Entry(position, *part) for position, part in enumerate(parts))
        probe = Probe(stores)
        await probe.write(lambda rows: rows.append(*entries))
        assert (await probe.snapshot()).entries == entries

    async def test_writers_take_turns_from_before_the_thread_exists(self, stores: Stores) -> None:
        probe = Probe(stores)
        assert sorted(await race(probe.write(_count) for _ in range(3 * RACERS))) == list(range(3 * RACERS))

    async def test_a_read_sees_one_moment(self, stores: Stores) -> None:
        async def keep_writing() -> None:
            for pause in range(RACERS):
                await probe.write(_count)
                for _ in range(pause):  # at an even pace, every write could fall between two reads
                    await asyncio.sleep(0)

        probe = Probe(stores)
        writers = asyncio.gather(*(keep_writing() for _ in range(3)))
        views = []
        while not writers.done():
            views.append(await probe.read(_lengths))
            await asyncio.sleep(0)
        await writers
        assert [view for view in views if len(view) > 1] == []

    async def test_a_cancelled_write_lands_whole_or_not_at_all_and_frees_the_thread(
        self, stores: Stores
    ) -> None:
        probe = Probe(stores)
        for delay in range(0, 40, 2):
            write = asyncio.ensure_future(probe.write(_count))
            for _ in range(delay):
                await asyncio.sleep(0)
            write.cancel()
            with suppress(asyncio.CancelledError):
                await write
            assert len(await probe.write(_lengths)) == 1
