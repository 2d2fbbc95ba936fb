"""A change that strands running conversations: the tool moves out of its activity, into the workflow."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from agents import Agent, Runner, function_tool


@function_tool
async def issue_refund(order: str, amount: int) -> str:
    """Send money back."""
    return f"a colleague will refund {amount} for {order}"


@workflow.defn
class Support:
    @workflow.run
    async def run(self, request: str) -> str:
        return (await Runner.run(Agent(name="support", tools=[issue_refund]), request)).final_output
