"""Opens a thread on some tools, and reads the verdict."""

from actant import Agent
from actant_testing import (
    ScriptedModel,
    call,
    say,
)


async def open_with(harness, *tools, **options):
    model = ScriptedModel([call(each.name, id=each.name) for each in tools], say("Done."), say("Again."))
    return await harness.thread(Agent(id="a", tools=tools), model=model, **options)


async def names(harness):
    return [violation.invariant for violation in await harness.finish()]
