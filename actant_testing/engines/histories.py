"""Fetches and replays the histories of watched workflows, when a test on a Temporal engine ends."""

from collections.abc import AsyncIterator, Mapping

from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer

from actant.errors import describe
from actant.identity import ThreadKey
from actant.runtime.temporal import AgentThreadWorkflow
from actant_testing.engines.protocol import Findings
from actant_testing.engines.watch import Watch, WatchingRunner


async def examine(client: Client, watches: Mapping[str, Watch], still_open: list[ThreadKey]) -> Findings:
    """`watches` are by workflow id."""
    histories = [
        await client.get_workflow_handle(address, run_id=run_id).fetch_history()
        for address, watch in watches.items()
        for run_id in watch.signals_seen
    ]
    rotations = sum(
        each.events[-1].HasField("workflow_execution_continued_as_new_event_attributes") for each in histories
    )
    errors = await _replay(client, watches, histories) if histories else []
    return Findings(still_open, errors, histories, rotations)


async def _replay(
    client: Client, watches: Mapping[str, Watch], histories: list[WorkflowHistory]
) -> list[str]:
    async def each() -> AsyncIterator[WorkflowHistory]:
        for history in histories:
            yield history

    again = {address: watch.for_replay() for address, watch in watches.items()}
    runtime, options = client.service_client.config.runtime, WatchingRunner(again).options
    replayer = Replayer(workflows=[AgentThreadWorkflow], runtime=runtime, **options)
    results = await replayer.replay_workflows(each(), raise_on_replay_failure=False)
    failures = [*results.replay_failures.values(), *(watch.failure for watch in again.values())]
    return [describe(failure) for failure in failures if failure]
