"""Two real processes on one database."""

import asyncio
import os
import signal

import pytest

from actant.errors import StoreUnavailableError
from actant.identity import ThreadKey
from actant.runtime.stores.sql import SqlStores
from actant_testing.conformance.probe import Probe
from tests.stores.process import THREADS, compete, start


async def test_each_race_between_two_processes_has_one_winner(empty_url):
    async with SqlStores(empty_url) as stores, start("compete", empty_url, "acme") as rival:
        probe = Probe(stores, ThreadKey("acme", "agent", "thread"))
        mine, (theirs, _) = await asyncio.gather(compete(probe), rival.communicate(b"\n"))
        wins = [int(a) + int(b) for a, b in zip(mine.split(), theirs.split(), strict=True)]
        assert wins == [1, THREADS, THREADS]
        threads = await stores.threads("acme")
        assert [(t.received, t.runs, t.turns, t.length) for t in threads] == [(3, 1, 1, 2)] * THREADS


async def frozen(process):
    process.stdin.write(b"\n")
    assert await process.stdout.readline() == b"holding\n"
    await asyncio.to_thread(os.waitid, os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)


async def test_postgres_takes_the_lock_from_a_frozen_process_whose_write_then_loses(postgres_url):
    async with SqlStores(postgres_url) as stores:
        probe = Probe(stores)
        async with start("freeze", postgres_url, probe.key.tenant) as holder:
            await frozen(holder)
            assert (await probe.receive("hello"))[0].number == 1
            holder.send_signal(signal.SIGCONT)
            assert (await holder.communicate())[0] == b"lost\n"
        assert (await probe.snapshot()).thread.received == 1


async def test_sqlite_is_busy_but_readable_until_a_frozen_process_dies(sqlite_url):
    async with SqlStores(sqlite_url, timeout=0.1) as stores:
        probe = Probe(stores)
        async with start("freeze", sqlite_url, probe.key.tenant) as holder:
            await frozen(holder)
            with pytest.raises(StoreUnavailableError, match="locked"):
                await probe.receive("hello")
            assert (await probe.snapshot()).thread is None
        assert (await probe.receive("hello"))[0].number == 1
