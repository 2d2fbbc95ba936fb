"""The conformance suite fails for a store with any one of the usual mistakes."""

import asyncio
import copy
from contextlib import suppress
from dataclasses import replace

import pytest

from actant.errors import StoreConflictError, StoreUnavailableError
from actant.identity import ThreadKey
from actant.messages import Role
from actant.runtime.stores.memory import MemoryRows, MemoryStores
from actant_testing.conformance import StoreConformance


class Plain(MemoryStores):
    """Correct until a subclass changes it. Like a remote database, it lets others run between calls."""

    def rows(self, key):
        return self._tenants.setdefault(key.tenant, {}).setdefault(key, MemoryRows(key))

    async def write(self, key, rule, /, *args, **kwargs):
        await asyncio.sleep(0)
        return self.rows(key).transact(self.spoil(rule), *args, **kwargs)

    async def read(self, key, query, /, *args, **kwargs):
        return self.spoil(query)(self.rows(key), *args, **kwargs)

    def spoil(self, rule):
        return lambda rows, /, *args, **kwargs: rule(self.View(rows), *args, **kwargs)

    class View:
        def __init__(self, rows):
            self.real = rows

        def __getattr__(self, name):
            return getattr(self.real, name)


def with_rows(**methods):
    return type("Broken", (Plain,), {"View": type("View", (Plain.View,), methods)})


def appending(change):
    return with_rows(append=lambda self, *entries: self.real.append(*map(change, entries)))


def cutting(cut):
    return appending(lambda e: replace(e, message=replace(e.message, content=cut(e.message.content))))


def unconstrained(role):
    def append(self, *entries):
        for entry in entries:
            self.real._entries.append(entry) if entry.message.role is role else self.real.append(entry)

    return with_rows(append=append)


def append_quietly(self, *entries):
    with suppress(StoreConflictError):
        self.real.append(*entries)


class NoRollback(Plain):
    async def write(self, key, rule, /, *args, **kwargs):
        return rule(self.rows(key), *args, **kwargs)


class NoLock(Plain):
    async def write(self, key, rule, /, *args, **kwargs):
        mine = copy.deepcopy(self.rows(key))
        await asyncio.sleep(0)
        result = mine.transact(rule, *args, **kwargs)
        self._tenants[key.tenant][key] = mine
        return result


class NoSnapshot(Plain):
    async def read(self, key, query, /, *args, **kwargs):
        view, earlier = self.View(self.rows(key)), self.rows(key).thread()
        view.thread = lambda: earlier
        await asyncio.sleep(0)
        return query(view, *args, **kwargs)


class NoTenant(Plain):
    def rows(self, key):
        return super().rows(ThreadKey("everyone", key.agent_id, key.thread_id))


class EveryErrorAnOutage(Plain):
    async def write(self, key, rule, /, *args, **kwargs):
        try:
            return await super().write(key, rule, *args, **kwargs)
        except OSError as error:
            raise StoreUnavailableError from error


CAUGHT_BY = [
    (NoRollback, "a_rule_that_raises_leaves_no_trace"),
    (EveryErrorAnOutage, "a_rule_that_raises_leaves_no_trace"),
    (NoLock, "writers_take_turns_from_before_the_thread_exists"),
    (NoLock, "one_of_racing_claims_starts_the_body"),
    (NoLock, "one_of_racing_resolutions_wins_and_the_others_learn_how_they_lost"),
    (NoLock, "racing_attempts_store_one_turn_and_all_learn_which"),
    (NoSnapshot, "a_read_sees_one_moment"),
    (NoTenant, "threads_with_like_keys_share_nothing"),
    (unconstrained(Role.TOOL), "a_call_has_one_result"),
    (unconstrained(Role.ASSISTANT), "a_turn_has_one_assistant_message"),
    (with_rows(append=append_quietly), "a_position_is_taken_once"),
    (cutting(lambda text: text.replace("\0", "")), "every_field_keeps_any_text"),
    (cutting(lambda text: text[: 2**24]), "a_message_of_the_largest_size_survives"),
    (
        with_rows(calls=lambda self, *where: sorted(self.real.calls(*where), key=lambda call: call.id)),
        "runs_and_calls_keep_their_order_when_they_change",
    ),
]


@pytest.mark.parametrize(("broken", "check"), CAUGHT_BY, ids=[check for _, check in CAUGHT_BY])
async def test_the_suite_catches(broken, check):
    run = getattr(StoreConformance(), f"test_{check}")
    await run(Plain())
    with pytest.raises((AssertionError, pytest.fail.Exception, StoreUnavailableError)):
        await run(broken())
