"""A test that is itself wrong fails by name, and never passes or hangs."""

import asyncio

import pytest

from actant import Agent, tool
from actant.errors import DefinitionError
from actant.providers import ModelRequest, ModelResponse, OpenAIChat
from actant_testing import (
    Harness,
    HarnessFailure,
    ProviderServer,
    ScriptedModel,
    SetupError,
    call,
    scripted_tool,
)
from tests.harness.support import names, open_with


async def test_a_tool_that_never_returns_is_a_named_failure_not_a_hang():
    @tool
    async def stuck() -> None:
        await asyncio.Event().wait()

    with pytest.raises(HarnessFailure, match="the tool stuck was still running"):
        async with Harness("sim", patience=0.01) as harness:
            await (await open_with(harness, stuck)).send("Go")


async def test_an_exhausted_script_is_a_named_failure(bare):
    thread = await bare.thread(Agent(id="a"), model=ScriptedModel(call("missing")))
    with pytest.raises(
        HarnessFailure, match="script-exhausted: the model was asked for turn 2, but its script has 1"
    ):
        await thread.send("Go")


async def test_a_bug_in_a_model_function_does_not_pass_as_a_failed_run(bare):
    thread = await bare.thread(Agent(id="a"), model=ScriptedModel(lambda messages: messages[5]))
    await thread.send("Go")
    assert "IndexError" in (await bare.finish())[0].message


async def test_a_fault_that_never_fires_is_a_named_failure(bare):
    thread = await open_with(bare, scripted_tool("pay"))
    bare.crash("resolve_tool")
    bare.store_error("start_run", times=2)
    bare.crash("run_turn", at="end", turn=2, times=2)
    await thread.send("Go")
    assert [each.message for each in await bare.finish()] == ["the crash at resolve_tool never fired"]


@pytest.mark.parametrize(
    "forget",
    [
        lambda harness, thread: harness.wait("3d"),
        lambda harness, thread: harness.settle(),
        lambda harness, thread: thread.send("Again"),
        lambda harness, thread: thread.approve("pay"),
        lambda harness, thread: thread.reject("pay"),
        lambda harness, thread: thread.answer("pay", 1),
        lambda harness, thread: thread.cancel(),
        lambda harness, thread: thread.release("pay"),
        lambda harness, thread: thread.client.send("Again"),
        lambda harness, thread: thread.client.approve("pay"),
        lambda harness, thread: thread.client.reject("pay"),
        lambda harness, thread: thread.client.answer("pay", 1),
        lambda harness, thread: thread.client.cancel(),
    ],
)
async def test_a_forgotten_await_is_a_named_failure(forget):
    line = forget.__code__.co_firstlineno
    with pytest.raises(HarnessFailure, match=rf"never-awaited: \w+\(\) at test_mistakes.py:{line} "):
        async with Harness("sim") as harness:
            thread = await open_with(harness, scripted_tool("pay", approval="Pay?"))
            await thread.send("Go")
            forget(harness, thread)


async def test_an_action_may_run_as_a_task(bare):
    thread = await open_with(bare, scripted_tool("pay"))
    await asyncio.create_task(thread.send("Go"))
    assert (thread.runs, await names(bare)) == (["completed"], [])


@pytest.mark.parametrize("setting", [{"engine": "server"}, {"seed": 7}, {"rotate_after": 1}, {"patience": 1}])
async def test_a_setting_that_comes_too_late_to_count_is_refused(setting):
    async with Harness("sim") as harness:
        thread = await open_with(harness, scripted_tool("pay"))
        vars(harness).update(setting)
        with pytest.raises(SetupError, match=f"set harness.{next(iter(setting))} before the first thread"):
            await thread.send("Go")


async def test_a_blank_idempotency_key_is_refused_rather_than_shared_by_all_messages(bare):
    thread = await open_with(bare, scripted_tool("pay"))
    for key in ("", " "):
        with pytest.raises(DefinitionError, match="idempotency key is blank"):
            await thread.send("Yes", id=key)
    assert thread.messages == []


async def test_a_name_that_fits_no_call_is_a_named_failure(bare):
    thread = await open_with(bare, scripted_tool("refund", approval="?"))
    await thread.send("Go")
    with pytest.raises(HarnessFailure, match="no call named 'refnud' has been made; did you mean 'refund'"):
        await thread.approve("refnud")
    with pytest.raises(HarnessFailure, match="the agent has no tool 'refnud'"):
        thread.expect(executions={"refnud": 0})
    with pytest.raises(HarnessFailure, match="never held"):
        await thread.release("model")
    with pytest.raises(SetupError, match="did you mean 'execute_tool'"):
        bare.crash("execute")


@pytest.mark.parametrize(
    "wrong",
    [
        {"runs": []},
        {"calls": ["failed"]},
        {"calls": []},
        {"calls": {"pay": "waiting"}},
        {"executions": {"pay": 0}},
        {"model_calls": 1},
        {"reply": "Other"},
        {"user_messages": ["Stop"]},
        {"results": {"pay": "unpaid"}},
        {"undos": ["pay"]},
        {"reversals": {"pay": "undone"}},
        {"events": {"run_finished": 2}},
        {"media": ["x"]},
    ],
    ids=str,
)
async def test_every_expectation_can_fail(wrong):
    async with Harness("sim") as harness:
        thread = await open_with(harness, scripted_tool("pay", returns="paid"))
        await thread.send("Go")
        with pytest.raises(HarnessFailure, match=r"^expect: "):
            thread.expect(**wrong)


class Live:
    async def complete(self, request, listener=None):
        return ModelResponse("From a real model.")


async def test_a_real_model_is_an_error_unless_the_test_opts_in():
    with pytest.raises(HarnessFailure, match="real-model"):
        async with Harness("sim") as harness:
            await (await harness.thread(Agent(id="a", model=Live()))).send("Hi")
    async with Harness("sim") as harness:
        thread = await harness.thread(Agent(id="a", model=Live()), allow_real_model=True)
        await thread.send("Hi")
        assert thread.reply == "From a real model."


async def test_a_tool_that_calls_a_real_provider_is_an_error_too():
    async with ProviderServer(ScriptedModel("Hi")) as server:

        @tool
        async def summarize() -> str:
            return (await OpenAIChat("m", base_url=server.url).complete(ModelRequest(()))).content

        with pytest.raises(HarnessFailure, match="real-model"):
            async with Harness("sim") as harness:
                await (await open_with(harness, summarize)).send("Go")
        assert not server.requests
