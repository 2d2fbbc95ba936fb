"""Very long and very wide runs stay far from Temporal's limit on a history, with default settings."""

import asyncio
from collections import Counter

import pytest
from temporalio.worker import Replayer

from actant import Agent, ToolCall, tool
from actant.providers import ModelResponse
from actant.runtime.stores.sql import SqlStores
from actant.runtime.temporal import AgentThreadWorkflow
from tests.runtime.support import histories_of
from tests.support.postgres import shared_postgres

pytestmark = pytest.mark.slow


class Counting:
    """Takes `turns` turns, all but the last with `width` calls."""

    def __init__(self, turns, width):
        self.turns, self.width, self.asked = turns, width, 0

    async def complete(self, request, listener=None):
        self.asked += 1
        done = sum(message.role == "tool" for message in request.messages)
        if done == (self.turns - 1) * self.width:
            return ModelResponse("Done.")
        return ModelResponse("", tuple(ToolCall("", "count", {"n": done + n}) for n in range(self.width)))


@pytest.mark.parametrize(("turns", "width"), [(1000, 1), (2, 200)], ids=["1000 turns", "200 calls"])
async def test_the_run_finishes_with_every_history_under_ten_thousand_events(make_runtime, turns, width):
    started, together = Counter(), asyncio.Barrier(width)

    @tool
    async def count(n: int) -> int:
        started[n] += 1
        await together.wait()  # so the run ends only if a turn's calls all run at once
        return n

    agent = Agent(id="counter", tools=[count], model=Counting(turns, width), max_turns=turns)
    async with SqlStores(shared_postgres().fresh_database()) as stores:
        await stores.upgrade()
        runtime = await make_runtime([agent], stores=stores)
        thread = runtime.thread(agent, "t", tenant="acme")
        async with runtime.worker():
            result = await thread.result(await thread.send("Count"), timeout="20m")
            histories = await histories_of(runtime, thread)
        results = [int(message.content) for message in await thread.messages() if message.role == "tool"]

    assert (result.outcome, result.turns, agent.model.asked) == ("completed", turns, turns)
    assert results == list(range((turns - 1) * width)) and started == Counter(results)
    lengths = [len(history.events) for history in histories]
    print(f"{len(lengths)} histories, the longest of {max(lengths)} events")
    assert max(lengths) < 10_000
    for history in histories:
        await Replayer(workflows=[AgentThreadWorkflow]).replay_workflow(history)
