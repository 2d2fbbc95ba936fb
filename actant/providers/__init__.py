"""The provider protocol. Each adapter lives in its own module, which alone imports that provider's SDK."""

from typing import TYPE_CHECKING

from actant.lazy import lazy_exports
from actant.providers.protocol import ModelProvider, ModelRequest, ModelResponse, StreamListener, ToolSpec

if TYPE_CHECKING:
    from actant.providers.anthropic import Anthropic as Anthropic
    from actant.providers.base import SdkProvider as SdkProvider
    from actant.providers.gemini import Gemini as Gemini
    from actant.providers.openai import OpenAIChat as OpenAIChat
    from actant.providers.openai import OpenAIResponses as OpenAIResponses
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "anthropic": "Anthropic",
            "base": "SdkProvider",
            "gemini": "Gemini",
            "openai": "OpenAIChat OpenAIResponses",
        },
    )

# The adapters are left out so that `import *` needs no SDK.
__all__ = ["ModelProvider", "ModelRequest", "ModelResponse", "StreamListener", "ToolSpec"]
