"""The harness's own promises, on both lock-step engines."""

import asyncio
import socket
import threading

import pytest

from actant import Agent, Hooks, Media, ToolContext, fault_point, tool
from actant.errors import DefinitionError, LimitExceededError
from actant.limits import MAX_MESSAGE_BYTES
from actant.providers import ModelRequest, ModelResponse, OpenAIChat
from actant.workflows.steps import STEPS
from actant_testing import (
    Harness,
    HarnessFailure,
    Outcome,
    ProviderServer,
    ScriptedModel,
    SetupError,
    Turn,
    call,
    fake,
    say,
    scripted_tool,
)
from actant_testing.plugin import shared_engines
from actant_testing.world import outside


@pytest.fixture(params=["sim", "time-skipping"])
async def bare(request):
    """A harness whose failures the test itself looks at."""
    engines = shared_engines(request.config)
    harness = Harness(request.param, engines=engines)
    yield harness
    await harness.close()
    await engines.leave_loop()


async def open_with(harness, *tools, **options):
    model = ScriptedModel([call(each.name, id=each.name) for each in tools], say("Done."), say("Again."))
    return await harness.thread(Agent(id="a", tools=tools), model=model, **options)


async def names(harness):
    return [violation.invariant for violation in await harness.finish()]


@pytest.mark.parametrize("step", STEPS)
async def test_a_crash_can_strike_every_moment_of_every_step(bare, step):
    thread = await bare.thread(
        Agent(
            id="a",
            tools=[
                scripted_tool("pay", approval="Pay?", idempotent=True, undo=Outcome(), undo_idempotent=True)
            ],
        ),
        model=ScriptedModel(call("pay"), call("pay", id="second")),
    )
    for at in ("start", "effect", "end"):
        bare.crash(step, at=at)
    await thread.send("Go")
    await bare.wait("3d")
    await thread.approve("pay")
    await thread.cancel()

    thread.expect(runs=["cancelled"], calls=["completed", "cancelled"])
    assert await names(bare) == []
    assert sum(incident.kind == "crash" for incident in bare.record.incidents) == 3


async def test_a_crash_loses_every_attempt_in_flight(bare):
    thread = await open_with(bare, scripted_tool("slow", hold=True), scripted_tool("quick"))
    bare.crash("execute_tool", call="quick", at="end")
    await thread.send("Go")
    thread.expect(calls={"slow": "outcome_unknown", "quick": "completed"}, executions={"slow": 1, "quick": 1})


@pytest.mark.parametrize("plain", [False, True], ids=["async", "thread"])
async def test_a_dead_workers_finally_block_does_not_run(bare, plain):
    log = []

    def work() -> str:
        try:
            log.append("charged")
            fault_point("charged")
            return "ok"
        finally:
            log.append("finally")

    async def work_async() -> str:
        return work()

    thread = await open_with(bare, tool(work if plain else work_async, name="charge"))
    bare.crash(point="execute_tool:1.1/mark:charged")
    await thread.send("Go")

    assert await names(bare) == []
    assert (log, thread.status("charge")) == (["charged"], "outcome_unknown")


@pytest.mark.parametrize("plain", [False, True], ids=["async", "thread"])
async def test_a_body_paused_at_a_mark_finishes_as_a_zombie(bare, plain):
    def work() -> str:
        fault_point("half")
        return "late"

    async def work_async() -> str:
        return work()

    thread = await open_with(bare, tool(work if plain else work_async, name="charge"))
    bare.pause(point="execute_tool:1.1/mark:half")
    await thread.send("Go")

    assert thread.status("charge") == "outcome_unknown"
    assert [result.content for result in thread.call("charge").late_results] == ["late"]


@pytest.mark.parametrize("spot", ["mark:begun", "body/before"])
async def test_a_cancellation_reaches_a_long_body(bare, spot, monkeypatch):
    monkeypatch.setattr(outside, "GRACE_SECONDS", 0.01)
    log = []

    @tool
    async def export() -> None:
        fault_point("begun")
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            log.append("cancelled")
            raise

    thread = await open_with(bare, export)
    bare.cancel(point=f"execute_tool:1.1/{spot}")
    await thread.send("Go")
    assert (log, thread.runs) == (["cancelled"], ["cancelled"])


async def test_a_cancellation_at_a_mark_lands_at_the_bodys_next_await(bare):
    log = []

    @tool
    async def move() -> None:
        fault_point("debited")
        log.append("debited")
        await asyncio.sleep(0)
        log.append("credited")

    thread = await open_with(bare, move)
    bare.cancel(point="execute_tool:1.1/mark:debited")
    await thread.send("Go")
    assert (log, thread.status("move")) == (["debited"], "outcome_unknown")


async def test_real_tools_use_threads_and_sockets_while_the_clock_stands_still(bare):
    async def greet(reader, writer):
        writer.write(b"hello")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        address = server.sockets[0].getsockname()

        @tool
        async def over_asyncio() -> str:
            _, writer = await asyncio.wait_for(asyncio.open_connection(*address), 20)
            writer.close()
            return await asyncio.to_thread(lambda: threading.current_thread().name and "threaded")

        @tool
        def blocking() -> str:
            with socket.create_connection(address) as connection:
                return connection.recv(5).decode()

        thread = await open_with(
            bare, over_asyncio, blocking, scripted_tool("ask", approval="?", expires="1h")
        )
        await thread.send("Go")
    thread.expect(results={"over_asyncio": "threaded", "blocking": "hello"}, calls={"ask": "waiting"})
    assert bare.world.engine.now == 0


