"""Reads the histories of a case: what happened, what is outstanding and what can never end."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHistory

from actant.durations import format_seconds
from actant_testing.errors import SetupError
from actant_testing.foreign.crashes import WORKER_LOST, endless_retry
from actant_testing.foreign.failures import Broken
from actant_testing.foreign.names import Names
from actant_testing.reports.timeline import Moment, MomentKind

_ENDINGS = ("completed", "failed", "timed_out", "canceled", "terminated", "continued_as_new")
_PATIENCE = timedelta(seconds=20)
_DEADLOCK = "TMPRL1101"
_TOLD: dict[str, tuple[MomentKind, str]] = {
    "workflow_execution_started": ("input", "starts"),
    "workflow_execution_signaled": ("input", "signal {0.signal_name}"),
    "workflow_execution_update_accepted": ("input", "update {0.accepted_request.input.name}"),
    "workflow_execution_cancel_requested": ("input", "is asked to cancel"),
    "timer_started": ("wait", "sets a timer for {timer}"),
    "timer_fired": ("time", "a timer fires"),
    "activity_task_timed_out": ("result", "an activity times out"),
    "workflow_task_failed": ("result", "workflow task fails: {0.failure.message}"),
    **{f"workflow_execution_{end}": ("result", end.replace("_", " ")) for end in _ENDINGS},
    "workflow_execution_failed": ("result", "failed: {0.failure.message}"),
}


def _parts(event: HistoryEvent) -> tuple[str, Any]:
    """An event's name, such as `timer_fired`, and its attributes."""
    field = event.WhichOneof("attributes") or "event_id"
    return field.removesuffix("_event_attributes"), getattr(event, field)


def is_closed(history: WorkflowHistory) -> bool:
    return _parts(history.events[-1])[0].removeprefix("workflow_execution_") in _ENDINGS


def is_busy(history: WorkflowHistory) -> bool:
    """Whether the run has work in hand, as opposed to waiting for a timer, a message or a child."""
    seen = Counter(_parts(event)[0] for event in history.events)
    starting = seen["start_child_workflow_execution_initiated"] - (
        seen["child_workflow_execution_started"] + seen["start_child_workflow_execution_failed"]
    )
    return not is_closed(history) and any((starting, _open(history, "activity"), _open(history, "workflow")))


def stops_the_clock(history: WorkflowHistory) -> bool:
    """The server never releases the lock of an activity that outlives its workflow."""
    return is_closed(history) and _open(history, "activity") > 0


def _open(history: WorkflowHistory, task: str) -> int:
    seen = Counter(_parts(event)[0] for event in history.events)
    return seen[f"{task}_task_scheduled"] - sum(seen[f"{task}_task_{end}"] for end in _ENDINGS)


def replayable(histories: Iterable[WorkflowHistory]) -> Iterator[WorkflowHistory]:
    for history in histories:
        events = history.events
        if events[-1].workflow_execution_continued_as_new_event_attributes.backoff_start_interval.ByteSize():
            # This server ends a retried or cron run with an event that the code did not ask for.
            events = events[:-1]
        # The replayer hangs on a history without a completed task.
        if any(event.HasField("workflow_task_completed_event_attributes") for event in events):
            yield WorkflowHistory(history.workflow_id, events)


def moments(history: WorkflowHistory) -> Iterator[Moment]:
    lane = history.events[0].workflow_execution_started_event_attributes.workflow_type.name
    for event in history.events:
        name, details = _parts(event)
        if name in _TOLD:
            kind, text = _TOLD[name]
            timer = format_seconds(event.timer_started_event_attributes.start_to_fire_timeout.ToSeconds())
            yield Moment(
                event.event_time.ToMilliseconds() / 1000, kind, lane, text.format(details, timer=timer)
            )


def save(histories: Iterable[WorkflowHistory], folder: Path) -> None:
    """One file a run, named after its workflow id."""
    runs: Counter[str] = Counter()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for history in replayable(histories):
            # This server leaves the id out, and workflow code may depend on it.
            history.events[0].workflow_execution_started_event_attributes.workflow_id = history.workflow_id
            stem = quote(history.workflow_id, safe="")[:200]
            runs[stem] += 1
            name = stem if runs[stem] == 1 else f"{stem}@{runs[stem]}"
            (folder / f"{name}.json").write_text(history.to_json() + "\n", encoding="utf-8")
    except OSError as error:
        raise SetupError(f"cannot record histories in {folder}: {error}") from None


class Histories:
    """Every run of a case. The time-skipping server cannot list them, so they are noted as they show."""

    def __init__(self, client: Client, names: Names, task_queue: str) -> None:
        self._client = client
        self._names = names
        self._task_queue = task_queue
        self._last_read: dict[tuple[str, str], WorkflowHistory] = {}

    async def read(self) -> list[WorkflowHistory]:
        found: list[WorkflowHistory] = []
        while len(found) < len(self._names.runs):
            run = list(self._names.runs)[len(found)]
            if run not in self._last_read or not is_closed(self._last_read[run]):
                handle = self._client.get_workflow_handle(run[0], run_id=run[1])
                self._last_read[run] = await handle.fetch_history(rpc_timeout=_PATIENCE)
                self._follow(self._last_read[run])
            found.append(self._last_read[run])
        return found

    async def inspect(self, max_attempts: int) -> None:
        """Raise on what Temporal would retry, or wait for, without end."""
        for history in await self.read():
            for event in history.events:
                self._inspect_event(*_parts(event))
            if is_busy(history):
                # An activity that is not registered, or cannot decode its input, never reaches interceptors.
                handle = self._client.get_workflow_handle(history.workflow_id, run_id=history.run_id)
                for pending in (
                    await handle.describe(rpc_timeout=_PATIENCE)
                ).raw_description.pending_activities:
                    scheduled = self._names.activity(history.run_id, pending.activity_id)
                    if scheduled.unlimited and not scheduled.ran and pending.attempt > max_attempts:
                        raise endless_retry(scheduled.name, max_attempts, pending.last_failure.message)

    def _follow(self, history: WorkflowHistory) -> None:
        for name, details in map(_parts, history.events):
            if name == "child_workflow_execution_started":
                child = details.workflow_execution
                self._names.note_run(child.workflow_id, child.run_id)
            elif successor := getattr(details, "new_execution_run_id", ""):
                self._names.note_run(history.workflow_id, successor)

    def _inspect_event(self, name: str, details: Any) -> None:
        if name in ("workflow_execution_started", "activity_task_scheduled"):
            if (queue := details.task_queue.name) != self._task_queue:
                raise Broken(
                    "no-worker",
                    f"Work was sent to the task queue {queue!r}, but the sweep's worker polls "
                    f"{self._task_queue!r}. Use case.task_queue, or pass task_queue={queue!r}.",
                )
        elif name == "workflow_task_failed" and not _passes(details):
            cause = WorkflowTaskFailedCause.Name(details.cause).removeprefix("WORKFLOW_TASK_FAILED_CAUSE_")
            error = details.failure.application_failure_info.type or cause
            raise Broken(
                "endless-workflow-task-retry",
                "A workflow task failed, and Temporal retries that until the code is changed:\n"
                f"{error}: {details.failure.message}",
            )


def _passes(failed: Any) -> bool:
    """The sweep's own crash, a message that arrived mid-task, or a slow machine: a retry mends those."""
    return (
        failed.failure.application_failure_info.type == WORKER_LOST
        or failed.cause == WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND
        or _DEADLOCK in failed.failure.message
    )
