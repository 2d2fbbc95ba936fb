"""Agents, and waits, for the tests of `AgentRuntime` on a real server."""

import asyncio

from actant import Agent, tool
from actant.runtime.temporal import workflow_id
from actant_testing import ScriptedModel, say
from tests.support.temporal import DEADLINE, executions, until


def agent_calling(*calls, id="support", **options):
    """Makes these calls for each message, then replies with their results."""

    def script(messages):
        if messages[-1].role == "user":
            return list(calls) or say(f"re: {messages[-1].content}")
        return say(" ".join(message.content for message in messages[-len(calls) :]))

    return Agent(id=id, model=ScriptedModel(script), **options)


def refund_tool(refunds):
    @tool(approval="Refund {amount}?")
    async def refund(amount: int) -> str:
        refunds.append(amount)
        return "refunded"

    return refund


class Gate:
    """Code that blocks until the test lets it go, and says whether it was cancelled."""

    def __init__(self):
        self.reached, self.open, self.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def block(self):
        self.reached.set()
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise


def happened(event):
    return asyncio.wait_for(event.wait(), DEADLINE)


async def ask(thread, text="Hello", **options):
    return await result_of(thread, await thread.send(text, **options))


def result_of(thread, receipt):
    return thread.result(receipt, timeout=DEADLINE)


async def waiting_call(thread):
    (call,) = await until(thread.waiting_calls)
    return call


def handle_of(runtime, thread):
    return runtime.client.get_workflow_handle(workflow_id(thread.key, runtime.settings.id_prefix))


def histories_of(runtime, thread):
    return executions(runtime.client, handle_of(runtime, thread).id)
