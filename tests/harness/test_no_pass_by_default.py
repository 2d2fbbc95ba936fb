"""What the runtime would absorb, and what a test never used, still reaches the verdict."""

import asyncio
import os
import time
from unittest.mock import Mock

import pytest

from actant import Agent, Allow, tool
from actant.runtime.hooks import Hooks
from actant_testing import Harness, ScriptedModel, call, play
from tests.harness.support import names, open_with
from tests.support.scenarios import broken, scenario, write


@pytest.fixture
async def sim():
    harness = Harness("sim", strict=False)
    yield harness
    await harness.close()


def asserts(*_):
    assert 5 == 500, "the wrong amount"


async def asserts_in_a_group(*_):
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.to_thread(asserts))


def as_tool(body):
    if asyncio.iscoroutinefunction(body):

        async def pay():
            await body()
    else:

        def pay():
            body()

    return tool(pay)


def warned(record):
    return {each.invariant: each for each in record.warnings}


@pytest.mark.parametrize(
    "body", [asserts, asserts_in_a_group, lambda: Mock().assert_called_once(), lambda: pytest.fail("never")]
)
async def test_an_assertion_in_a_tool_fails_the_test(sim, body):
    await (await open_with(sim, as_tool(body))).send("Go")
    (violation,) = await sim.finish()
    assert violation.invariant == "assertion-failed" and os.path.basename(__file__) in violation.detail


@pytest.mark.parametrize(
    "hooks",
    [Hooks(gate=asserts), Hooks(on_completion=[asserts]), Hooks(sink=Mock(publish=asserts_in_a_group))],
)
async def test_an_assertion_in_a_hook_fails_the_test(sim, hooks):
    await (await open_with(sim, as_tool(lambda: None), hooks=hooks)).send("Go")
    assert "assertion-failed" in await names(sim)


async def test_an_assertion_in_a_models_function_fails_the_test(sim):
    await (await sim.thread(Agent(id="a"), model=ScriptedModel(asserts))).send("Go")
    assert "assertion-failed" in await names(sim)


@pytest.mark.parametrize(
    ("expected", "left"),
    [
        ({"errors": ["wrong amount"]}, []),
        ({"results": {"pay": "wrong amount"}}, []),
        ({"calls": {"pay": "error"}}, []),
        ({"calls": ["failed"]}, []),
        ({"runs": ["completed"], "executions": {"pay": 1}}, ["assertion-failed"]),
    ],
)
async def test_only_an_expectation_that_names_the_error_excuses_it(sim, expected, left):
    thread = await open_with(sim, as_tool(asserts))
    await thread.send("Go")
    thread.expect(**expected)
    assert await names(sim) == left


async def test_an_expected_error_must_be_raised(sim):
    thread = await open_with(sim, as_tool(lambda: None))
    await thread.send("Go")
    with pytest.raises(AssertionError, match="errors should be one with 'declined'"):
        thread.expect(errors=["declined"])


async def test_any_other_error_is_a_warning_with_its_traceback(sim):
    await (await open_with(sim, as_tool(lambda: {}["amount"]))).send("Go")
    assert await names(sim) == []
    warning = warned(sim.record)["unexpected-error"]
    assert "KeyError" in warning.message and '{}["amount"]' in warning.detail


@pytest.mark.parametrize(("verdict", "fails"), [(0, True), (False, True), (None, False), (["late"], False)])
async def test_what_an_invariant_returns_counts(sim, verdict, fails):
    sim.invariants.append(lambda record: verdict)
    await open_with(sim)
    assert bool(await names(sim)) == fails
    assert ("unclear-verdict" in warned(sim.record)) == isinstance(verdict, list)


@pytest.mark.parametrize("in_a_thread", [False, True])
async def test_a_tool_that_exits_is_a_named_failure(sim, in_a_thread):
    def exits():
        os._exit(3)

    async def exits_on_the_loop():
        exits()

    real = os._exit
    thread = await open_with(sim, as_tool(exits if in_a_thread else exits_on_the_loop))
    with pytest.raises(AssertionError, match=r"process-exited: the tool pay called os._exit\(3\)"):
        await thread.send("Go")
    await sim.close()
    assert os._exit is real


async def test_a_tool_that_blocks_the_loop_is_interrupted_when_patience_ends(sim):
    async def blocks():
        while True:
            time.sleep(60)

    sim.patience = 0.5
    thread = await open_with(sim, as_tool(blocks))
    with pytest.raises(AssertionError, match=r"(?s)loop-blocked: the tool pay blocked .*time.sleep\(60\)"):
        await thread.send("Go")


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("agent: slips:agent\ntools: {refnd: {}}\nmodel: [Hi]", "unused-override", "did you mean 'refund'"),
        ("model: [Hi, More, And more]", "unused-turns", "turns 2 to 3"),
        ("model: [Hi]\nmodel_timeout: 1s\nunharnessed: true", "skipped", "under 30 s"),
        ("model: no_such_module:reacts", "model-is-text", "no_such_module:reacts"),
    ],
)
async def test_a_likely_slip_is_a_warning(tmp_path, text, name, words):
    source = "from actant import Agent, tool\n@tool\ndef refund(): ...\nagent = Agent(id='a', tools=[refund])"
    write(tmp_path, source, "slips.py")
    slipped = scenario(tmp_path, f"{text}\nsteps: [send: Go]")
    played = await play(slipped, "sim", strict=False)
    assert played.ok and list(warned(played.record)) == [name]
    assert words.lower() in played.warnings[0].message.lower()
    assert broken(await play(slipped, "sim", strict=True)) == [name]


