"""Small agents and observers for the tests of the agent model."""

import asyncio

from actant import Agent, AgentRunner, Role
from actant_testing import ScriptedModel, call, say


def task(agent, message="Go", id=""):
    return call("task", {"agent": agent, "message": message}, id=id)


def agent(id="support", *turns, **settings):
    return Agent(id=id, model=ScriptedModel(*turns), **settings)


async def result_of(tool, args=None, *, raw_args=None, admission=None, sender=None, **settings):
    """The message that the model gets for one call of this tool."""
    turns = call(tool.name, args, raw_args=raw_args), say("Done.")
    caller = agent("support", *turns, tools=[tool], admission=admission)
    async with AgentRunner(caller, tenant="acme", **settings) as runner:
        run = await runner.run("Go", **sender or {})
    assert (run.outcome, run.error) == ("completed", None)
    [result] = [message for message in caller.model.requests[-1].messages if message.role is Role.TOOL]
    return result


class Collected(list):
    """An `EventSink`."""

    async def publish(self, event):
        self.append(event)

    def of(self, kind):
        return [event for event in self if event.type == kind]


class Stuck:
    """Code that waits until it is cancelled, and then goes on regardless."""

    def __init__(self):
        self.began, self.told, self.task = asyncio.Event(), asyncio.Event(), None

    async def __call__(self, request=None):
        self.task = asyncio.current_task()
        self.began.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            self.told.set()
