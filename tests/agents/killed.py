"""A runner's process for the tests to kill: `python -m tests.agents.killed FOLDER STORY WHERE`.

It notes all that it pays for in a file. At WHERE it says so, and stands still.
"""

import asyncio
import sys
from pathlib import Path

from actant import Agent, AgentRunner, CancellationToken, TaskTool, tool
from actant_testing.fakes.model import ScriptedModel, call, say

TEXT = "Book my trip"


def make_runner(folder, story, where=None, token=None):
    async def pay_for(what):
        with Path(folder, "ledger").open("a") as ledger:
            print(what, file=ledger)
        if what == where:
            print("there", flush=True)
            await asyncio.Event().wait()

    def step(name, undo=None, **options):
        async def body():
            await pay_for(name)

        async def reverse():
            await pay_for(undo)

        return tool(body, name=name, **options, **{"undo": reverse} if undo else {})

    def paid_agent(id, turns, tools):
        async def answer(messages):
            index = sum(message.role == "assistant" for message in messages)
            await pay_for(f"{id}{index + 1}")
            return turns[index]

        return Agent(id=id, model=ScriptedModel(answer), tools=tools)

    async def approve(waiting):
        await pay_for("ask")
        if story == "cancelled":
            token.cancel()
            await asyncio.Event().wait()
        return True

    tools = [step("hold", "release", idempotent=True), step("book", "unbook"), step("pay", approval=True)]
    child = paid_agent("child", [call("hold"), call("book"), call("pay"), say("Booked.")], tools)
    turns = [call("look"), call("task", {"agent": "child", "message": "Book"}), say("Done.")]
    root = paid_agent("root", turns, [step("look"), TaskTool([child])])
    return AgentRunner(root, tenant="acme", approve=approve, checkpoint=Path(folder, "checkpoint.db"))


async def main(folder, story, where):
    token = CancellationToken()
    async with make_runner(folder, story, where, token) as runner:
        await runner.run(TEXT, token=token)


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 120))
