"""Live events: whose they are, and that a consumer never depends on getting them all."""

import asyncio
import random
from collections import defaultdict
from typing import get_args

import pytest

from actant import Agent, AgentRunner, Hooks, TaskTool
from actant.limits import MAX_BUFFERED_EVENTS
from actant.providers import ModelResponse
from actant.runtime.events import Event, event_from_json, event_to_json
from actant_testing import Harness, Outcome, ScriptedModel, Turn, call, say, scripted_tool
from tests.agents.support import Collected, Stuck, agent, task


def family():
    child = agent("child", say("Flight at nine."))
    tools = [TaskTool([child]), scripted_tool("book", undo=Outcome()), scripted_tool("pay", approval="Pay?")]
    turns = Turn("Let me see.", [task("child"), call("book"), call("pay")]), say("Booked.")
    return agent("root", *turns, [call("book"), call("pay")], say("Stopped."), tools=tools)


class Consumer:
    """Follows the rule of docs/events.md: an event only says that there is something to read."""

    def __init__(self, thread):
        self.thread, self.messages = thread, []

    async def catch_up(self):
        self.messages += await self.thread.messages(len(self.messages))

    async def hear(self, event):
        if event.type == "messages_appended" and event.origin.thread == self.thread.key:
            if event.turn and event.turn.position == len(self.messages):
                self.messages.append(event.turn.message)
            elif event.length > len(self.messages):
                await self.catch_up()


def story(thread):
    return [
        lambda: thread.send("Book it"),
        lambda: thread.approve("pay"),
        lambda: thread.send("Again"),
        lambda: thread.send("Queued"),
        thread.cancel,
        lambda: thread.send("Well?"),
    ]


@pytest.mark.parametrize(
    "crash", ["start_run", "run_turn", "finalize_tool_group", "apply_thread_cancellation"]
)
async def test_a_consumer_that_hears_everything_is_never_behind_the_stores_even_across_a_crash(crash):
    async with Harness("sim") as harness:
        thread = await harness.thread(family())
        harness.crash(crash, at="end")
        consumer, heard = Consumer(thread.client), 0
        for action in story(thread):
            await action()
            for event in harness.record.events[heard:]:
                await consumer.hear(event)
            heard = len(harness.record.events)
            assert consumer.messages == thread.messages


async def test_a_run_that_ends_on_its_results_announces_them():
    runner = AgentRunner(agent("a", call("look"), tools=[scripted_tool("look")], max_turns=1), tenant="t")
    lengths = [event.length async for event in runner.stream("Go") if event.type == "messages_appended"]
    assert lengths == [1, 2, 3]


@pytest.mark.parametrize("seed", range(10))
async def test_a_consumer_that_misses_repeats_and_reconnects_rebuilds_the_same_state(seed):
    chance = random.Random(seed)
    async with Harness("sim", seed=seed) as harness:
        thread = await harness.thread(family())
        consumer = Consumer(thread.client)
        for action in story(thread):
            await action()
            for event in chance.choices(harness.record.events, k=8):  # lost, repeated, late and out of order
                await consumer.hear(event_from_json(event_to_json(event)))
                assert consumer.messages == thread.messages[: len(consumer.messages)]
            state = await thread.client.state()
            own = [each for each in thread.calls if each.thread == thread.key]
            assert (state.messages, list(state.calls)) == (thread.messages, own)
        await consumer.catch_up()
        assert consumer.messages == thread.messages
        assert [run.outcome for run in state.runs] == ["completed", "cancelled", "completed"]


async def test_what_the_events_say_of_calls_and_runs_is_what_the_stores_hold(harness):
    thread = await harness.thread(family(), hooks=Hooks(on_completion=[lambda run: 1 / 0]))
    for action in story(thread):
        await action()
    await harness.finish()
    events, states = harness.record.events, harness.record.threads.values()

    assert {e.call.id: e.call for e in events if hasattr(e, "call")} == {
        c.id: c for s in states for c in s.calls
    }
    assert {e.run.id: e.run for e in events if hasattr(e, "run")} == {r.id: r for s in states for r in s.runs}
    assert [event_from_json(event_to_json(event)) for event in events] == events
    assert {kind.__name__ for kind in set(get_args(Event)) - set(map(type, events))} == {"ReasoningDelta"}


class Stutterer:
    """Breaks off its first answer."""

    def __init__(self):
        self.answers = [["Ref", "used"], ["Ref", "und", "ed."]]

    async def complete(self, request, listener=None):
        for piece in (pieces := self.answers.pop(0)):
            listener.on_text(piece)
        if self.answers:
            raise ConnectionResetError
        return ModelResponse("".join(pieces))


