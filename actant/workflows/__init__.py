"""Every decision of the runtime, with no I/O, no clock, no randomness and no workflow engine."""

from actant.errors import (
    STREAMING_UNSUPPORTED,
    MissingTenantContextError,
    PayloadTooLargeError,
    ProviderUnavailableError,
    RunCancelledError,
    StreamingUnsupportedError,
)
from actant.limits import PAYLOAD_LIMIT_BYTES
from actant.messages import ToolCall, Usage
from actant.providers import ModelResponse
from actant.workflows.agent import Activities, AgentWorkflow
from actant.workflows.cancellation import CancellationToken
from actant.workflows.journal import Journal
from actant.workflows.payloads import (
    ActivityContext,
    GroupInput,
    GroupResult,
    ModelCallInput,
    ModelCallResult,
    ToolCallInput,
    ToolCallResult,
    WorkflowState,
)

__all__ = [
    "PAYLOAD_LIMIT_BYTES",
    "STREAMING_UNSUPPORTED",
    "Activities",
    "ActivityContext",
    "AgentWorkflow",
    "CancellationToken",
    "GroupInput",
    "GroupResult",
    "Journal",
    "MissingTenantContextError",
    "ModelCallInput",
    "ModelCallResult",
    "ModelResponse",
    "PayloadTooLargeError",
    "ProviderUnavailableError",
    "RunCancelledError",
    "StreamingUnsupportedError",
    "ToolCall",
    "ToolCallInput",
    "ToolCallResult",
    "Usage",
    "WorkflowState",
]
