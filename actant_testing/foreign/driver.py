"""What the user's driver holds: a client on which time passes while it waits for an answer."""

from dataclasses import dataclass, field
from typing import Any, cast

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import UpdateWorkflowExecutionLifecycleStage as Stage
from temporalio.client import Client, WorkflowHistory
from temporalio.service import WorkflowService

from actant.durations import Duration, to_seconds
from actant_testing.foreign.clock import Clock
from actant_testing.foreign.histories import is_closed
from actant_testing.foreign.names import Names


@dataclass(frozen=True, slots=True)
class WorkflowCase:
    """One case of a sweep, on a server of its own."""

    client: Client
    task_queue: str
    _clock: Clock = field(repr=False)

    async def wait(self, duration: Duration) -> None:
        """Let virtual time pass, such as `"3d"`."""
        await self._clock.sleep(to_seconds(duration))


class DriverClient(Client):
    """Hooks in below handles, so that it makes no difference how the driver came by one."""

    def __init__(self, plain: Client, clock: Clock, names: Names, **options: Any) -> None:
        self._service = _Service(plain, clock, names)
        super().__init__(plain.service_client, namespace=plain.namespace, **options)

    @property
    def workflow_service(self) -> WorkflowService:
        return cast(WorkflowService, self._service)


class _Service:
    def __init__(self, plain: Client, clock: Clock, names: Names) -> None:
        self._plain, self._inner, self._clock, self._names = plain, plain.workflow_service, clock, names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    async def start_workflow_execution(self, req: Any, **options: Any) -> Any:
        return await self._start(self._inner.start_workflow_execution(req, **options), req)

    async def signal_with_start_workflow_execution(self, req: Any, **options: Any) -> Any:
        return await self._start(self._inner.signal_with_start_workflow_execution(req, **options), req)

    async def update_workflow_execution(self, req: Any, **options: Any) -> Any:
        _wait_only_for_acceptance(req)
        return await self._inner.update_workflow_execution(req, **options)

    async def execute_multi_operation(self, req: Any, **options: Any) -> Any:
        for operation in req.operations:
            if operation.HasField("update_workflow"):
                _wait_only_for_acceptance(operation.update_workflow)
        return await self._inner.execute_multi_operation(req, **options)

    async def get_workflow_execution_history(self, req: Any, **options: Any) -> Any:
        async def closed() -> bool:
            return is_closed(await self._history(req.execution))

        answer = self._inner.get_workflow_execution_history(req, **options)
        if not req.wait_new_event:
            return await answer
        return await self._clock.run_during(answer, closed, f"the result of {req.execution.workflow_id!r}")

    async def poll_workflow_execution_update(self, req: Any, **options: Any) -> Any:
        async def completed() -> bool:
            history = await self._history(req.update_ref.workflow_execution)
            done = (event.workflow_execution_update_completed_event_attributes for event in history.events)
            return is_closed(history) or any(one.meta.update_id == req.update_ref.update_id for one in done)

        answer = self._inner.poll_workflow_execution_update(req, **options)
        return await self._clock.run_during(answer, completed, "the result of an update")

    async def _start(self, call: Any, req: Any) -> Any:
        self._names.note_workflow(req.workflow_id, req.workflow_type.name)
        response = await call
        self._names.note_run(req.workflow_id, response.run_id)
        return response

    async def _history(self, run: WorkflowExecution) -> WorkflowHistory:
        return await self._plain.get_workflow_handle(
            run.workflow_id, run_id=run.run_id or None
        ).fetch_history()


def _wait_only_for_acceptance(update: Any) -> None:
    """Time must stand still until the update has arrived. The SDK then polls for its result."""
    update.wait_policy.lifecycle_stage = Stage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ACCEPTED
