"""A support agent with default settings. A crash makes it refund twice."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability

    from . import payments
    from .model import model


async def issue_refund(order: str, amount: int) -> str:
    """Send money back."""
    return payments.refund(order, amount)


agent = Agent(model, name="support", tools=[issue_refund], capabilities=[TemporalDurability()])


@workflow.defn
class Support(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, request: str) -> str:
        return (await agent.run(request)).output