@pytest.mark.parametrize("cause", ["outage", "crash"])
async def test_a_retried_turns_deltas_are_told_from_the_first_attempts(cause, harness):
    answers = iter(["Not refunded.", "Refunded."])
    model = Stutterer() if cause == "outage" else ScriptedModel(lambda messages: next(answers))
    thread = await harness.thread(Agent(id="a", model=model), allow_real_model=True)
    if cause == "crash":
        harness.crash("run_turn", at="effect")
    await thread.send("Go")

    attempts = defaultdict(list)
    for event in harness.record.events:
        if event.type == "text_delta":
            assert event.index == len(attempts[event.origin])
            attempts[event.origin].append(event.text)
    first, second = attempts
    [stored] = [event for event in harness.record.events if event.type == "messages_appended" and event.turn]
    assert (first.run_id, first.turn) == (second.run_id, second.turn)
    assert "".join(attempts[stored.origin]) == thread.reply == "Refunded."
    assert stored.origin == second


async def test_a_grandchilds_events_reach_the_roots_listeners_and_the_sink_but_no_other_thread():
    middle = agent("middle", task("leaf"), say("Two."), tools=[TaskTool([agent("leaf", say("One."))])])
    root = agent("root", task("middle"), say("Three."), tools=[TaskTool([middle])])
    runner = AgentRunner(root, tenant="t", hooks=Hooks(sink=(sink := Collected())))
    async with runner, runner.thread().events() as own, runner.thread("other").events() as others:
        await runner.run("Go", trace_id="trace-1")
    heard = [event async for event in own]

    assert (heard, [event async for event in others]) == (sink, [])
    said = [(event.origin.thread.agent_id, event.text) for event in sink.of("text_delta")]
    assert said == [("leaf", "One."), ("middle", "Two."), ("root", "Three.")]
    assert {(event.origin.root, event.origin.trace_id) for event in heard} == {
        (runner.thread().key, "trace-1")
    }


@pytest.mark.slow
async def test_a_sink_carries_a_familys_events_from_a_worker_to_a_client_on_a_real_server(
    make_runtime, serve
):
    client = await make_runtime()

    class Broker:
        async def publish(self, event):
            client.events.post(event_from_json(event_to_json(event)))

    await serve([family()], hooks=Hooks(sink=Broker()))
    thread, said = client.thread("root", "t1", tenant="t"), defaultdict(str)
    async with thread.events() as events:
        await thread.send("Book it")
        async for event in events:
            if event.type == "text_delta":
                said[event.origin.thread.agent_id] += event.text
            elif event.type == "call_waiting" and event.call.name == "pay":
                await thread.approve(event.call.id)
            elif event.type == "run_finished" and event.origin.thread == thread.key:
                break
    assert said == {"root": "Let me see.Booked.", "child": "Flight at nine."}


class Failing(Collected):
    def __init__(self, error):
        self.error = error

    async def publish(self, event):
        self.append(event)
        raise self.error


@pytest.mark.parametrize("error", [ConnectionError, asyncio.CancelledError, SystemExit])
async def test_a_sink_that_raises_changes_nothing_and_still_gets_the_later_events(error):
    sink = Failing(error)
    async with AgentRunner(family(), tenant="t", hooks=Hooks(sink=sink)) as runner:
        heard = [event async for event in runner.stream("Go")]
    assert heard[-1].run.outcome == "completed"
    assert sink == heard


async def test_a_sink_that_never_returns_holds_up_no_run():
    class Hanging:
        publish = Stuck()

    runner = AgentRunner(family(), tenant="t", hooks=Hooks(sink=Hanging()))
    assert (await runner.run("Go")).reply == "Booked."
    assert Hanging.publish.began.is_set()
    await runner.close()
    await asyncio.wait([Hanging.publish.task])


async def test_a_reader_that_falls_behind_loses_the_oldest_events():
    class Flood:
        async def complete(self, request, listener=None):
            for _ in range(MAX_BUFFERED_EVENTS * 2):
                listener.on_text("x")
            return ModelResponse("Done.")

    runner = AgentRunner(Agent(id="a", model=Flood()), tenant="t")
    async with runner.thread().events() as events:
        await runner.run("Go")
    heard = [event async for event in events]
    assert (len(heard), heard[-1].type) == (MAX_BUFFERED_EVENTS, "run_finished")
