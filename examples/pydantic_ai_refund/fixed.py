"""The same agent, fixed: every attempt at a refund carries the same idempotency key."""

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability

    from . import payments
    from .model import model


async def issue_refund(order: str, amount: int) -> str:
    """Send money back."""
    info = activity.info()
    return payments.refund(order, amount, key=f"{info.workflow_run_id}/{info.activity_id}")


agent = Agent(model, name="support", tools=[issue_refund], capabilities=[TemporalDurability()])


@workflow.defn
class Support(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, request: str) -> str:
        return (await agent.run(request)).output
