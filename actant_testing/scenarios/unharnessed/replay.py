"""What the plays without the harness share: the case's cast, what people did, and how it should end."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, TypeVar

from actant.agents import Agent
from actant.errors import describe
from actant.identity import ThreadKey
from actant.output import Output
from actant.providers import ModelRequest, ModelResponse, StreamListener
from actant.runtime.events import EventHub
from actant.runtime.stores import MemoryStores
from actant.runtime.stores.queries import RunResult
from actant.runtime.stores.records import CallRecord
from actant.runtime.threads import Receipt, Thread
from actant.tools.definition import Tool
from actant.tools.task import TaskTool
from actant.workflows.inbox import Signal
from actant_testing.fakes.model import CLOSING_TEXT, ScriptedModel, ScriptExhausted, asks_for_summary
from actant_testing.fakes.tools import ScriptedPolicy
from actant_testing.record import Record, Sent
from actant_testing.scenarios import cast
from actant_testing.scenarios.scenario import Scenario

E = TypeVar("E", bound=BaseException)

REASONING = "Let me see."
"""What every model streams before its turn."""
SETTLING_SECONDS = 3.0
"""By then the retries of a plain case's bodies and handlers are over."""

_LEEWAY_SECONDS = 0.1


class Differs(Exception):
    pass


def hold(what: str, found: object, due: object) -> None:
    if found != due:
        raise Differs(f"{what} is {found!r:.300}, not {due!r:.300}")


@contextlib.contextmanager
def raising(what: str, kind: type[E]) -> Iterator[list[E]]:
    """The list gets the error."""
    caught: list[E] = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    except Exception as error:
        raise Differs(f"{what} raised {describe(error)}, not {kind.__name__}") from error
    else:
        raise Differs(f"{what} did not raise {kind.__name__}")


@contextlib.asynccontextmanager
async def within(seconds: float, what: str) -> AsyncIterator[None]:
    """On the virtual clock, where work itself takes no time."""
    try:
        async with asyncio.timeout(seconds + _LEEWAY_SECONDS) as limit:
            yield
    except TimeoutError:
        if limit.expired():
            raise Differs(f"{what} took more than {seconds:g} s") from None
        raise


async def go_on() -> None:
    pass


@dataclass
class Model:
    """Follows its script, and closes with plain text when that runs out."""

    script: ScriptedModel
    before_turn: Callable[[], Awaitable[None]]
    has_summarized: bool = False

    async def complete(self, request: ModelRequest, listener: StreamListener | None = None) -> ModelResponse:
        if not asks_for_summary(request):
            await self.before_turn()
        if listener:
            listener.on_reasoning(REASONING)
        try:
            response = await self.script.play(await self.script.turn_for(request), request, listener, go_on)
        except ScriptExhausted:
            return ModelResponse(CLOSING_TEXT)
        self.has_summarized |= asks_for_summary(request)
        return response


class _Typed(dict[str, Any]):
    """Equal to the JSON that it is made from."""


@dataclass(frozen=True)
class _DeadClient:
    """The courier of a client that dies before it signals."""

    route: str | None

    async def signal(self, thread: ThreadKey, signal: Signal) -> None:
        pass


@dataclass(frozen=True)
class Remains:
    """What a runner would have left, had it been killed in the run of the message at `index`."""

    stores: MemoryStores
    index: int


