"""Stands between the worker and workflow code, so that a lost attempt looks as it would in production."""

from collections.abc import Sequence
from typing import Any, cast

from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.failure.v1 import Failure
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_commands import WorkflowCommand
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    ReplayerConfig,
    WorkerConfig,
    WorkflowInstance,
    WorkflowInstanceDetails,
    WorkflowRunner,
)
from temporalio.workflow import Info

from actant_testing.foreign.crashes import HEARTBEAT_LOST, WORKER_LOST
from actant_testing.foreign.names import Names

_TIMEOUTS = {
    WORKER_LOST: (TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE, "activity StartToClose timeout"),
    HEARTBEAT_LOST: (TimeoutType.TIMEOUT_TYPE_HEARTBEAT, "activity Heartbeat timeout"),
}


class RunnerPlugin(SimplePlugin):
    """Goes last, because other plugins configure the sandbox only if they find it unwrapped."""

    def __init__(self, names: Names) -> None:
        super().__init__("actant-sweep")
        self._names = names

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        self._wrap(config)
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        self._wrap(config)
        return config

    def _wrap(self, config: WorkerConfig | ReplayerConfig) -> None:
        config["workflow_runner"] = _Runner(config["workflow_runner"], self._names)
        config["unsandboxed_workflow_runner"] = _Runner(config["unsandboxed_workflow_runner"], self._names)


class _Runner(WorkflowRunner):
    def __init__(self, inner: WorkflowRunner, names: Names) -> None:
        self._inner, self._names = inner, names

    def prepare_workflow(self, defn: Any) -> None:
        self._inner.prepare_workflow(defn)

    def set_worker_level_failure_exception_types(self, types: Sequence[type[BaseException]]) -> None:
        self._inner.set_worker_level_failure_exception_types(types)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        self._names.note_workflow(det.info.workflow_id, det.info.workflow_type)
        self._names.note_run(det.info.workflow_id, det.info.run_id)
        return cast(WorkflowInstance, _Instance(self._inner.create_instance(det), det.info, self._names))


class _Instance:
    def __init__(self, inner: WorkflowInstance, info: Info, names: Names) -> None:
        self._inner, self._info, self._names = inner, info, names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        for job in act.jobs:
            failure = job.resolve_activity.result.failed.failure
            lost = failure.cause if failure.HasField("activity_failure_info") else failure
            if lost.application_failure_info.type not in _TIMEOUTS:
                continue
            if job.resolve_activity.is_local:
                # Nothing records a local activity until its workflow task completes, so the task is lost too
                # and all its local activities run again, whatever their retry policies say.
                completion = WorkflowActivationCompletion(run_id=act.run_id)
                completion.failed.failure.CopyFrom(lost)
                return completion
            _turn_into_timeout(failure)
        completion = self._inner.activate(act)
        for command in completion.successful.commands:
            self._name(command)
        return completion

    def _name(self, command: WorkflowCommand) -> None:
        match variant := command.WhichOneof("variant"):
            case "schedule_activity" | "schedule_local_activity":
                summary = _text(command)
                self._names.note_activity(
                    self._info.workflow_id, self._info.run_id, getattr(command, variant), summary
                )
            case "start_child_workflow_execution":
                child = command.start_child_workflow_execution
                self._names.note_workflow(child.workflow_id, child.workflow_type, self._info.workflow_id)


def _turn_into_timeout(failure: Failure) -> None:
    kind, message = _TIMEOUTS[failure.cause.application_failure_info.type]
    failure.cause.Clear()
    failure.cause.message = message
    failure.cause.timeout_failure_info.timeout_type = kind


def _text(command: WorkflowCommand) -> str:
    """The summary that a framework gives an activity, such as the name of its tool."""
    summary = command.user_metadata.summary
    if summary.metadata.get("encoding") != b"json/plain":
        return ""
    return str(DataConverter.default.payload_converter.from_payload(summary))
