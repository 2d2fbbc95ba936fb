"""The agents whose conversations the committed histories record."""

from actant import Agent, Allow, Deny, RequireApproval, TaskTool, tool


@tool
async def look_up(order: str) -> str:
    """Find an order."""
    return f"{order} was shipped"


@tool(approval="Refund {amount} for {order}?", expires="7d")
async def issue_refund(order: str, amount: int) -> str:
    """Send money back."""
    return "refunded"


@tool(asks="{question}")
async def ask_customer(question: str) -> str:
    """Ask the customer."""


async def release(item: str) -> None:
    pass


@tool(undo=release)
async def reserve(item: str) -> str:
    """Put an item aside."""
    return "reserved"


def by_size(request):
    percent = request.arguments["percent"]
    return Deny("Too much.") if percent > 50 else RequireApproval("Grant it?") if percent > 10 else Allow()


@tool(admission=by_size)
async def discount(percent: int) -> str:
    """Lower the price."""
    return "granted"


@tool
async def save_note(text: str) -> str:
    """Keep a note."""
    return "saved"


researcher = Agent(id="researcher", tools=[look_up])
support = Agent(
    id="support",
    tools=[look_up, issue_refund, ask_customer, reserve, discount, save_note, TaskTool([researcher])],
)
