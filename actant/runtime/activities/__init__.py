"""The steps of a thread: every side effect of the runtime, with no knowledge of the engine."""

from collections.abc import Awaitable, Callable
from typing import Any

from actant.errors import InfrastructureError, StepFailedError, describe, is_transient
from actant.runtime.activities import admission, compensation, execution, runs, turns
from actant.runtime.activities.services import Courier, Services, StepEnv, brief
from actant.runtime.stores.records import Attempt
from actant.workflows import steps
from actant.workflows.payloads import check_size
from actant.workflows.steps import In, Out, Step

__all__ = ["Courier", "Services", "run_step"]

_IMPLEMENTATIONS: dict[str, Callable[[StepEnv, Any], Awaitable[Any]]] = {
    steps.START_RUN.name: runs.start_run,
    steps.RUN_TURN.name: turns.run_turn,
    steps.ADMIT_TOOL.name: admission.admit_tool,
    steps.RESOLVE_TOOL.name: admission.resolve_tool,
    steps.EXECUTE_TOOL.name: execution.execute_tool,
    steps.FINALIZE_TOOL_GROUP.name: turns.finalize_tool_group,
    steps.FINALIZE_RUN.name: runs.finalize_run,
    steps.APPLY_THREAD_CANCELLATION.name: runs.apply_thread_cancellation,
    steps.COMPENSATE_TOOL.name: compensation.compensate_tool,
}


async def run_step(services: Services, step: Step[In, Out], payload: In, attempt: Attempt) -> Out:
    """One attempt. It fails with `InfrastructureError` (try again) or `StepFailedError` (do not)."""
    try:
        result: Out = await _IMPLEMENTATIONS[step.name](StepEnv(services, payload.scope, attempt), payload)
        check_size(step.name, result)
    except Exception as error:
        if is_transient(error):
            raise InfrastructureError(brief(describe(error))) from error
        raise StepFailedError(brief(f"{step.name}: {describe(error)}")) from error
    return result