async def test_siblings_may_wait_for_each_other(bare, monkeypatch):
    monkeypatch.setattr(outside, "GRACE_SECONDS", 0.01)
    ready = asyncio.Event()

    @tool
    async def first() -> None:
        await ready.wait()

    @tool
    async def second() -> None:
        ready.set()

    thread = await open_with(bare, first, second)
    await thread.send("Go")
    thread.expect(calls=["completed", "completed"])


async def test_a_real_tool_that_outlives_its_timeout_ends_unknown(bare):
    @tool(timeout="10ms")
    async def stuck() -> None:
        await asyncio.Event().wait()

    thread = await open_with(bare, stuck)
    await thread.send("Go")
    assert thread.status("stuck") == "outcome_unknown"
    assert await names(bare) == []


async def test_a_tool_that_never_returns_is_a_named_failure_not_a_hang():
    @tool
    async def stuck() -> None:
        await asyncio.Event().wait()

    with pytest.raises(HarnessFailure, match="the tool stuck was still running"):
        async with Harness("sim", patience=0.01) as harness:
            await (await open_with(harness, stuck)).send("Go")


async def test_time_passes_around_a_held_body(bare):
    thread = await open_with(
        bare,
        scripted_tool("build", hold=True, timeout="2h"),
        scripted_tool("ship", approval="?", expires="1h"),
    )
    await thread.send("Go")
    await bare.wait("59m")
    thread.expect(calls=["running", "waiting"])
    await bare.wait("1m")
    thread.expect(calls=["running", "expired"])
    await thread.release("build")
    thread.expect(calls=["completed", "expired"], executions={"build": 1})


async def test_a_real_tool_can_be_held(bare):
    @tool
    def export(ctx: ToolContext) -> str:
        return ctx.tenant

    thread = await open_with(bare, export, tenant="acme")
    bare.hold("export")
    await thread.send("Go")
    assert thread.status("export") == "running"
    await thread.release("export")
    thread.expect(results={"export": "acme"})


async def test_a_forgotten_approval_shows_as_waiting(bare):
    thread = await open_with(bare, scripted_tool("pay", approval="?", expires="1h"))
    await thread.send("Go")
    assert await names(bare) == []
    assert thread.status("pay") == "waiting"


async def test_two_tenants_with_one_thread_id_stay_apart(bare):
    threads = [
        await open_with(bare, scripted_tool("pay", approval="?"), tenant=each, thread_id="t") for each in "ab"
    ]
    for thread in threads:
        await thread.send("Go")
    await threads[0].approve("pay")
    await bare.crash()
    assert [thread.status("pay") for thread in threads] == ["completed", "waiting"]
    assert await names(bare) == []


async def test_messages_of_ten_megabytes_work_and_larger_than_the_limit_are_refused(bare):
    thread = await bare.thread(
        Agent(id="a"), model=ScriptedModel(lambda messages: str(len(messages[0].content)))
    )
    with pytest.raises(LimitExceededError):
        await thread.send("é" * (MAX_MESSAGE_BYTES // 2 + 1))
    await thread.send("x" * 10_000_000)
    assert thread.reply == "10000000"
    assert await names(bare) == []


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
    with pytest.raises(HarnessFailure, match=rf"never-awaited: \w+\(\) at test_harness.py:{line} "):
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


@pytest.mark.parametrize(("approval", "status"), [(True, "waiting"), (False, "completed")])
async def test_a_scripted_tool_takes_approval_as_a_flag_too(bare, approval, status):
    thread = await open_with(bare, scripted_tool("pay", approval=approval))
    await thread.send("Go")
    assert thread.status("pay") == status


def test_a_scripted_tool_ignores_none_of_its_options():
    with pytest.raises(SetupError, match="hold belongs inside an Outcome"):
        scripted_tool("pay", Outcome(returns="paid"), hold=True)
    with pytest.raises(SetupError, match="no option 'aproval'; did you mean 'approval'"):
        scripted_tool("pay", aproval="Pay?")


async def test_a_scripted_value_is_json_beside_media_too(bare):
    scan = scripted_tool("scan", returns={"ok": True}, media=[Media("store://a.png", "image/png")])
    thread = await open_with(bare, scan, hooks=Hooks(media=lambda media, context: b"png"))
    await thread.send("Go")
    assert thread.call("scan").result.content == '{"ok": true}'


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


async def test_a_scripted_model_records_requests_and_streams(bare):
    heard = []

    class Sink:
        async def publish(self, event):
            heard.append(event)

    model = ScriptedModel(Turn("One two three.", unavailable=1))
    thread = await bare.thread(Agent(id="a", instructions="Count."), model=model, hooks=Hooks(sink=Sink()))
    await thread.send("Go")
    await bare.close()
    assert [request.instructions for request in model.requests] == ["Count.", "Count."]
    assert [event.text for event in heard if event.type == "text_delta"] == ["One ", "two ", "three."]


@pytest.mark.parametrize("provider", ["name", "date_time", "date_of_birth", "iso8601", "date_time_this_year"])
def test_faker_values_depend_on_the_seed_alone(provider):
    assert fake(provider, 1) == fake(provider, 1) != fake(provider, 2)
