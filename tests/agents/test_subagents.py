"""Subagents: the stored link, what a child inherits, and how its end reaches its parent."""

import asyncio

import pytest

from actant import Agent, AgentRunner, Hooks, RequireApproval, TaskTool, ToolContext, tool
from actant.limits import MAX_SUBAGENT_DEPTH
from actant.runtime.stores.records import ParentLink
from actant_testing import Harness, ScriptedModel, call, say, scripted_tool
from tests.agents.support import agent, task


def parent_of(child, id="parent", **options):
    return agent(id, task(child.id, id=f"to_{child.id}"), say("Done."), tools=[TaskTool([child], **options)])


def waiting_child(*tools):
    calls = [call(each.name) for each in tools]
    tools = [*tools, scripted_tool("pay", approval="Pay?")]
    return agent("child", [*calls, call("pay")], say("Paid."), tools=tools)


async def test_the_link_is_stored_on_both_sides_and_the_child_sees_only_its_task(harness):
    child = agent("child", say("Found."), instructions="Search.")
    thread = await harness.thread(parent_of(child))
    await thread.send("A secret")
    await harness.finish()

    parked = thread.call("task")
    assert parked.wait.child.agent_id == "child"
    assert harness.record.threads[parked.wait.child].thread.parent == ParentLink(
        thread.key, parked.id, thread.key, 1
    )
    [request] = child.model.requests
    assert (request.instructions, [message.content for message in request.messages]) == ("Search.", ["Go"])


async def test_children_work_at_once_and_their_results_keep_the_order_of_the_calls():
    second_closed = asyncio.Event()

    async def answer(messages):
        if messages[0].content == "first":
            await second_closed.wait()
        return f"did {messages[0].content}"

    async def closed(run):
        second_closed.set()

    calls = [task("child", "first"), task("child", "second")]
    parent = agent("parent", calls, say("Done."), tools=[TaskTool([agent("child", answer)])])
    await AgentRunner(parent, tenant="t", hooks=Hooks(on_completion=[closed])).run("Go")
    assert [message.content for message in parent.model.requests[-1].messages[2:]] == [
        "did first",
        "did second",
    ]


@pytest.mark.parametrize(
    ("allowed", "inherited"), [(None, {"read", "pay"}), (["read", "admin"], {"read"}), ([], set())]
)
async def test_scopes_narrow_on_the_way_down_and_never_widen_again(allowed, inherited):
    seen = []

    @tool
    async def look(ctx: ToolContext):
        seen.append((ctx.tenant, ctx.user, ctx.scopes))

    middle = parent_of(
        agent("leaf", call("look"), say("Seen."), tools=[look]), "middle", scopes=["read", "pay", "admin"]
    )
    await AgentRunner(parent_of(middle, scopes=allowed), tenant="acme").run(
        "Go", user="u1", scopes=["read", "pay"]
    )
    assert seen == [("acme", "u1", inherited)]


async def test_an_agent_that_always_delegates_to_itself_stops_at_the_depth_limit():
    model = ScriptedModel(lambda messages: task("self") if len(messages) == 1 else messages[-1].content)
    run = await AgentRunner(Agent(id="self", model=model, tools=[TaskTool(["self"])]), tenant="t").run("Go")
    assert f"nested {MAX_SUBAGENT_DEPTH} deep" in run.reply
    assert len(model.requests) == 2 * (MAX_SUBAGENT_DEPTH + 1)


async def test_a_child_that_no_worker_knows_or_that_the_model_invents_is_an_error_result():
    parent = agent("parent", [task("gone"), task("invented")], say("Done."), tools=[TaskTool(["gone"])])
    assert (await AgentRunner(parent, tenant="t").run("Go")).outcome == "completed"
    gone, invented = parent.model.requests[-1].messages[2:]
    assert (gone.reason, invented.reason) == ("error", "invalid_arguments")
    assert "no agent 'gone'" in gone.content