@pytest.mark.parametrize(("awaited", "due"), [(False, ["assertion-failed"]), (True, [])])
async def test_an_assertion_in_a_tools_task_counts_unless_the_tool_has_heard_of_it(sim, awaited, due):
    async def audit():
        asserts()

    async def pay():
        task = asyncio.create_task(audit())
        await (asyncio.gather(task, return_exceptions=True) if awaited else asyncio.wait([task]))

    await paid_with(sim, tool(pay))
    assert [each.invariant for each in await sim.finish()] == due


@pytest.mark.parametrize("made", ["pya", "{tool: pay, args: {amount: '5'}}"])
@pytest.mark.parametrize(("expect", "due"), [("runs: completed", ["blocked-call"]), ("calls: [blocked]", [])])
async def test_a_scripted_call_that_misses_its_tool_is_a_slip_unless_it_is_expected(
    tmp_path, made, expect, due
):
    text = f"tools: {{pay: {{params: {{amount: int}}}}}}\nmodel: [calls: [{made}], Done]\nsteps: [send: Go]"
    played = await play(scenario(tmp_path, f"{text}\nexpect: {{{expect}}}"), "sim", strict=False)
    assert played.ok and list(warned(played.record)) == due


async def save():
    pass


async def forgets_to_await():
    save()


async def returns_its_coroutine():
    return save()


async def returns_its_error():
    return KeyError("A1")


async def leaves_a_task_to_fail():
    async def audit():
        raise KeyError("A1")

    await asyncio.wait([asyncio.create_task(audit())])


async def paid_with(harness, pay):
    thread = await harness.thread(Agent(id="a", tools=[pay]), model=ScriptedModel(call("pay"), "Done."))
    await thread.send("Pay")
    return thread


@pytest.mark.filterwarnings("ignore:coroutine 'save' was never awaited")
@pytest.mark.parametrize(
    ("body", "name", "words"),
    [
        (forgets_to_await, "missing-await", "called save and did not await it"),
        (returns_its_coroutine, "missing-await", "called save and did not await it"),
        (leaves_a_task_to_fail, "unexpected-error", "a task that the tool pay started raised KeyError"),
        (returns_its_error, "unexpected-error", "returned KeyError: 'A1'"),
    ],
)
async def test_a_tool_that_breaks_without_raising_is_a_warning(sim, body, name, words):
    await paid_with(sim, tool(body, name="pay"))
    assert await sim.finish() == []
    (warning,) = sim.record.warnings
    assert warning.invariant == name and words in warning.message


@pytest.mark.parametrize("runs", [None, ["failed"]])
async def test_a_gate_that_answers_with_a_bool_is_a_warning_unless_the_failure_is_expected(sim, runs):
    thread = await sim.thread(Agent(id="a"), model=ScriptedModel("Hi"), hooks=Hooks(gate=lambda _: False))
    await thread.send("Go")
    thread.expect(**{"runs": runs} if runs else {})
    assert await sim.finish() == []
    due = [] if runs else ["the gate returned False, not a reason or None"]
    assert [each.message for each in sim.record.warnings] == due


@pytest.mark.filterwarnings("ignore:coroutine 'save' was never awaited")
async def test_a_coroutine_that_a_timeout_kept_from_its_turn_is_no_warning():
    async def pay():
        for each in [asyncio.sleep(60), save()]:
            await each

    async with Harness("sim", virtual_time=True, strict=True) as harness:
        thread = await paid_with(harness, tool(pay, timeout="1s"))
        thread.expect(calls=["outcome_unknown"])


async def test_a_policys_outage_that_passes_is_no_warning(sim):
    policy = Mock(side_effect=[ConnectionError("restarting"), Allow()])
    await paid_with(sim, tool(save, name="pay", admission=lambda asked: policy(asked)))
    assert (await sim.finish(), sim.record.warnings, policy.call_count) == ([], [], 2)


@pytest.mark.parametrize(
    "text",
    [
        "tools: {pay: {approval: Sure?}}\nmodel: [calls: [pay], Paid.]\nexpect: {calls: [waiting]}",
        "tools: {pay: {}}\ngate: {refuse_turn: 2}\nmodel: [calls: [pay], Paid.]\nexpect: {runs: [exhausted]}",
        "tools: {pay: {params: {n: int}}}\nmodel: [calls: [pay], calls: [{tool: pay, args: {n: 1}}], Paid.]",
    ],
)
async def test_a_script_that_is_meant_to_stop_early_or_to_correct_itself_is_no_slip(tmp_path, text):
    played = await play(scenario(tmp_path, f"{text}\nsteps: [send: Go]"), "sim", strict=True)
    assert played.ok, played.report()


async def test_an_expectation_of_a_wait_that_has_since_ended_excuses_no_turn(tmp_path):
    text = "tools: {pay: {approval: Sure?}}\nmodel: [calls: [pay], Paid., More.]"
    steps = "steps: [send: Go, expect: {calls: [waiting]}, approve: pay]"
    assert broken(await play(scenario(tmp_path, f"{text}\n{steps}"), "sim", strict=True)) == ["unused-turns"]


async def test_an_expectation_of_a_parents_calls_does_not_excuse_a_subagents_slip(tmp_path):
    text = """
    subagents: {helper: {tools: {book: {}}, model: [calls: [book_room], Booked.]}}
    model: [calls: [{tool: task, args: {agent: helper, message: Book}}], Done.]
    steps: [send: Go]
    expect: {calls: {task: completed}}
    """
    assert broken(await play(scenario(tmp_path, text), "sim", strict=True)) == ["blocked-call"]
