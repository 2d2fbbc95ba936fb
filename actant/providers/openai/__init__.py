"""The adapters on OpenAI's SDK."""

from actant.providers.openai.chat import OpenAIChat
from actant.providers.openai.responses import OpenAIResponses

__all__ = ["OpenAIChat", "OpenAIResponses"]
