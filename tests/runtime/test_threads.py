"""Messages, runs and a thread's workflow, on a real server."""

import asyncio

import pytest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter

from actant import Agent, TaskTool, tool
from actant.errors import InfrastructureError
from actant_testing import ScriptedModel, call, say
from tests.runtime.support import (
    Gate,
    agent_calling,
    ask,
    handle_of,
    happened,
    histories_of,
    refund_tool,
    result_of,
    waiting_call,
)
from tests.support.temporal import connect, refusing_address


@tool
async def look_up(order: str) -> str:
    return f"{order} shipped"


async def test_a_client_without_agents_gets_the_result_from_another_runtimes_worker(serve, make_runtime):
    await serve([agent_calling(*(call("look_up", {"order": order}) for order in "AB"), tools=[look_up])])
    client = await make_runtime()
    thread = client.thread("support", "t", tenant="acme")
    result = await ask(thread)
    assert (result.outcome, result.reply, result.turns) == ("completed", "A shipped B shipped", 2)
    assert [m.role for m in await thread.messages()] == ["user", "assistant", "tool", "tool", "assistant"]
    (history,) = await histories_of(client, thread)
    assert len(history.events) <= 35


async def test_an_idle_thread_closes_its_workflow_and_the_next_message_reopens_it(serve):
    agent = agent_calling()
    runtime = await serve([agent])
    thread = runtime.thread(agent, "t", tenant="acme")
    await ask(thread, "one")
    (first,) = await histories_of(runtime, thread)
    await thread.cancel()
    assert (await ask(thread, "two")).reply == "re: two"
    (second,) = await histories_of(runtime, thread)
    assert first.run_id != second.run_id
    assert [message.content for message in agent.model.requests[-1].messages] == ["one", "re: one", "two"]


async def test_messages_that_race_the_workflows_closing_each_get_one_run(serve):
    thread = (await serve([agent_calling()])).thread("support", "t", tenant="acme")
    for text in "abcdefgh":  # a result comes just before its workflow closes
        assert (await ask(thread, text)).reply == f"re: {text}"
    assert len(await thread.messages()) == 16


async def test_a_send_that_could_not_reach_temporal_is_completed_by_sending_again(serve):
    runtime = await serve([agent_calling()])
    with refusing_address() as address:
        cut_off = type(runtime)(await connect(address, lazy=True), runtime.stores, settings=runtime.settings)
        with pytest.raises(InfrastructureError, match=r"did not take the message .*: Connection refused$"):
            await cut_off.thread("support", "t", tenant="acme").send("Hello", idempotency_key="k")
    thread = runtime.thread("support", "t", tenant="acme")
    for _ in range(2):
        receipt = await thread.send("Hello", idempotency_key="k")
        assert receipt.duplicate and (await result_of(thread, receipt)).outcome == "completed"
    assert [message.content for message in await thread.messages()] == ["Hello", "re: Hello"]


async def test_an_async_resolver_gives_each_tenant_its_own_agent(serve):
    async def resolve(key):
        await asyncio.sleep(0)
        return Agent(id=key.agent_id, model=ScriptedModel(say(f"{key.agent_id} of {key.tenant}")))

    runtime = await serve(resolve)
    results = await asyncio.gather(*(ask(runtime.thread("desk", "t", tenant=t)) for t in ("acme", "globex")))
    assert [result.reply for result in results] == ["desk of acme", "desk of globex"]


async def test_a_run_keeps_its_agents_limits_through_an_outage_of_the_resolver(serve):
    outages = [ConnectionError("the registry is down")]

    async def resolve(key):
        if outages:
            raise outages.pop()
        return agent_calling(call("missing"), max_turns=1)

    runtime = await serve(resolve)
    assert (await ask(runtime.thread("support", "t", tenant="acme"))).outcome == "exhausted"


async def test_an_unknown_agent_fails_the_run_with_the_nearest_name_and_keeps_the_message(serve):
    runtime = await serve([agent_calling()])
    thread = runtime.thread("suport", "t", tenant="acme")
    result = await ask(thread)
    assert result.outcome == "failed"
    assert "no agent 'suport'; did you mean 'support'?" in result.error
    assert [message.content for message in await thread.messages()] == ["Hello"]
    assert len(await histories_of(runtime, thread)) == 1


