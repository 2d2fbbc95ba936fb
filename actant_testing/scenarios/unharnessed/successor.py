"""A case on the `AgentRunner` that takes over from one that was killed."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from actant.content import JsonObject
from actant.errors import InvalidArgumentsError
from actant.runtime.runner import Responder
from actant.runtime.stores.queries import RunResult
from actant.runtime.stores.records import CallRecord
from actant.tools.definition import Tool
from actant.tools.task import TaskTool
from actant.workflows import CancellationToken
from actant_testing.record import Sent
from actant_testing.scenarios.unharnessed.replay import Differs, Remains, Replay, check_result, go_on, hold
from actant_testing.scenarios.unharnessed.runner import Process
from actant_testing.scenarios.unharnessed.services import now


async def on_successor(replay: Replay) -> None:
    plays: list[Callable[[Replay, Remains], Awaitable[object]]] = [_resume, _cancel, _redeploy]
    for play in [*plays, _get_no_answer] if replay.accepted else plays:
        if replay.remains:
            replay.twists.clear()
            await play(replay, replay.remains)


async def _resume(replay: Replay, remains: Remains) -> None:
    process, (current, *later) = Process(replay, go_on), replay.record.sent[remains.index :]
    process.inherit(remains)

    def check(result: RunResult | None, sent: Sent) -> None:
        if replay.same_views:
            check_result(result, sent)
        else:
            hold("whose result it is", result and result.run_id, sent.result and sent.result.run_id)

    differs = bool(later) and later[0].message.content != current.message.content
    async with process.runner:
        if later and replay.twist(40, "the next message was stored"):
            receipt = await replay.strand(process.stores, later[0])
            check(await process.runner.resume(replay.key.thread_id), current)
            check(await process.thread.result(receipt), later.pop(0))
        elif not (differs and replay.twist(50, "the next message resumes the run")):
            again = replay.twist(50, "the message is sent again")
            check(
                await (process.run(current) if again else process.runner.resume(replay.key.thread_id)),
                current,
            )
        for sent in later:
            check(await process.run(sent), sent)
        if replay.same_views:
            await replay.check_rows(process.thread)
    await process.check_settled()


async def _cancel(
    replay: Replay, remains: Remains, deployed: Callable[[Tool], Tool | None] | None = None
) -> Process:
    """As soon as the resumed run asks a model or a person."""
    loop, token = asyncio.get_running_loop(), CancellationToken()
    stalled: asyncio.Future[None] = loop.create_future()
    stalls: list[asyncio.Future[None]] = []

    async def stall() -> None:
        if not stalls:
            stalled.set_result(None)
        stalls.append(loop.create_future())
        await stalls[-1]

    process = Process(replay, stall, deployed=deployed or (lambda tool: tool))
    process.inherit(remains)
    sent = replay.record.sent[remains.index]
    how = replay.one_of("its token is cancelled", "its task is cancelled", "its stream is closed")
    async with process.runner:
        running: asyncio.Task[Any] = asyncio.create_task(
            process.stream(sent) if "stream" in how else process.run(sent, token=token)
        )
        try:
            await asyncio.wait([running, stalled], return_when=asyncio.FIRST_COMPLETED)
            if deployed and running.done():  # without its tools, the run had no turn left to take
                running.result()
            else:
                token.cancel() if "token" in how else running.cancel()
                await asyncio.wait([running])
                if "token" in how:
                    hold("the outcome", running.result().outcome, "cancelled")
                else:
                    hold("whether its caller is cancelled", running.cancelled(), True)
                runs = (await process.thread.state()).runs
                hold("the outcome", [run.outcome for run in runs[remains.index :]], ["cancelled"])
            hold("the requests that go on", sum(not each.cancelled() for each in stalls), 0)
            await process.check_settled()
        finally:
            for each in (running, *stalls):
                each.cancel()
    return process


def _refuse(arguments: JsonObject) -> JsonObject:
    raise InvalidArgumentsError("the schema has changed")


async def _redeploy(replay: Replay, remains: Remains) -> None:
    change = replay.one_of(
        "its tools are gone", "its tools and subagents are gone", "its schemas have changed"
    )

    def deployed(tool: Tool) -> Tool | None:
        if isinstance(tool, TaskTool):
            return None if "subagents" in change else tool
        return None if "gone" in change else replace(tool, validator=_refuse)

    dead = Process(replay, go_on)
    dead.inherit(remains)
    before = await dead.calls()
    if goes_on := replay.twist(50, "the run goes on"):
        process = Process(replay, go_on, deployed=deployed)
        process.inherit(remains)
        await process.runner.resume(replay.key.thread_id)
        await process.check_settled()
    else:
        process = await _cancel(replay, remains, deployed)
    for call in (await process.calls()).values():
        old = before.get(call.id)
        hold(f"the number of starts of {call.name}", call.starts, old.starts if old else 0)
        if call.result is None:
            raise Differs(f"{call.name} has no result")
        if old and call.reversible and call.reversal and not old.reversal:
            undo = call.reversal.state, bool(call.reversal.detail)
            hold(f"the undo of {call.name}, and whether it has a cause,", undo, ("failed", True))
        admitted = old and call.admitted and not old.state.terminal and call.name != "task"
        may_be_stopped = not goes_on or ("subagents" in change and call.thread != replay.key)
        if admitted and not (may_be_stopped and call.result.reason == "cancelled"):
            hold(
                f"how {call.name} ended",
                call.result.reason,
                "error" if "gone" in change else "invalid_arguments",
            )


async def _get_no_answer(replay: Replay, remains: Remains) -> None:
    async def respond(call: CallRecord) -> object:
        if "raise" in how:
            raise ConnectionError("nobody is there")
        if "never" in how and call.name != "task":  # its expiry would cut its subagent's waits short
            began = now()
            try:
                await asyncio.Event().wait()
            finally:
                waited.add(round(now() - began))
        return replay.random.choice((False, None, "yes", 1))

    def expiring(tool: Tool) -> Tool:
        vars(changed := copy.copy(tool))["expires"] = None if isinstance(tool, TaskTool) else 60.0
        return changed

    how = replay.one_of(
        "it has no callbacks",
        "its callbacks raise",
        "its callbacks never return",
        "approve does not say True",
    )
    callback: Responder | None = None if "no callbacks" in how else respond
    process = Process(
        replay, go_on, deployed=expiring, approve=callback, answer=None if "approve" in how else callback
    )
    process.inherit(remains)
    before, waited = await process.calls(), set[int]()
    if "never" in how and any(call.state == "waiting" for call in before.values()):
        return  # that wait has the expiry that was stored with it
    await process.runner.resume(replay.key.thread_id)
    for call in (await process.calls()).values():
        if call.wait and not call.wait.child and not (call.id in before and before[call.id].resolution):
            due = "expired" if "never" in how and call.name != "task" else "rejected"
            hold(f"how {call.name} ended with no answer", call.result and call.result.reason, due)
    hold("the seconds after which a callback was cancelled", waited | {60}, {60})
    await process.check_settled()
