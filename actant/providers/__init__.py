"""The provider protocol. Each adapter lives in its own module, which alone imports that provider's SDK."""

from actant.providers.protocol import ModelProvider, ModelRequest, ModelResponse, StreamListener, ToolSpec

__all__ = ["ModelProvider", "ModelRequest", "ModelResponse", "StreamListener", "ToolSpec"]
