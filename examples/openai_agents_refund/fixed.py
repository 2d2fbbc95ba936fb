"""The same agent, fixed: every attempt at a refund carries the same idempotency key."""

from datetime import timedelta

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    from agents import Agent, Runner
    from temporalio.openai_agents.workflow import activity_as_tool

    from . import payments


@activity.defn
async def issue_refund(order: str, amount: int) -> str:
    """Send money back."""
    info = activity.info()
    return payments.refund(order, amount, key=f"{info.workflow_run_id}/{info.activity_id}")


@workflow.defn
class Support:
    @workflow.run
    async def run(self, request: str) -> str:
        refund = activity_as_tool(issue_refund, start_to_close_timeout=timedelta(minutes=1))
        return (await Runner.run(Agent(name="support", tools=[refund]), request)).final_output
