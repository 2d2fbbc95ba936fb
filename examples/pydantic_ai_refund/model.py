"""A fake model, and the worker's plugin."""

import pydantic_ai
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

pydantic_ai.BANNER_ENABLED = False  # the banner also looks for a newer release on the network


async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """A function of the messages, so a retried request gets the same answer."""
    if isinstance(messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse(parts=[TextPart("Your refund is on its way.")])
    return ModelResponse(parts=[ToolCallPart("issue_refund", {"order": "A1", "amount": 42}, "call_1")])


model = FunctionModel(answer)
plugin = PydanticAIPlugin()
