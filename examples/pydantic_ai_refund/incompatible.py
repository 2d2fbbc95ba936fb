"""A change that strands running conversations: the agent's name is part of its activities' names."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.temporal import TemporalDurability

    from .fixed import issue_refund
    from .model import model

renamed = Agent(model, name="helpdesk", tools=[issue_refund], capabilities=[TemporalDurability()])


@workflow.defn
class Support:
    @workflow.run
    async def run(self, request: str) -> str:
        return (await renamed.run(request)).output
