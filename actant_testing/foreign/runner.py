"""Makes a lost attempt look to workflow code as it would in production."""

from functools import partial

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
)
from temporalio.workflow import Info

from actant_testing.activations import Activate, InterceptingRunner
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
        intercept = partial(_Activations, self._names)
        config["workflow_runner"] = InterceptingRunner(config["workflow_runner"], intercept)
        config["unsandboxed_workflow_runner"] = InterceptingRunner(
            config["unsandboxed_workflow_runner"], intercept
        )


class _Activations:
    def __init__(self, names: Names, activate: Activate, info: Info) -> None:
        self._names, self._activate, self._info = names, activate, info
        names.note_workflow(info.workflow_id, info.workflow_type)
        names.note_run(info.workflow_id, info.run_id)

    def __call__(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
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
        completion = self._activate(act)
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
