"""What becomes of a call: bodies, approvals, questions, timeouts and expiry."""

import asyncio
import contextvars
import sys
import threading
from datetime import date

import pytest

from actant import AgentRunner, Reason, Tool, ToolContext, ToolResult, tool
from actant_testing import call, say
from tests.agents.support import agent, result_of


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("text\0", "text\0"),
        (None, "null"),
        ({"on": date(2025, 1, 2), "rate": float("nan")}, '{"on": "2025-01-02", "rate": "NaN"}'),
        ("half \ud83d", "half \ufffd"),
        (ToolResult("as it is"), "as it is"),
    ],
    ids=["nul", "none", "json", "surrogate", "result"],
)
async def test_a_value_becomes_text_for_the_model(value, content):
    result = await result_of(tool(lambda: value, name="look"))
    assert (result.status, result.content) == ("completed", content)


@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
@pytest.mark.parametrize(
    "error", [ValueError, ConnectionError, SystemExit, StopIteration, asyncio.CancelledError]
)
async def test_whatever_a_body_raises_is_a_result_and_is_never_retried(error, is_async):
    starts = []

    def plain():
        starts.append(1)
        raise error

    async def coroutine():
        plain()

    result = await result_of(tool(coroutine if is_async else plain, idempotent=True))
    assert (result.status, result.reason, starts) == ("failed", "error", [1])


async def test_a_body_that_ran_cannot_claim_that_it_was_blocked():
    result = await result_of(tool(lambda: ToolResult("no", reason=Reason.DENIED), name="look"))
    assert (result.status, result.reason) == ("failed", "error")


async def test_plain_functions_run_side_by_side_and_see_the_callers_context_variables():
    everyone, request = threading.Barrier(50), contextvars.ContextVar("request")
    request.set("r1")

    @tool
    def meet():
        everyone.wait(30)
        return request.get()

    async with AgentRunner(agent("a", [call("meet")] * 50, say("Met."), tools=[meet]), tenant="t") as runner:
        await runner.run("Go")
        assert [message.content for message in await runner.thread().messages(2)] == ["r1"] * 50 + ["Met."]


@pytest.mark.parametrize(
    ("raw_args", "cause"),
    [
        ('{"amount": 4', "not a complete JSON object"),
        ("[4]", "not a complete JSON object"),
        ('{"amount": NaN}', "not a complete JSON object"),
        ('{"amount": 1e999}', "amount: Input should be a valid number"),
        ("", "amount: Field required"),
        ('{"amount": 4, "to": "me"}', "to: no such argument (expected: amount)"),
    ],
)
async def test_bad_arguments_block_the_call_and_tell_the_model_why(raw_args, cause):
    @tool
    async def pay(amount: float):
        sys.exit("it ran")

    result = await result_of(pay, raw_args=raw_args)
    assert (result.status, result.reason) == ("blocked", "invalid_arguments")
    assert cause in result.content


async def test_a_body_that_edits_its_arguments_leaves_the_transcript_alone():
    async def body(arguments, context):
        arguments["orders"].clear()

    caller = agent("a", call("pack", {"orders": ["A1"]}), say("Done."), tools=[Tool(name="pack", body=body)])
    await AgentRunner(caller, tenant="t").run("Go")
    assert caller.model.requests[-1].messages[1].tool_calls[0].arguments == {"orders": ["A1"]}


@tool(approval="Refund {amount:.2f} for {order}? {{really}}", expires="2d")
async def refund(order: str, amount: float = 5):
    return "refunded"


@tool(asks="Which {thing}?")
async def ask(thing: str):
    raise AssertionError("an answer replaces the body")


async def test_an_approval_shows_the_arguments_that_the_body_would_get(harness):
    turns = call("refund", {"order": "{amount}"}), say("Done.")
    thread = await harness.thread(agent("a", *turns, tools=[refund]))
    await thread.send("Go")
    assert thread.call("refund").wait.prompt == "Refund 5.00 for {amount}? {really}"
    thread.expect(calls={"refund": "waiting"}, executions={"refund": 0})
    await thread.approve("refund")
    thread.expect(results={"refund": "refunded"}, runs=["completed"])


async def test_a_wait_ends_at_its_expiry_and_a_question_without_one_goes_on_waiting(harness):
    calls = [call("refund", {"order": "A1"}), call("ask", {"thing": "size"})]
    thread = await harness.thread(agent("a", calls, say("Done."), tools=[refund, ask]))
    await thread.send("Go")
    await harness.wait("47h")
    thread.expect(calls=["waiting", "waiting"])
    await harness.wait("2h")
    thread.expect(calls=["expired", "waiting"])
    assert await thread.approve("refund") == "conflict"
    await thread.answer("ask", {"size": 42})
    thread.expect(results={"ask": '{"size": 42}'}, executions={"refund": 0, "ask": 0}, runs=["completed"])


async def test_an_async_body_past_its_timeout_is_interrupted_and_its_outcome_is_unknown():
    interrupted = asyncio.Event()

    @tool(timeout="10ms")
    async def slow():
        try:
            await asyncio.Event().wait()
        finally:
            interrupted.set()

    result = await result_of(slow)
    assert (result.status, result.reason) == ("failed", "outcome_unknown")
    assert "timed out after 0.01s" in result.content
    assert interrupted.is_set()


async def test_the_late_result_of_a_timed_out_body_is_kept_beside_the_call(harness):
    slow = tool(lambda: "sent", name="slow", timeout="1m")
    thread = await harness.thread(agent("a", call("slow"), say("Unsure."), tools=[slow]))
    harness.hold("slow")
    await thread.send("Go")
    await harness.wait("2m")
    await thread.release("slow")
    thread.expect(calls=["outcome_unknown"], runs=["completed"])
    assert thread.call("slow").late_results == (ToolResult("sent"),)


async def test_each_call_has_one_idempotency_key_of_its_own(harness):
    keys = []

    @tool(idempotent=True)
    async def pay(ctx: ToolContext):
        keys.append(ctx.idempotency_key)

    thread = await harness.thread(agent("a", call("pay"), call("pay"), say("Done."), tools=[pay]))
    harness.crash("execute_tool", at="effect")
    await thread.send("Go")
    first, again, second = keys
    assert first == again != second
