"""A case on `AgentRunner`."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, cast

from actant.runtime.events import Event, Origin
from actant.runtime.runner import AgentRunner
from actant.runtime.stores import MemoryStores, queries
from actant.runtime.stores.queries import RunResult, ThreadState
from actant.runtime.stores.records import CallRecord
from actant.tools.definition import Tool
from actant.workflows import CancellationToken
from actant_testing.record import Record, Sent
from actant_testing.scenarios.unharnessed import logs, slips
from actant_testing.scenarios.unharnessed.replay import (
    REASONING,
    Differs,
    Model,
    Remains,
    Replay,
    check_result,
    go_on,
    hold,
    options_of,
    within,
)


class _Sink:
    def __init__(self, manner: str) -> None:
        self.finished: set[str] = set()
        self.events = 0
        self._manner = manner

    async def publish(self, event: Event) -> None:
        self.events += 1
        await asyncio.sleep(3600 if "hangs" in self._manner else 1e-4)
        if event.type == "run_finished":
            self.finished.add(event.run.id)
        if "raises" in self._manner:
            raise ConnectionError("the broker is down")

    def check(self, record: Record) -> None:
        if "hangs" not in self._manner:
            due = {run.id for state in record.threads.values() for run in state.runs}
            hold("the runs whose end the sink heard of", self.finished, due)
        if (warnings := logs.warnings(logs.EVENTS)) is not None:
            logged = sum(bool(each.exc_info) for each in warnings)
            hold("the sink's errors that were logged", logged, self.events * ("raises" in self._manner))


class Process:
    """A runner. It awaits `at_pause` whenever a model or a person is asked."""

    def __init__(
        self,
        replay: Replay,
        at_pause: Callable[[], Awaitable[None]],
        *,
        deployed: Callable[[Tool], Tool | None] = lambda tool: tool,
        **options: Any,
    ) -> None:
        self._replay, self._at_pause, self._thread_id = replay, at_pause, replay.key.thread_id
        callback = self._respond if replay.accepted else None
        self.agent = replay.agent(at_pause, deployed)
        options = {"approve": callback, "answer": callback, "hooks": replay.hooks} | options
        self.runner = AgentRunner(self.agent, tenant=replay.key.tenant, **options)
        self.thread = self.runner.thread(self._thread_id)
        # These stand in for a checkpoint, whose file would cost more than ten cases.
        self.stores = cast(MemoryStores, self.runner._stores)

    def inherit(self, remains: Remains) -> None:
        vars(self.stores).update(vars(copy.deepcopy(remains.stores)))

    async def run(self, sent: Sent, **options: Any) -> RunResult:
        return await self.runner.run(
            sent.message.content, thread_id=self._thread_id, **options_of(sent), **options
        )

    async def stream(self, sent: Sent) -> list[Event]:
        events = self.runner.stream(sent.message.content, thread_id=self._thread_id, **options_of(sent))
        return [event async for event in events]

    async def states(self) -> list[ThreadState]:
        threads = await self.stores.threads(self._replay.key.tenant)
        return [await self.stores.read(each.key, queries.thread_state) for each in threads]

    async def calls(self) -> dict[str, CallRecord]:
        return {call.id: call for state in await self.states() for call in state.calls}

    async def check_settled(self) -> None:
        for state in await self.states():
            hold(f"the open run of {state.thread.key}", state.thread.open_run, None)
            undoing = [call.name for call in state.calls if call.reversal and call.reversal.state.open]
            hold("what is left to undo", undoing, [])
            results = [each.tool_call_id for each in state.messages if each.tool_call_id]
            hold("the calls that have a result", results, [call.id for call in state.calls])

    async def _respond(self, call: CallRecord) -> object:
        await self._at_pause()
        given, asks = self._replay.accepted[call.id], call.wait and call.wait.kind == "question"
        if given.by or (given.action == "reject" and (given.value or asks)):
            await self._replay.resolve(self.thread, call)  # a callback's value cannot say this
        return given.value if given.action == "answer" else given.action == "approve"


async def on_runner(replay: Replay) -> None:
    record, sink = replay.record, _Sink(replay.one_of("its sink works", "its sink raises", "its sink hangs"))
    ahead = replay.random.randrange(len(replay.accepted) + replay.requests or 1)

    async def keep_remains() -> None:
        nonlocal ahead
        ahead -= 1
        if ahead < 0 and replay.remains is None and not any(map(_is_busy, await process.states())):
            index = (await process.thread.state()).thread.runs - 1
            replay.remains = Remains(copy.deepcopy(process.stores), index)
            summarized.append(cast(Model, process.agent.model).has_summarized)

    summarized: list[bool] = []
    process = Process(replay, keep_remains, hooks=replace(replay.hooks, sink=sink))
    await process.runner.__aenter__()
    if replay.twist(40, "streaming"):
        for sent in record.sent:
            _check_stream(await process.stream(sent), sent)
    else:  # runs of one thread take turns
        for result, sent in zip(
            await asyncio.gather(*map(process.run, record.sent)), record.sent, strict=True
        ):
            check_result(result, sent)
    hold("what is left to resume", await process.runner.resume(replay.key.thread_id), None)
    if replay.twist(10, "a caller slips"):
        await slips.check_refusals(replay, process.agent, process.thread)
    await replay.check_rows(process.thread)
    async with within(1, "closing the runner"):
        await process.runner.__aexit__()
    sink.check(record)
    if replay.twist(20, "its token was cancelled beforehand"):
        (token := CancellationToken()).cancel()
        result = await Process(replay, go_on).run(record.sent[0], token=token)
        hold("the outcome", result.outcome, "cancelled")
    _check_logs(record)
    if replay.remains and any(summarized):
        view = (await replay.remains.stores.read(replay.key, queries.thread_state)).thread.view
        hold("whether a summary is stored before the turn is asked for", bool(view and view.summary), True)


def _check_logs(record: Record) -> None:
    """An exception in a tool, undo or policy is logged with its traceback, and with whose it is."""
    if (warnings := logs.warnings(logs.RUNS)) is None:
        return
    logged = [each.getMessage() for each in warnings if each.exc_info]
    starts = (*record.effects, *record.undos, *record.inquiries)
    raised = [(each.tool, each.call_id, each.thread) for each in starts if each.error]
    for seen in (
        each for each in record.hooks if each.hook.endswith("policy") and each.error_kind == "error"
    ):
        raised.append((seen.given[0].tool, seen.given[0].context.call_id, seen.thread))
    for names in raised:
        if not any(all(str(name) in each for name in names) for each in logged):
            raise Differs(f"no log has the traceback of {names[0]}, with its name, call and thread")


def _is_busy(state: ThreadState) -> bool:
    """Whether a kill now would change the ending."""
    return any(call.state == "running" for call in state.calls) or any(
        run.stopping and not run.outcome for run in state.runs
    )


def _check_stream(events: list[Event], sent: Sent) -> None:
    ends = [e.run.outcome for e in events if e.type == "run_finished" and e.origin.thread == sent.thread]
    hold("the streamed outcomes", ends, [sent.result and sent.result.outcome])
    drafts = defaultdict[Origin, list[int]](list)
    for event in events:
        if event.type in ("reasoning_delta", "text_delta"):
            drafts[event.origin].append(event.index)
    for indexes in drafts.values():
        hold("the indexes of a request's deltas", indexes, list(range(len(indexes))))
    hold(
        "the streamed reasoning",
        [(e.origin, e.index, e.text) for e in events if e.type == "reasoning_delta"],
        [(e.origin, 0, REASONING) for e in events if e.type == "turn_started"],
    )
