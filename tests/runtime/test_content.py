"""What observers see of a run, and content that must stay out of histories, on a real server."""

import asyncio
from contextlib import suppress

import pytest

from actant import Agent, Hooks, Tool, tool
from actant.errors import KeyReusedError, LimitExceededError
from actant.limits import MAX_MESSAGE_BYTES
from actant_testing import ScriptedModel, call, say
from tests.runtime.support import Gate, agent_calling, ask, histories_of, refund_tool, result_of
from tests.support.temporal import DEADLINE, until


async def test_ten_megabytes_pass_as_message_arguments_result_and_reply_and_enter_no_history(serve):
    text = "é\0" + "x" * 10_000_000

    @tool
    async def echo(text: str) -> str:
        return text

    runtime = await serve([agent_calling(call("echo", {"text": text}), tools=[echo])])
    thread = runtime.thread("support", "t", tenant="acme")
    result = await ask(thread, text)
    assert [each == text for each in (result.reply, (await thread.messages())[0].content)] == [True, True]
    (history,) = await histories_of(runtime, thread)
    assert sum(event.ByteSize() for event in history.events) < 20_000


async def test_a_message_past_the_limit_or_under_a_used_key_is_refused_and_stores_nothing(serve):
    thread = (await serve([agent_calling()])).thread("support", "t", tenant="acme")
    with pytest.raises(LimitExceededError, match="the limit is 33,554,432"):
        await thread.send("é" * (MAX_MESSAGE_BYTES // 2) + "x", idempotency_key="k")
    receipts = await asyncio.gather(*(thread.send("Hello", idempotency_key="k") for _ in range(3)))
    assert [receipt.duplicate for receipt in receipts] == [False, True, True]
    with pytest.raises(KeyReusedError):
        await thread.send("Something else", idempotency_key="k")
    await result_of(thread, receipts[0])
    assert [message.content for message in await thread.messages()] == ["Hello", "re: Hello"]


async def test_a_subscriber_follows_a_run_while_the_sink_is_stuck(serve):
    class Stuck:
        async def publish(self, event):
            await asyncio.Event().wait()

    model = ScriptedModel(call("refund", {"amount": 1}), say("All done."))
    runtime = await serve([Agent(id="a", tools=[refund_tool([])], model=model)], hooks=Hooks(sink=Stuck()))
    thread, seen = runtime.thread("a", "t", tenant="acme"), []
    async with asyncio.timeout(DEADLINE), thread.events() as events:
        await thread.send("Refund it")
        while not seen or seen[-1].type != "run_finished":
            seen.append(await anext(events))
            if seen[-1].type == "call_waiting":
                await thread.approve(seen[-1].call.id)
    await runtime.events.flush(0)
    assert [event.type for event in seen] == [
        *("run_started", "messages_appended", "turn_started", "messages_appended"),
        *("call_waiting", "call_started", "call_finished", "messages_appended"),
        *("turn_started", "text_delta", "text_delta", "messages_appended", "run_finished"),
    ]
    deltas = [(event.origin.turn, event.index, event.text) for event in seen if event.type == "text_delta"]
    assert deltas == [(2, 0, "All "), (2, 1, "done.")]


async def test_a_listener_and_a_tool_that_change_arguments_reach_neither_each_other_nor_the_transcript(serve):
    spoilt = asyncio.Event()

    class Meddler:
        async def publish(self, event):
            if event.type == "call_started":
                event.call.arguments["items"].append("listener's")
                spoilt.set()

    async def body(arguments, ctx):
        await spoilt.wait()
        arguments["items"].append("tool's")
        return " ".join(arguments["items"])

    agent = agent_calling(call("pack", {"items": ["book"]}), tools=[Tool(name="pack", body=body)])
    thread = (await serve([agent], hooks=Hooks(sink=Meddler()))).thread(agent, "t", tenant="acme")
    assert (await ask(thread)).reply == "book tool's"
    state = await thread.state()
    assert state.calls[0].arguments == state.messages[1].tool_calls[0].arguments == {"items": ["book"]}


async def test_a_zombies_turn_that_lands_as_the_gate_ends_the_run_leaves_no_call_without_a_result(serve):
    held, refunds = Gate(), []

    async def stuck(messages):
        with suppress(asyncio.CancelledError):
            await held.block()
        await held.open.wait()
        return call("refund", {"amount": 1})

    async def gate(request):
        if not held.reached.is_set():
            return None
        held.open.set()
        await until(lambda: thread.messages(1))
        return "over budget"

    agent = Agent(id="a", tools=[refund_tool(refunds)], model=ScriptedModel(stuck), model_timeout=0.5)
    thread = (await serve([agent], hooks=Hooks(gate=gate))).thread(agent, "t", tenant="acme")
    assert ((await ask(thread)).outcome, refunds) == ("exhausted", [])
    assert [each.reason or each.role for each in await thread.messages()] == [
        "user",
        "assistant",
        "cancelled",
    ]
