"""A case's first message on `AgentRunner`, with bodies that do what no script can say."""

import asyncio
import copy
from collections import Counter
from dataclasses import replace

from actant.calls import Reason
from actant.content import JsonObject
from actant.messages import ToolResult
from actant.runtime.stores.records import CallRecord
from actant.tools.context import ToolContext
from actant.tools.definition import Tool
from actant.tools.signature import Body
from actant.tools.task import TaskTool
from actant_testing.scenarios.unharnessed.replay import Remains, Replay, go_on, hold
from actant_testing.scenarios.unharnessed.runner import Process
from actant_testing.scenarios.unharnessed.services import now

_TIMEOUT_SECONDS = 2.0
_OVERRUNS, _CANNOT_STOP = "run past their timeout", "run past their timeout and cannot be interrupted"
_KILLED = "are running when the runner is killed"
_UNKNOWN = "outcome_unknown"
# What each gives or raises, and how its call must end.
_MANNERS: dict[str, tuple[object, str | None]] = {
    "raise one of unknown_on": (ConnectionResetError("lost"), _UNKNOWN),
    "raise a group with one of unknown_on": (
        ExceptionGroup("all", [KeyError(1), ExceptionGroup("some", [ConnectionResetError("lost")])]),
        _UNKNOWN,
    ),
    "raise another group": (ExceptionGroup("all", [KeyError("lost")]), "error"),
    "call sys.exit": (SystemExit("lost"), "error"),
    "raise CancelledError": (asyncio.CancelledError("lost"), "error"),
    "claim to have been denied": (ToolResult("lost", reason=Reason.DENIED), "error"),
    _OVERRUNS: ("late", _UNKNOWN),
    _CANNOT_STOP: ("late", _UNKNOWN),
}


async def _agree(call: CallRecord) -> bool:
    return True


def _process(replay: Replay, body: Body, *, interruptible: bool = True) -> Process:
    def deployed(tool: Tool) -> Tool:
        if isinstance(tool, TaskTool):
            return tool
        plain = replace(tool, retries=0, reconcile=None, undo=None, unknown_on=(ConnectionResetError,))
        return replace(plain, body=body, timeout=_TIMEOUT_SECONDS, interruptible=interruptible)

    return Process(replay, go_on, deployed=deployed, approve=_agree, answer=_agree)


async def on_other_bodies(replay: Replay) -> None:
    async def body(arguments: JsonObject, context: ToolContext) -> object:
        began = now()
        try:
            await asyncio.sleep((_TIMEOUT_SECONDS + 1) * (value == "late"))
        finally:
            lasted[context.call_id] = round(now() - began)
        if isinstance(value, BaseException):
            raise copy.copy(value)
        return value

    if not replay.record.effects:
        return
    if (manner := replay.one_of(*_MANNERS, _KILLED)) == _KILLED:
        await _kill_in_a_body(replay)
        return
    (value, due), lasted = _MANNERS[manner], dict[str, int]()
    process = _process(replay, body, interruptible=manner != _CANNOT_STOP)
    await process.run(replay.record.sent[0])
    await asyncio.sleep(_TIMEOUT_SECONDS)
    for call in (each for each in (await process.calls()).values() if each.id in lasted):
        assert call.result
        hold(f"how {call.name} ended", call.result.reason, due)
        late = [each.content for each in call.late_results]
        if value == "late":
            stopped = (_TIMEOUT_SECONDS, []) if manner == _OVERRUNS else (_TIMEOUT_SECONDS + 1, ["late"])
            hold(f"the seconds and the late results of {call.name}", (lasted[call.id], late), stopped)
        else:
            hold(f"whether the result of {call.name} has the cause", "lost" in call.result.content, True)
    await process.check_settled()


async def _kill_in_a_body(replay: Replay) -> None:
    async def first(arguments: JsonObject, context: ToolContext) -> object:
        if not kills:
            kills.append(Remains(copy.deepcopy(doomed.stores), 0))
        return "done"

    async def second(arguments: JsonObject, context: ToolContext) -> object:
        starts[context.call_id] += 1
        return "done"

    kills, starts = list[Remains](), Counter[str]()
    doomed, successor = _process(replay, first), _process(replay, second)
    await doomed.run(replay.record.sent[0])
    for remains in kills:
        successor.inherit(remains)
        running = [call.id for call in (await successor.calls()).values() if call.state == "running"]
        await successor.runner.resume(replay.key.thread_id)
        idempotent = {each.call_id: each.idempotent for each in replay.record.effects}
        for call in (each for each in (await successor.calls()).values() if each.id in running):
            if call.id in idempotent:
                found = starts[call.id], call.result and call.result.reason
                due = (1, None) if idempotent[call.id] else (0, _UNKNOWN)
                hold(f"the new starts of {call.name}, and its ending,", found, due)
        await successor.check_settled()
