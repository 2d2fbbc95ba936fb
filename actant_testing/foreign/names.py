"""Names each activity so that the name means the same one in every case."""

import threading
from collections import Counter
from dataclasses import dataclass

from temporalio.bridge.proto.workflow_commands import ScheduleActivity, ScheduleLocalActivity
from temporalio.common import RetryPolicy


@dataclass(slots=True)
class Scheduled:
    name: str
    """Such as `refund#2`, or `Shipping#1/label#1` in a child or a second workflow."""
    summary: str
    policy: RetryPolicy
    """The time-skipping server does not pass it on to the activity."""
    unlimited: bool
    """Whether it may be retried for ever."""
    delivered: bool = False
    ran: bool = False


class Names:
    """Counts in the order that workflow code asks, which is deterministic; ids and start order are not."""

    def __init__(self) -> None:
        self.runs: dict[tuple[str, str], None] = {}
        """Workflow id and run id, in order of appearance."""
        self._prefixes: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._commands: set[tuple[str, int]] = set()
        self._activities: dict[tuple[str, str], Scheduled] = {}
        self._lock = threading.Lock()  # workflow code runs on the worker's threads

    def note_run(self, workflow_id: str, run_id: str) -> None:
        self.runs[workflow_id, run_id] = None

    def note_workflow(self, workflow_id: str, workflow_type: str, parent_id: str = "") -> None:
        with self._lock:
            if workflow_id not in self._prefixes:
                name = self._count(parent_id, workflow_type)
                self._prefixes[workflow_id] = f"{name}/" if self._prefixes else ""

    def note_activity(
        self, workflow_id: str, run_id: str, command: ScheduleActivity | ScheduleLocalActivity, summary: str
    ) -> None:
        with self._lock:
            if (run_id, command.seq) not in self._commands:  # a replay asks again
                self._commands.add((run_id, command.seq))
                name = self._count(workflow_id, command.activity_type)
                self._activities[run_id, command.activity_id] = _scheduled(name, summary, command)

    def activity(self, run_id: str, activity_id: str) -> Scheduled:
        return self._activities[run_id, activity_id]

    def all_delivered(self) -> bool:
        with self._lock:
            return all(scheduled.delivered for scheduled in self._activities.values())

    def _count(self, workflow_id: str, kind: str) -> str:
        name = self._prefixes.get(workflow_id, "") + kind
        self._counts[name] += 1
        return f"{name}#{self._counts[name]}"


def _scheduled(name: str, summary: str, command: ScheduleActivity | ScheduleLocalActivity) -> Scheduled:
    policy = (
        RetryPolicy.from_proto(command.retry_policy) if command.HasField("retry_policy") else RetryPolicy()
    )
    limited = policy.maximum_attempts or command.HasField("schedule_to_close_timeout")
    return Scheduled(name, summary, policy, unlimited=not limited)