class Replay:
    """The case and its seed choose among the twists of each play, so the same case gets the same ones."""

    def __init__(self, scenario: Scenario, record: Record) -> None:
        self._scenario, self.record, self.key = scenario, record, record.sent[0].thread
        self.random = Random(
            ascii((scenario.spec.seed, len(record.calls), [each.message.content for each in record.sent]))
        )
        self.twists: list[str] = []
        self.remains: Remains | None = None
        hooks = cast.make_hooks(scenario.spec, self.key.agent_id)
        self.hooks = (
            hooks if any(each.hook == "media" for each in record.hooks) else replace(hooks, media=None)
        )
        self.hooks = replace(self.hooks, on_completion=[*self.hooks.on_completion, self._on_completion])
        self.untyped: list[str] = []
        """The runs whose output a handler got as plain JSON."""
        self.requests = sum(not asks_for_summary(each.request) for each in record.requests)
        self.same_views = not any(each.error or asks_for_summary(each.request) for each in record.requests)
        """Otherwise a request that is made again finds its view anew, and may find another."""
        self.accepted = {each.call_id: each for each in record.resolutions if each.outcome == "accepted"}

    def twist(self, percent: int, name: str) -> bool:
        if drawn := self.random.randrange(100) < percent:
            self.twists.append(name)
        return drawn

    def one_of(self, *names: str) -> str:
        self.twists.append(name := self.random.choice(names))
        return name

    def agent(
        self,
        before_turn: Callable[[], Awaitable[None]] = go_on,
        deployed: Callable[[Tool], Tool | None] = lambda tool: tool,
    ) -> Agent:
        """Made anew, since scripts count. `deployed` may change or drop each tool, its subagents' too."""
        spec, functions = self._scenario.spec, self._scenario.functions
        models = cast.make_models(spec, self.key.agent_id, real=False, functions=functions)

        def recast(agent: Agent) -> Agent:
            tools = [copy.copy(tool) for tool in map(deployed, agent.tools) if tool]
            for tool in tools:
                if isinstance(tool.admission, ScriptedPolicy):
                    vars(tool)["admission"] = tool.admission.for_one_case()
                if isinstance(tool, TaskTool):
                    children = tuple(recast(e) for e in tool.delegation.agents if isinstance(e, Agent))
                    vars(tool)["delegation"] = replace(tool.delegation, agents=children)
            plain = agent.output
            output = plain and Output(plain.schema, lambda value: _Typed(plain.validate(value)))
            return replace(agent, model=Model(models[agent.id], before_turn), tools=tools, output=output)

        return recast(cast.make_agent(spec, None, spec.seed))

    async def resolve(self, thread: Thread, call: CallRecord) -> str:
        given = self.accepted[call.id]
        if given.action == "approve":
            return await thread.approve(call.id, by=given.by)
        if given.action == "reject":
            return await thread.reject(call.id, str(given.value), by=given.by)
        return await thread.answer(call.id, given.value, by=given.by)

    async def strand(
        self, stores: MemoryStores, sent: Sent, route: str | None = None, key: ThreadKey | None = None
    ) -> Receipt:
        """Store a message, and send no signal."""
        dying = Thread(key or self.key, stores, _DeadClient(route), EventHub())
        return await dying.send(sent.message.content, **options_of(sent))

    async def _on_completion(self, result: RunResult) -> None:
        if result.output is not None and not isinstance(result.output, _Typed):
            self.untyped.append(result.run_id)

    async def check_rows(self, thread: Thread) -> None:
        hold("the runs whose handlers got an output without its type", self.untyped, [])
        state, due = await thread.state(), self.record.threads[self.key]
        hold("the transcript", list(state.messages), list(due.messages))
        hold("the runs' senders", [run.sender for run in state.runs], [run.sender for run in due.runs])
        if any(call.admitted and call.key is None for call in state.calls):
            raise Differs("a call has no idempotency key of its own")


def options_of(sent: Sent) -> dict[str, Any]:
    sender = sent.sender
    authority = {"user": sender.user, "scopes": sender.scopes, "grant_id": sender.grant_id}
    return {"media": sent.message.media, "trace_id": sender.trace_id, **authority}


def check_result(result: RunResult | None, sent: Sent, *, typed: bool = True) -> None:
    hold("the result", _gist(result), _gist(sent.result))
    if result and result.output is not None:
        hold("whether the output has its type", isinstance(result.output, _Typed), typed)


def _gist(result: RunResult | None) -> object:
    """Without its calls' rows, whose keys are random."""
    undos: Sequence[Sequence[CallRecord]] = (result.undone, result.not_undone) if result else ()
    return result and replace(result, undone=(), not_undone=()), [
        [call.id for call in each] for each in undos
    ]