@pytest.mark.parametrize("ending", ["terminate", "cancel"])
async def test_the_next_message_repairs_a_thread_whose_workflow_an_operator_ended(serve, ending):
    refunds = []
    model = ScriptedModel(call("refund", {"amount": 1}), say("Hello again."))
    runtime = await serve([Agent(id="support", tools=[refund_tool(refunds)], model=model)])
    thread = runtime.thread("support", "t", tenant="acme")
    first = await thread.send("Refund it")
    waiting = await waiting_call(thread)
    await getattr(handle_of(runtime, thread), ending)()
    with pytest.raises(WorkflowFailureError):
        await histories_of(runtime, thread)

    assert (await ask(thread, "Anyone there?")).reply == "Hello again."
    lost = await result_of(thread, first)
    assert (lost.outcome, lost.error) == ("failed", "the workflow that ran it was terminated")
    roles = [message.reason or message.role for message in await thread.messages()]
    assert roles == ["user", "assistant", "cancelled", "user", "assistant"]
    assert (await thread.approve(waiting.id), refunds) == ("conflict", [])


async def test_rotation_in_the_middle_of_a_run_keeps_the_run_and_the_queued_message(serve):
    gate = Gate()

    @tool
    async def step() -> str:
        await gate.block()
        return "ok"

    model = ScriptedModel(*[call("step")] * 2, say("First."), say("Second."))
    runtime = await serve([Agent(id="support", tools=[step], model=model)], rotate_after=4)
    thread = runtime.thread("support", "t", tenant="acme")
    receipts = [await thread.send("one")]
    await happened(gate.reached)
    receipts.append(await thread.send("two"))
    gate.open.set()
    results = [await result_of(thread, receipt) for receipt in receipts]
    assert [(result.reply, result.turns) for result in results] == [("First.", 3), ("Second.", 1)]
    assert len(model.requests) == 4
    assert len(await histories_of(runtime, thread)) >= 3


async def test_a_client_with_the_pydantic_data_converter_carries_every_payload(serve):
    child = agent_calling(call("refund", {"amount": 7}), id="child", tools=[refund_tool(refunds := [])])
    parent = agent_calling(call("task", {"agent": "child", "message": "Go"}), tools=[TaskTool([child])])
    runtime = await serve([parent], client={"data_converter": pydantic_data_converter}, rotate_after=2)
    thread = runtime.thread(parent, "t", tenant="acme")
    receipt = await thread.send("Refund it", user="u", scopes=["pay"])
    await thread.approve((await waiting_call(thread)).id)
    assert ((await result_of(thread, receipt)).reply, refunds) == ("refunded", [7])
    cancelled = await thread.send("Again")
    await waiting_call(thread)
    await thread.cancel()
    assert (await result_of(thread, cancelled)).outcome == "cancelled"


async def test_ids_that_look_alike_are_separate_threads_with_separate_workflows(serve):
    long = "é" * 199
    keys = [
        *(("a/b", "c", "d"), ("a", "b/c", "d"), ("a", "b", "c/d"), ("a%2Fb", "c", "d"), ("A/b", "c", "d")),
        *(("a", "b", "c/d "), (long, long, f"{long}1"), (long, long, f"{long}2")),
    ]
    gate = Gate()

    async def echo(messages):
        await gate.block()
        return messages[-1].content

    async def resolve(key):
        return Agent(id=key.agent_id, model=ScriptedModel(echo))

    runtime = await serve(resolve)
    threads = [runtime.thread(agent, thread, tenant=tenant) for tenant, agent, thread in keys]
    receipts = [await thread.send(str(n), idempotency_key="same") for n, thread in enumerate(threads)]
    described = [await handle_of(runtime, thread).describe() for thread in threads]
    assert len({each.run_id for each in described if each.status is WorkflowExecutionStatus.RUNNING}) == 8
    gate.open.set()
    results = await asyncio.gather(*map(result_of, threads, receipts))
    assert [result.reply for result in results] == list("01234567")
