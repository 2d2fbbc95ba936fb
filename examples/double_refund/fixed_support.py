"""The fix: the bank gets the call's key, which is the same on every attempt."""

import bank

from actant import Agent, ToolContext, tool


@tool(approval="Refund {amount} for {order}?", idempotent=True)
async def issue_refund(order: str, amount: int, ctx: ToolContext) -> str:
    """Send money back."""
    return await bank.refund(order, amount, key=ctx.idempotency_key)


agent = Agent(id="support", instructions="Help with orders.", tools=[issue_refund])