async def test_a_failed_child_tells_its_parent_what_it_could_not_undo(harness):
    tools = [scripted_tool("email", irreversible=True)]
    thread = await harness.thread(
        parent_of(agent("child", call("email"), say("", unavailable=3), tools=tools))
    )
    await thread.send("Go")
    thread.expect(runs=["completed"], results={"task": "may still stand: email."})


async def test_the_root_lists_a_grandchilds_approval_and_nobody_can_answer_for_a_child(harness):
    thread = await harness.thread(parent_of(parent_of(waiting_child(), "middle")))
    await thread.send("Go")
    assert [each.name for each in await thread.client.waiting_calls()] == ["pay"]
    assert await thread.answer("to_child", "Forged.") == await thread.approve("to_middle") == "conflict"
    await thread.reject("pay")
    thread.expect(runs=["completed"], calls={"pay": "rejected"}, results={"to_child": "Paid."})


async def test_cancellation_reaches_a_grandchild(harness):
    thread = await harness.thread(parent_of(parent_of(waiting_child(), "middle")))
    await thread.send("Go")
    await thread.cancel()
    await harness.finish()
    assert [run.outcome for state in harness.record.threads.values() for run in state.runs] == [
        "cancelled"
    ] * 3


async def test_a_task_that_expires_cancels_its_child_and_the_parent_goes_on(harness):
    thread = await harness.thread(parent_of(waiting_child(), expires="1h"))
    await thread.send("Go")
    await harness.wait("2h")
    thread.expect(runs=["completed"], calls={"task": "expired", "pay": "cancelled"})


async def test_a_task_that_needs_approval_starts_no_child_before_it(harness):
    child = agent("child", say("Found."))
    tools, policy = [TaskTool([child])], lambda request: RequireApproval("Delegate?")
    thread = await harness.thread(agent("parent", task("child"), say("Done."), tools=tools, admission=policy))
    await thread.send("Go")
    assert child.model.requests == []
    await thread.approve("task")
    thread.expect(runs=["completed"], results={"task": "Found."})


@pytest.mark.parametrize("at", ["start", "end"])
@pytest.mark.parametrize("step", ["execute_tool", "start_run", "run_turn", "finalize_run", "resolve_tool"])
async def test_a_crash_starts_no_child_twice_and_loses_no_completion(step, at):
    closed = []

    async def note(run):
        closed.append((run.thread.agent_id, run.reply))

    child = agent("child", say("Found."))
    async with Harness("sim") as harness:
        thread = await harness.thread(parent_of(child), hooks=Hooks(on_completion=[note]))
        harness.crash(step, at=at, **{} if step.endswith("tool") else {"agent": "child"})
        await thread.send("Go")
        thread.expect(runs=["completed"], results={"task": "Found."})
    assert (len(harness.record.threads), len(child.model.requests)) == (2, 1)
    assert set(closed) == {("child", "Found."), ("parent", "Done.")}


async def test_a_handler_that_never_returns_or_always_raises_is_given_up_on_and_the_others_are_called(
    caplog, monkeypatch
):
    monkeypatch.setattr("actant.runtime.activities.runs._HANDLER_SECONDS", 0.05)
    tries, heard = [], []

    async def raises(run):
        tries.append(run.run_id)
        raise SystemExit

    async def hangs(run):
        await asyncio.Event().wait()

    async def works(run):
        heard.append(run.reply)

    runner = AgentRunner(
        agent("a", say("One.")), tenant="t", hooks=Hooks(on_completion=[raises, hangs, works])
    )
    assert (await runner.run("Go")).outcome == "completed"
    assert (len(tries), heard, caplog.text.count("was given up on")) == (3, ["One."], 2)


async def test_a_plain_handler_is_called_once():
    heard = []
    await AgentRunner(agent("a", say("One.")), tenant="t", hooks=Hooks(on_completion=[heard.append])).run(
        "Go"
    )
    assert [run.reply for run in heard] == ["One."]
