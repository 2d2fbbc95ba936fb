"""A case's first message on `AgentRunner`, to an agent with a mistake in its model, its hooks or its tool."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from actant.agents import Agent
from actant.content import JsonObject
from actant.messages import Media, ToolCall
from actant.providers import ModelRequest, ModelResponse, StreamListener
from actant.runtime.hooks import Hooks
from actant.runtime.runner import AgentRunner
from actant.tools.definition import Tool
from actant_testing.scenarios.unharnessed.replay import Replay, hold
from actant_testing.scenarios.unharnessed.services import now

_MOST_CALLS = 500


@dataclass(frozen=True)
class _Does:
    """Stands in for any async function, or for a model."""

    outcome: object

    async def __call__(self, *_: object) -> Any:
        if isinstance(self.outcome, type) and issubclass(self.outcome, BaseException):
            raise self.outcome("oops")
        return self.outcome

    async def complete(self, request: ModelRequest, listener: StreamListener | None = None) -> Any:
        return await self()


def _breaks(arguments: JsonObject) -> JsonObject:
    raise KeyError("oops")


@dataclass(frozen=True)
class _Mistake:
    cause: str
    """What the run's error, or the result of the tool's call, must say."""
    agent: dict[str, Any] = field(default_factory=dict)
    hooks: dict[str, Any] = field(default_factory=dict)
    tool: dict[str, Any] = field(default_factory=dict)
    minutes: int = 0


_ONE_CALL = ToolCall("", "mistaken", {})
_MISTAKES: dict[str, _Mistake] = {
    "its model cannot connect": _Mistake("oops", {"model": _Does(ConnectionError)}, minutes=10),
    "its model raises TimeoutError": _Mistake("oops", {"model": _Does(TimeoutError)}, minutes=10),
    "its model raises": _Mistake("oops", {"model": _Does(KeyError)}),
    "its model exits": _Mistake("oops", {"model": _Does(SystemExit)}),
    "its model raises CancelledError": _Mistake("Cancelled", {"model": _Does(asyncio.CancelledError)}),
    "it has no model": _Mistake("model", {"model": None}),
    "a turn has too many calls": _Mistake(
        str(_MOST_CALLS), {"model": _Does(ModelResponse("", (_ONE_CALL,) * (_MOST_CALLS + 1)))}
    ),
    "its gate returns False": _Mistake("gate", hooks={"gate": _Does(False)}),
    "it has no media resolver": _Mistake("resolver", hooks={"media": None}),
    "its media resolver returns text": _Mistake("resolver", hooks={"media": _Does("a photo")}),
    "a policy returns None": _Mistake("Allow", tool={"admission": _Does(None)}),
    "a validator breaks": _Mistake("oops", tool={"validator": _breaks}),
    "a key names no argument": _Mistake("oops", tool={"key": "{oops}"}),
}


async def on_a_mistake(replay: Replay) -> None:
    """All on the default thread."""
    mistake, model = _MISTAKES[replay.one_of(*_MISTAKES)], _Does(ModelResponse("", (_ONE_CALL,)))
    tool = Tool(name=_ONE_CALL.name, body=_Does("done"), **mistake.tool)
    agent = replace(Agent(id=replay.key.agent_id, model=model, tools=[tool], max_turns=1), **mistake.agent)
    hooks = replace(Hooks(media=_Does(b"")), **mistake.hooks)
    runner = AgentRunner(agent, tenant=replay.key.tenant, hooks=hooks)
    text, media = replay.record.sent[0].message.content, [Media("store://photo.png", "image/png")]
    if replay.twist(50, "streaming"):
        async for _ in runner.stream(text, media=media):
            pass
    else:
        await runner.run(text, media=media)
    state = await runner.thread().state()
    (run,) = state.runs
    if mistake.tool:
        (call,) = state.calls
        assert call.result
        found = call.result.reason, call.starts, mistake.cause in call.result.content
        hold("how the call ended, its starts, and whether it says why,", found, ("error", 0, True))
    else:
        ending = run.outcome, len(state.calls), mistake.cause in (run.error or "")
        hold("the outcome, the calls, and whether the error says why,", ending, ("failed", 0, True))
    hold("the minutes that the run took", now() // 60, mistake.minutes)
