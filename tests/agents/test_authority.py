"""Admission policies, and the authority that a run acts with."""

import dataclasses
import threading

import pytest

from actant import AgentRunner, Allow, Deny, Hooks, RequireApproval, TaskTool, ToolContext, tool
from actant.errors import MissingTenantContextError
from actant_testing import call, say
from tests.agents.support import agent, result_of, task

SENDER = {"user": "u1", "scopes": ["read", "pay"], "grant_id": "g1", "trace_id": "trace-1"}
WAIVE = Allow(waive_approval=True)


def pay(amount: int = 5):
    return "paid"


async def test_a_policy_sees_the_validated_call_and_who_it_is_for():
    seen = []
    await result_of(tool(pay), admission=lambda request: seen.append(request) or Allow(), sender=SENDER)

    [request] = seen
    context = request.context
    assert (request.tool, request.arguments) == ("pay", {"amount": 5})
    assert (context.tenant, context.user, context.scopes) == ("acme", "u1", {"read", "pay"})
    assert (context.grant_id, context.trace_id) == ("g1", "trace-1")


@pytest.mark.parametrize(
    ("of_agent", "of_tool", "approval", "prompts", "content"),
    [
        (Allow(), Allow(), False, [], "paid"),
        (Allow(), Allow(), "Own?", ["Own?"], "paid"),
        (WAIVE, Allow(), "Own?", [], "paid"),
        (WAIVE, RequireApproval("Large?"), "Own?", ["Large?"], "paid"),
        (RequireApproval("Large?"), WAIVE, False, ["Large?"], "paid"),
        (Deny("No."), WAIVE, False, [], "No."),
        (RequireApproval("Large?"), Deny("No."), False, [], "No."),
        (Deny(PermissionError("No.")), Allow(), False, [], "No."),
    ],
)
async def test_the_stricter_of_two_policies_decides(of_agent, of_tool, approval, prompts, content):
    async def tool_policy(request):
        return of_tool

    asked = []
    result = await result_of(
        tool(pay, approval=approval, admission=tool_policy),
        admission=lambda request: of_agent,
        approve=lambda call: asked.append(call.wait.prompt) or True,
    )
    assert (asked, result.content) == (prompts, content)
    assert result.reason == (None if content == "paid" else "denied")


@pytest.mark.parametrize("policy", [lambda _: 1 / 0, lambda _: None, lambda _: True, lambda _: Allow])
async def test_a_policy_that_breaks_lets_nothing_through(policy):
    result = await result_of(tool(pay), admission=policy)
    assert result.reason == "error"
    assert "did not run" in result.content


async def test_a_policy_whose_backend_is_down_is_asked_again():
    outages = [ConnectionError()]

    async def policy(request):
        if outages:
            raise outages.pop()
        return Allow()

    assert (await result_of(tool(pay), admission=policy)).content == "paid"


async def test_a_plain_policy_that_blocks_holds_up_no_sibling():
    sibling_ran = threading.Event()
    guarded = tool(pay, admission=lambda request: Allow() if sibling_ran.wait(5) else Deny("alone"))
    tools = [guarded, tool(lambda: sibling_ran.set(), name="look")]
    runner = AgentRunner(agent("a", [call("pay"), call("look")], say("Done."), tools=tools), tenant="t")
    await runner.run("Go")
    assert (await runner.thread().messages())[2].content == "paid"


async def test_a_tool_that_edits_its_context_widens_nothing():
    seen = []

    @tool
    async def look(ctx: ToolContext):
        seen.append((ctx.tenant, ctx.scopes, ctx.grant_id))
        with pytest.raises(dataclasses.FrozenInstanceError):
            ctx.scopes |= {"admin"}
        for name, value in {"tenant": "other", "scopes": {"admin"}, "grant_id": "all"}.items():
            object.__setattr__(ctx, name, value)

    child = agent("child", call("look"), say("Seen."), tools=[look])
    parent = agent(
        "a", call("look"), call("look"), task("child"), say("Done."), tools=[look, TaskTool([child])]
    )
    await AgentRunner(parent, tenant="acme").run("Go", scopes=["read"])
    assert seen == [("acme", {"read"}, None)] * 3


async def test_an_approved_call_and_a_queued_message_each_keep_their_own_senders_authority(harness):
    @tool(approval=True)
    async def first(ctx: ToolContext):
        return [ctx.user, *ctx.scopes]

    turns = call("first"), say("One."), call("second"), say("Two.")
    thread = await harness.thread(agent("a", *turns, tools=[first, tool(first.function, name="second")]))
    await thread.send("Go", user="clerk", scopes=["read"])
    await thread.send("And this", user="owner", scopes=["admin"])
    await thread.approve("first")
    thread.expect(results={"first": '["clerk", "read"]', "second": '["owner", "admin"]'})


async def test_the_trace_id_reaches_every_step_of_a_family(harness):
    child = agent(
        "child", call("book"), call("pay"), tools=[tool(pay, name="book", undo=pay), tool(pay, asks="?")]
    )
    thread = await harness.thread(agent("a", task("child"), tools=[TaskTool([child])]))
    await thread.send("Go", trace_id="trace-1")
    await thread.cancel()
    assert "compensate_tool" in {attempt.step for attempt in harness.record.attempts}
    assert {attempt.context.trace_id for attempt in harness.record.attempts} == {"trace-1"}


@pytest.mark.parametrize("tenant", ["", " ", None])
def test_no_tenant_is_assumed(tenant):
    with pytest.raises(MissingTenantContextError):
        AgentRunner(agent(), tenant=tenant)


@pytest.mark.parametrize("answer", [True, False])
async def test_a_gate_that_answers_with_no_text_fails_the_run_and_pays_for_nothing(answer):
    caller = agent("a", say("Hello."))
    run = await AgentRunner(caller, tenant="t", hooks=Hooks(gate=lambda request: answer)).run("Go")
    assert (run.outcome, caller.model.requests) == ("failed", [])
    assert "a gate's reason must be text" in run.error


async def test_a_plain_gate_ends_the_run_before_the_model_is_paid_again():
    def budget(request):
        return f"{request.context.user} is over budget" if request.usage.output_tokens else None

    caller = agent("a", call("pay"), say("Done."), tools=[tool(pay)])
    run = await AgentRunner(caller, tenant="t", hooks=Hooks(gate=budget)).run("Go", user="u1")
    assert (run.outcome, run.error, len(caller.model.requests)) == ("exhausted", "u1 is over budget", 1)
