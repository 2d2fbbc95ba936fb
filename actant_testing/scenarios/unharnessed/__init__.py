"""Plays a case again on the classes that the harness replaces, and compares the endings."""

import itertools
from collections.abc import Awaitable

from actant.durations import to_seconds
from actant.errors import describe
from actant.runtime.stores.records import RunRecord
from actant_testing.record import Record
from actant_testing.scenarios.scenario import Scenario, agents_of
from actant_testing.scenarios.unharnessed.bodies import on_other_bodies
from actant_testing.scenarios.unharnessed.logs import overhearing
from actant_testing.scenarios.unharnessed.mistakes import on_a_mistake
from actant_testing.scenarios.unharnessed.replay import SETTLING_SECONDS, Differs, Replay, within
from actant_testing.scenarios.unharnessed.runner import on_runner
from actant_testing.scenarios.unharnessed.runtime import on_runtime
from actant_testing.scenarios.unharnessed.successor import on_successor
from actant_testing.scenarios.unharnessed.workflow import on_workflow
from actant_testing.simulator.choices import Choices
from actant_testing.simulator.scheduler import Scheduler
from actant_testing.simulator.virtual_loop import Stuck, VirtualLoop
from actant_testing.subjects.agent.result import DIFFERS_UNHARNESSED
from actant_testing.verdicts import Violation

_PLAYS = {
    "a bare AgentWorkflow": on_workflow,
    "AgentRunner": on_runner,
    "AgentRunner with other bodies": on_other_bodies,
    "AgentRunner with a mistaken agent": on_a_mistake,
    "the successor of a killed AgentRunner": on_successor,
    "AgentRuntime": on_runtime,
}
_SHORTEST_DEADLINE_SECONDS = 30.0
"""No mishap keeps a run waiting for longer."""
_LONGEST_PLAY_SECONDS = 4 * 3600
_PROCESSOR_SECONDS = 15.0
"""Fifty times what the longest generated case takes."""


def compare(scenario: Scenario, record: Record) -> list[Violation]:
    """Each play has an event loop of its own, on which waiting takes no real time."""
    replay = Replay(scenario, record)
    for name, play in _PLAYS.items():
        replay.twists.clear()
        try:
            with overhearing():
                loop = VirtualLoop(Scheduler(Choices()))
                loop.run(_bounded(play(replay)), patience=_PROCESSOR_SECONDS)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            why = str(error) if isinstance(error, Differs | Stuck) else f"it ended with {describe(error)}"
            twists = f" ({'; '.join(replay.twists)})" if replay.twists else ""
            return [Violation(DIFFERS_UNHARNESSED, f"on {name}{twists}, {why}")]
    return []


async def _bounded(play: Awaitable[None]) -> None:
    async with within(_LONGEST_PLAY_SECONDS, "the case"):
        await play


def obstacle(scenario: Scenario, record: Record) -> str | None:
    """Why the case cannot be compared. Only the harness can repeat a fault, a wait or an order of events."""
    agents = [agent for _, agent in agents_of(scenario.spec)]
    tools = [tool for agent in agents for tool in agent.tools.values()]
    deadlines = [*(agent.model_timeout for agent in agents), *(tool.expires for tool in tools)]
    if scenario.real_agent or scenario.functions:
        return "it is not scripted throughout"
    if any(tool.fake or tool.outcomes for tool in tools):
        return "a tool has `fake` or `outcomes`"
    if any(to_seconds(each) < _SHORTEST_DEADLINE_SECONDS for each in deadlines if each):
        return f"an expiry or a model's timeout is under {_SHORTEST_DEADLINE_SECONDS:g} s"
    backoffs = sum(sum(each.backoffs) for each in record.attempts)
    if record.times or backoffs >= SETTLING_SECONDS or any(each.outage for each in record.requests):
        return "time passed"
    if record.stops or any(each.kind not in ("release", "refused") for each in record.incidents):
        return "a fault struck, or something was stopped or given up on"
    if not record.sent or record.open_workflows:
        return "it does not end with a closed run"
    if any(each.thread != record.sent[0].thread or each.duplicate for each in record.sent):
        return "a message is repeated, or is another tenant's"
    closed = {e.row.id: e.at for e in record.changes if isinstance(e.row, RunRecord) and e.row.outcome}
    pairs = itertools.pairwise(record.sent)
    if not all(first.result and closed[first.result.run_id] < second.at for first, second in pairs):
        return "a message was queued"
    return None
