"""A support agent with a bug: its refund is declared idempotent, but ignores its key."""

import bank

from actant import Agent, tool


@tool(approval="Refund {amount} for {order}?", idempotent=True)
async def issue_refund(order: str, amount: int) -> str:
    """Send money back."""
    return await bank.refund(order, amount)


agent = Agent(id="support", instructions="Help with orders.", tools=[issue_refund])
