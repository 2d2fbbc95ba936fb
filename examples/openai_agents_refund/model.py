"""A fake model, and the plugin that serves it."""

from datetime import timedelta

from agents import ModelResponse, set_trace_processors
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.testing import ResponseBuilders, TestModel, TestModelProvider

# By default traces go to OpenAI. set_tracing_disabled() is not enough: the plugin installs its own provider.
set_trace_processors([])


class RefundModel(TestModel):
    """A function of its input. A queue of responses would give a retried request the next answer."""

    def __init__(self) -> None:
        pass

    async def get_response(self, system_instructions, input, *args, **kwargs) -> ModelResponse:
        if input[-1].get("type") == "function_call_output":
            return ResponseBuilders.output_message("Your refund is on its way.")
        return ResponseBuilders.tool_call('{"order": "A1", "amount": 42}', "issue_refund")


plugin = OpenAIAgentsPlugin(
    model_params=ModelActivityParameters(start_to_close_timeout=timedelta(minutes=1)),
    model_provider=TestModelProvider(RefundModel()),
)
