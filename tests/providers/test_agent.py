"""A whole run, from the loop through a real SDK to a model script."""

import json

from actant import Agent, AgentRunner, Role, RunOutcome, tool
from actant_testing.fakes.model import ScriptedModel, call, say
from tests.providers.support import each_adapter, serving


@tool
async def find(order: str) -> str:
    """Look an order up."""
    return f"found {order}"


@each_adapter
async def test_an_agent_finishes_a_run_with_repeated_ids_and_a_bad_call(adapter):
    script = ScriptedModel(
        [call("find", {"order": "A1"}, id="search:1"), call("find", {"order": "A2"}, id="search:1")],
        [call("no such tool")],
        say("Both have shipped."),
    )
    async with (
        serving(adapter, script, reasoning="Let me see.") as (server, provider),
        AgentRunner(Agent(id="support", tools=[find], model=provider), tenant="acme") as runner,
    ):
        run = await runner.run("Where are A1 and A2?")

    assert run.outcome is RunOutcome.COMPLETED
    results = [message.content for message in script.requests[-1].messages if message.role is Role.TOOL]
    assert results[:2] == ["found A1", "found A2"]
    assert len(results) == len(server.requests) == 3
    assert json.dumps(server.requests[-1].body).count("Let me see.") == 2
