"""Runs per second on Temporal's dev server, against a bare workflow of nine activities.

Each run has a turn of two tools and a final turn. Client and worker share this process.
From the repository's root: python -m benchmarks.throughput [--rounds 6] [--threads 100]
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from temporalio.worker import Worker

from actant import Agent, AgentRuntime, MemoryStores, ToolCall, tool
from actant.providers import ModelResponse
from actant.runtime.stores.sql import SqlStores
from actant.runtime.temporal import TemporalSettings, workflow_id
from actant.runtime.temporal.dev_server import on_free_port
from benchmarks.baseline import Bare, echo
from tests.support.postgres import ABSENT, Postgres, find_programs
from tests.support.temporal import connect

BARE = "bare workflow"


@tool
async def look_up(order: str) -> str:
    return f"order {order} has shipped"


class Model:
    async def complete(self, request, listener=None):
        if request.messages[-1].role == "tool":
            return ModelResponse("Both have shipped.")
        return ModelResponse("", tuple(ToolCall(order, "look_up", {"order": order}) for order in "AB"))


AGENT = Agent(id="support", tools=[look_up], model=Model())


async def bare_runner(stack, client):
    await stack.enter_async_context(Worker(client, task_queue="bare", workflows=[Bare], activities=[echo]))

    async def run():
        handle = await client.start_workflow(Bare.run, id=uuid.uuid4().hex, task_queue="bare")
        await handle.result()
        return handle

    return run


async def agent_runner(stack, client, stores):
    settings = TemporalSettings(task_queue=uuid.uuid4().hex)
    runtime = AgentRuntime(client, stores, agents=[AGENT], settings=settings)
    await stack.enter_async_context(runtime.worker())

    async def run():
        thread = runtime.thread(AGENT, uuid.uuid4().hex, tenant="acme")
        result = await thread.result(await thread.send("Where are A and B?"))
        assert (result.outcome, result.turns) == ("completed", 2), result
        # The baseline's clock stops when its workflow has closed, so this one's does too.
        handle = client.get_workflow_handle(workflow_id(thread.key))
        await handle.result()
        return handle

    return run


def cpu_seconds(pid):
    """Of another process, where there is a /proc to ask."""
    if not (stat := Path(f"/proc/{pid}/stat")).exists():
        return float("nan")
    return sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


async def one_round(run, threads, server_pid):
    """Runs per second, CPU milliseconds per run here and in the server, and each history's length."""
    before = time.perf_counter(), time.process_time(), cpu_seconds(server_pid)
    handles = await asyncio.gather(*(run() for _ in range(threads)))
    after = time.perf_counter(), time.process_time(), cpu_seconds(server_pid)
    wall, own, server = ((end - start) / threads for start, end in zip(before, after, strict=True))
    events = [(await handle.describe()).history_length for handle in handles]
    return 1 / wall, own * 1000, server * 1000, events


def report(rounds):
    print(f"{'':20}{'runs/s':>8}{'x bare (range)':>22}{'CPU ms: worker':>16}{'server':>8}{'events':>9}")
    for name, results in rounds.items():
        rates, own, server, lengths = zip(*results, strict=True)
        ratios = [rate / bare[0] for rate, bare in zip(rates, rounds[BARE], strict=True)]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        events = f"{min(map(min, lengths))}-{max(map(max, lengths))}"
        rate, own, server = map(statistics.median, (rates, own, server))
        print(f"{name:20}{rate:8.1f}{ratio:>22}{own:16.1f}{server:8.1f}{events:>9}")


async def main(count, threads, postgres):
    async with AsyncExitStack() as stack:
        server = stack.enter_context(on_free_port())
        client = await connect(server.address)
        runners = {
            BARE: await bare_runner(stack, client),
            "Actant, memory": await agent_runner(stack, client, MemoryStores()),
        }
        if postgres and find_programs():
            url = stack.enter_context(Postgres(durable=True)).fresh_database()
            stores = await stack.enter_async_context(SqlStores(url))
            await stores.upgrade()
            runners["Actant, PostgreSQL"] = await agent_runner(stack, client, stores)
        elif postgres:
            print(f"not measured: {ABSENT}")
        for run in runners.values():
            await one_round(run, 10, server.process.pid)
        rounds, names = defaultdict(list), list(runners)
        for number in range(count):
            # The order turns, so that neither a busy spell nor the server's growing tables favour one.
            for name in names[number % len(names) :] + names[: number % len(names)]:
                rounds[name].append(await one_round(runners[name], threads, server.process.pid))
                print(f"round {number + 1}, {name}: {rounds[name][-1][0]:.1f} runs/s", file=sys.stderr)
        print(f"{threads} threads at once, medians of {count} interleaved rounds, {os.cpu_count()} cores")
        report(rounds)
        print("target, in memory: at least 1.3 x bare, in at most 35 events")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--threads", type=int, default=100, help="how many run at once")
    parser.add_argument("--postgres", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.rounds, arguments.threads, arguments.postgres))
