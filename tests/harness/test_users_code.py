"""What a user's own tools, application code and slips do to the harness."""

import asyncio

import pytest

from actant import Agent, ToolResult, tool
from actant.errors import DefinitionError
from actant_testing import Harness, HarnessFailure, ScriptedModel, SetupError, call, say, scripted_tool, sweep

REFUND = scripted_tool("refund", approval="Refund?")


async def open_with(harness, *tools):
    model = ScriptedModel([call(each.name) for each in tools], say("Done."))
    return await harness.thread(Agent(id="a", tools=tools), model=model)


@pytest.mark.parametrize("wrap", [lambda row: row, lambda row: [row], ToolResult])
async def test_a_value_that_changes_after_it_was_returned_is_no_lie(harness, wrap):
    row = {"status": "new"}

    @tool
    def look_up():
        return wrap(row)

    thread = await open_with(harness, look_up, scripted_tool("ask", asks="Which?"))
    await thread.send("Go")
    await thread.answer("ask", row)
    row["status"] = "paid"

    thread.expect(results={"look_up": "new", "ask": "new"})


async def test_the_record_has_the_arguments_that_a_body_started_with(harness):
    @tool
    def take(items: list[int]):
        return items.pop()

    model = ScriptedModel(call("take", {"items": [1, 2]}), say("Done."))
    await (await harness.thread(Agent(id="a", tools=[take]), model=model)).send("Go")

    assert [effect.arguments for effect in harness.record.effects] == [{"items": [1, 2]}]


async def test_a_tool_that_returns_an_exception_has_reported_an_error(harness):
    @tool
    async def look_up():
        return LookupError("no such order")

    thread = await open_with(harness, look_up)
    await thread.send("Go")

    thread.expect(calls=["error"], results={"look_up": "no such order"})


async def test_an_application_drives_the_thread_through_its_client(harness):
    tools = REFUND, scripted_tool("ask", asks="Which?"), scripted_tool("ship", approval="Ship?")
    thread = await open_with(harness, *tools)
    client = thread.client

    result = asyncio.create_task(client.result(await client.send("Go", user="ann")))
    refund, ask, ship = await client.waiting_calls()
    await client.approve(refund.id)
    await client.answer(ask.id, "A1")
    await client.reject(ship.id)

    assert (await result).outcome == "completed"
    thread.expect(calls=["completed", "completed", "rejected"])


async def test_awaiting_a_run_that_waits_for_the_test_is_a_named_failure():
    async with Harness("sim", patience=0.01) as harness:
        thread = await open_with(harness, REFUND)
        receipt = await thread.send("Go")
        with pytest.raises(HarnessFailure, match="the run cannot close until the test acts"):
            await thread.client.result(receipt)
        with pytest.raises(TimeoutError):
            await thread.client.result(receipt, timeout="1h")


async def test_a_tool_may_act_on_its_own_thread(harness):
    @tool
    async def give_up():
        await thread.client.cancel()
        await asyncio.Event().wait()

    thread = await open_with(harness, give_up)
    await thread.send("Go")

    thread.expect(runs=["cancelled"], calls=["outcome_unknown"])


async def test_a_misspelt_hold_is_a_named_failure():
    with pytest.raises(HarnessFailure, match="no tool or call 'refnud' to hold; did you mean 'refund'"):
        async with Harness("sim") as harness:
            harness.hold("refnud")
            await (await open_with(harness, REFUND)).send("Go")


async def test_a_slip_in_an_expectation_or_a_tool_is_refused():
    async with Harness("sim") as harness:
        thread = await open_with(harness, REFUND)
        with pytest.raises(SetupError, match="no event 'handler_faild'; did you mean 'handler_failed'"):
            thread.expect(events={"handler_faild": 0})
        with pytest.raises(SetupError, match="results is a dict by name"):
            thread.expect(results=["refunded"])
        with pytest.raises(DefinitionError, match="tool"):
            await harness.thread(Agent(id="b"), tools=[open_with])


async def test_a_sweep_refuses_a_function_that_names_no_call():
    async def refund_once(harness):
        thread = await open_with(harness, REFUND)
        await thread.send("Go")
        await thread.approve("refnud")

    with pytest.raises(SetupError, match="no call named 'refnud'"):
        await sweep(refund_once)
