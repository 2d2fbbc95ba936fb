"""Store time per turn as other threads pile up, and runs per second with 100 threads at once.

From the repository's root: python -m benchmarks.store_scaling [--others 50000]
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from itertools import count

from actant.calls import RunOutcome
from actant.identity import Sender, ThreadKey, mint_call_id
from actant.messages import Message, Role, ToolCall, ToolResult, Usage
from actant.runtime.stores import MemoryStores
from actant.runtime.stores.records import Attempt
from actant.runtime.stores.rules import calls, inbox, lookup, runs, turns
from actant.runtime.stores.sql import SqlStores, models
from tests.support.postgres import ABSENT, Postgres, find_programs

TENANT = "tenant"  # one for all, so that an index on the tenant alone is no help
TURNS = 2
SAMPLES = 40
AT_ONCE = 100
_names = count()


async def play_run(stores):
    """The transactions of a run with a two-tool turn and a final turn, on a new thread."""
    key = ThreadKey(TENANT, "agent", f"thread-{next(_names)}")
    await stores.write(key, inbox.receive_message, "m", Message(Role.USER, "Refund order A1"), Sender())
    run_id = (await stores.write(key, runs.open_run, ["m"])).run.id
    made = tuple(ToolCall(mint_call_id(run_id, 1, index), "refund", {"order": "A1"}) for index in range(2))
    await stores.read(key, turns.load_turn, run_id, 1)
    await stores.write(key, turns.append_turn, run_id, 1, Message(Role.ASSISTANT, "", made), Usage())
    for call in made:
        await stores.read(key, lookup.get_call, call.id)
        await stores.write(key, calls.admit_call, call.id, None)
        await stores.read(key, lookup.get_call, call.id)
        await stores.write(key, calls.claim_call, call.id, Attempt(1, "token"), False, None)
        await stores.write(key, calls.finish_call, call.id, ToolResult("refunded"))
    await stores.write(key, turns.close_group, run_id, 1)
    await stores.read(key, turns.load_turn, run_id, 2)
    await stores.write(key, turns.append_turn, run_id, 2, Message(Role.ASSISTANT, "Done."), Usage())
    await stores.write(key, runs.close_run, run_id, RunOutcome.COMPLETED, None)


def copy_threads(copies):
    """Statements that copy every stored row under new thread keys, which is far quicker than playing runs."""
    numbers = f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {copies})"
    for table in models.metadata.sorted_tables:
        columns = ", ".join("thread || n" if column.name == "thread" else column.name for column in table.c)
        yield f"INSERT INTO {table.name} {numbers} SELECT {columns} FROM {table.name}, copies"


async def crowd(stores, others, execute):
    seeds = others if execute is None else min(others, 50)
    for _ in range(seeds):
        await play_run(stores)
    if others > seeds:
        execute(";".join(copy_threads(others // seeds - 1)))


async def compare(name, empty, crowded, others):
    """The two take turns, so that whatever else the machine does weighs on both alike."""
    seconds = {empty: [], crowded: []}
    for _ in range(SAMPLES):
        for stores, samples in seconds.items():
            start = time.perf_counter()
            await play_run(stores)
            samples.append(time.perf_counter() - start)
    few, many = (1000 * statistics.median(samples) / TURNS for samples in seconds.values())
    start = time.perf_counter()
    await asyncio.gather(*(play_run(crowded) for _ in range(AT_ONCE)))
    rate = AT_ONCE / (time.perf_counter() - start)
    print(
        f"{name:<10} {few:6.2f} ms a turn in a new database, {many:6.2f} ms beside {others:,} threads: "
        f"{many / few:.2f}x; {rate:,.0f} runs/s with {AT_ONCE} at once"
    )


async def measure_sql(name, urls, others, execute):
    async with SqlStores(urls[0]) as empty, SqlStores(urls[1]) as crowded:
        await empty.upgrade()
        await crowded.upgrade()
        await crowd(crowded, others, execute)
        await compare(name, empty, crowded, others)


async def main(others):
    crowded = MemoryStores()
    await crowd(crowded, others, None)
    await compare("memory", MemoryStores(), crowded, others)
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/empty.db", f"{folder}/crowded.db"]
        with closing(sqlite3.connect(paths[1])) as connection:
            await measure_sql("SQLite", paths, others, connection.executescript)
    if find_programs() is None:
        print(f"not measured: {ABSENT}")
        return
    with Postgres(durable=True) as server:
        urls = [server.fresh_database(), server.fresh_database()]
        await measure_sql("PostgreSQL", urls, others, lambda sql: server.sql(sql, urls[1]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", type=int, default=20_000, help="threads already in the database")
    asyncio.run(main(parser.parse_args().others))
