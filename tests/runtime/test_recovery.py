"""Work that the stores hold and no workflow is doing, on a real server."""

import asyncio
import copy
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.client import WorkflowFailureError

from actant import Agent, AgentRuntime, Hooks, MemoryStores, TaskTool, ToolContext, tool
from actant.errors import (
    InfrastructureError,
    LimitExceededError,
    StepFailedError,
    StoreUnavailableError,
    WrongDatabaseError,
)
from actant.identity import Sender, ThreadKey
from actant.messages import Message, Role
from actant.runtime.stores.records import Attempt
from actant.runtime.stores.rules import inbox, runs
from actant.runtime.temporal import TemporalCourier, worker
from actant.runtime.temporal.dev_server import on_free_port
from actant.runtime.temporal.supervising import Supervisor
from actant.runtime.threads import Receipt, Thread
from actant.workflows.payloads import ActivityContext
from actant.workflows.steps import RUN_TURN, Scope, TurnInput
from actant_testing import ScriptedModel, call, say
from tests.runtime.support import (
    Gate,
    agent_calling,
    ask,
    handle_of,
    happened,
    refund_tool,
    result_of,
    waiting_call,
)
from tests.support.temporal import DEADLINE, connect, until

SOON = timedelta(milliseconds=50)
TERMINATED = ("failed", "the workflow that ran it was terminated")


class DyingCourier(TemporalCourier):
    async def signal(self, thread, signal):
        raise InfrastructureError("the client died before it signalled")


class ReleasedStores:
    """Has the first release's four methods, and no other."""

    def __init__(self):
        inner = MemoryStores()
        self.write, self.read = inner.write, inner.read
        self.threads, self.waiting_calls = inner.threads, inner.waiting_calls


def dying(runtime, thread):
    return Thread(thread.key, runtime.stores, DyingCourier(runtime.client, runtime.settings), runtime.events)


async def strand(runtime, thread, text, **options):
    with pytest.raises(InfrastructureError):
        await dying(runtime, thread).send(text, **options)
    return Receipt((await thread.state()).thread.queued[-1])


async def end_workflow(runtime, thread, ending="terminate"):
    latest = await handle_of(runtime, thread).describe()
    handle = runtime.client.get_workflow_handle(latest.id, run_id=latest.run_id)  # recovery may start another
    await getattr(handle, ending)()
    with pytest.raises(WorkflowFailureError):
        await asyncio.wait_for(handle.result(), DEADLINE)


def refunding(refunds, id="support"):
    def script(messages):
        last = messages[-1]
        return call("refund", {"amount": 1}) if last.content == "Refund" else say(f"re: {last.content}")

    return Agent(id=id, tools=[refund_tool(refunds)], model=ScriptedModel(script))


async def test_workers_answer_the_messages_of_a_client_that_died_before_signalling(serve):
    runtime = await serve([agent_calling()], recover_every=SOON)
    thread = runtime.thread("support", "t", tenant="acme")
    receipts = [await strand(runtime, thread, text) for text in "abc"]
    assert [(await result_of(thread, receipt)).reply for receipt in receipts] == ["re: a", "re: b", "re: c"]


async def test_workers_apply_the_approval_of_a_client_that_died_before_signalling(serve):
    runtime = await serve([refunding(refunds := [])], recover_every=SOON)
    thread = runtime.thread("support", "t", tenant="acme")
    receipt = await thread.send("Refund")
    with pytest.raises(InfrastructureError):
        await dying(runtime, thread).approve((await waiting_call(thread)).id)
    assert ((await result_of(thread, receipt)).reply, refunds) == ("re: refunded", [1])


@pytest.mark.parametrize("ending", ["terminate", "cancel"])
async def test_workers_close_the_run_of_an_ended_workflow_and_answer_its_queue(serve, ending):
    runtime = await serve([refunding(refunds := [])], recover_every=SOON)
    thread = runtime.thread("support", "t", tenant="acme")
    first = await thread.send("Refund")
    await waiting_call(thread)
    queued = await thread.send("Well?")
    await end_workflow(runtime, thread, ending)
    lost = await result_of(thread, first)
    assert ((lost.outcome, lost.error), refunds) == (TERMINATED, [])
    assert (await result_of(thread, queued)).reply == "re: Well?"


async def test_the_next_message_takes_the_lost_queue_first_and_each_keeps_its_sender(serve):
    acted = []

    def unbook(ctx: ToolContext):
        acted.append(("undo", ctx.user))

    @tool(undo=unbook)
    def book(ctx: ToolContext):
        acted.append(("book", ctx.user))

    model = ScriptedModel(call("book"), call("refund", {"amount": 1}), call("book"), say("B"), say("C"))
    agent = Agent(id="support", tools=[book, refund_tool(refunds := [])], model=model)
    runtime = await serve([agent], stores=ReleasedStores())
    thread = runtime.thread("support", "t", tenant="acme")
    await thread.send("a", user="ann")
    waiting = await waiting_call(thread)
    queued = await thread.send("b", user="bob")
    await end_workflow(runtime, thread)

    assert (await thread.approve(waiting.id), refunds) == ("conflict", [])
    assert (await ask(thread, "c", user="cy")).reply == "C"
    assert (await result_of(thread, queued)).reply == "B"
    assert acted == [("book", "ann"), ("undo", "ann"), ("book", "bob")]


async def test_an_approval_is_refused_while_the_next_messages_workflow_has_yet_to_close_the_run(
    serve, monkeypatch
):
    monkeypatch.setattr(worker, "_LOCAL_ATTEMPTS", 1)

    class Unwilling(MemoryStores):
        async def write(self, key, rule, /, *args, **kwargs):
            if rule.__name__ == "stop_run":
                raise StoreUnavailableError("not yet")
            return await super().write(key, rule, *args, **kwargs)

    runtime = await serve([refunding([])], stores=Unwilling(), recover_every=None)
    thread = runtime.thread("support", "t", tenant="acme")
    await thread.send("Refund")
    waiting = await waiting_call(thread)
    await thread.send("Queued")
    assert await runtime.services.courier.has_run(thread.key, waiting.run_id)
    await end_workflow(runtime, thread)
    await thread.send("Well?")

    async def handed_over():
        return (await handle_of(runtime, thread).describe()).raw_description.pending_activities

    await until(handed_over)
    assert await thread.approve(waiting.id) == "conflict"


async def test_cancelling_also_takes_the_messages_that_a_terminated_workflow_had_queued(serve):
    runtime = await serve([refunding([])], recover_every=None)
    thread = runtime.thread("support", "t", tenant="acme")
    await thread.send("Refund")
    await waiting_call(thread)
    queued = [await thread.send("Refund", user=user) for user in ("ann", "bob")]
    await end_workflow(runtime, thread)
    await thread.cancel()
    assert [(await result_of(thread, receipt)).outcome for receipt in queued] == ["cancelled"] * 2


async def test_a_terminated_subagent_fails_its_parents_call(serve):
    child = refunding([], id="child")
    parent = agent_calling(call("task", {"agent": "child", "message": "Refund"}), tools=[TaskTool([child])])
    runtime = await serve([parent], recover_every=SOON)
    thread = runtime.thread(parent, "t", tenant="acme")
    receipt = await thread.send("Go")
    key = (await waiting_call(thread)).thread
    await end_workflow(runtime, runtime.thread(key.agent_id, key.thread_id, tenant="acme"))
    assert (await result_of(thread, receipt)).reply == f"The run of child ended failed: {TERMINATED[1]}"


async def test_a_queue_that_is_full_of_stranded_messages_empties(serve, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_INBOX_LENGTH", 3)
    runtime = await serve([agent_calling()], recover_every=None)
    thread = runtime.thread("support", "t", tenant="acme")
    receipts = [await strand(runtime, thread, text) for text in "abc"]
    with pytest.raises(LimitExceededError):
        await thread.send("d")
    assert (await result_of(thread, receipts[-1])).reply == "re: c"
    assert (await ask(thread, "d")).reply == "re: d"


async def test_a_healthy_thread_and_another_task_queues_are_left_alone(serve, make_runtime):
    ours = await serve([refunding([])], recover_every=SOON)
    settings = type(ours.settings)(task_queue=ours.settings.task_queue + "2", id_prefix="other")
    theirs = AgentRuntime(ours.client, ours.stores, agents=[refunding([])], settings=settings)
    async with theirs.worker():
        threads = [each.thread("support", name, tenant="acme") for each, name in ((ours, "a"), (theirs, "b"))]
        for thread in threads:
            await thread.send("Refund")
            await waiting_call(thread)
            await thread.send("Well?")
        for name in "yz":  # each is recovered by a scan that has examined the older threads
            marker = ours.thread("support", name, tenant="acme")
            await result_of(marker, await strand(ours, marker, "Hello"))
        for runtime, thread in zip((ours, theirs), threads, strict=True):
            events = (await handle_of(runtime, thread).fetch_history()).events
            assert (
                sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events) == 2
            )
            assert await thread.approve((await waiting_call(thread)).id) == "accepted"


async def test_a_message_cancelled_while_the_run_before_it_closes_ends_cancelled(serve):
    closing = Gate()
    runtime = await serve([agent_calling()], hooks=Hooks(on_completion=[lambda _: closing.block()]))
    thread = runtime.thread("support", "t", tenant="acme")
    first = await thread.send("A")
    await happened(closing.reached)
    second = await thread.send("B")
    await thread.cancel()
    closing.open.set()
    results = [await result_of(thread, receipt) for receipt in (first, second)]
    assert [(result.outcome, result.reply) for result in results] == [
        ("completed", "re: A"),
        ("cancelled", ""),
    ]


async def test_a_worker_on_the_wrong_database_stops_and_loses_nothing(serve, make_runtime):
    agent = agent_calling(call("ping"), tools=[tool(lambda: "pong", name="ping")])
    client, wrong = await make_runtime(), await make_runtime([agent], stores=MemoryStores())
    threads = [client.thread("support", str(number), tenant="acme") for number in range(6)]
    receipts = [await thread.send("Hello") for thread in threads]
    with pytest.raises(WrongDatabaseError, match="is not the one that task queue"):
        await asyncio.wait_for(wrong.run_worker(), DEADLINE)
    await serve([agent], recover_every=None)
    assert [result.reply for result in await asyncio.gather(*map(result_of, threads, receipts))] == [
        "pong"
    ] * 6


async def test_a_worker_with_another_clusters_database_closes_no_run_until_a_new_message_proves_it(
    serve, caplog
):
    class Quick(MemoryStores):
        """No scan comes between the new message and its run, as hardly one would at the default interval."""

        async def unfinished_threads(self):
            return [each for each in await super().unfinished_threads() if each.key.thread_id != "new"]

    ours = await serve([agent := refunding([])], stores=Quick(), recover_every=None)
    await (thread := ours.thread(agent, "t", tenant="acme")).send("Refund")
    await waiting_call(thread)

    async def warnings():
        return [each.getMessage() for each in caplog.records if each.name == "actant.recovery"]

    with on_free_port() as server:
        settings = replace(ours.settings, recover_every=SOON)
        other = AgentRuntime(await connect(server.address), ours.stores, agents=[agent], settings=settings)
        async with other.worker():
            for name in "yz":  # the second is recovered by a scan that follows the first one's run
                marker = other.thread(agent, name, tenant="acme")
                await result_of(marker, await strand(other, marker, "Hello"))
            assert sum("knows of no workflow" in line for line in await warnings()) == 1
            assert not any("recovering acme/support/t" in line for line in await warnings())

            # The clients have come too, so this is the deployment itself, after Temporal's state was lost.
            await ask(other.thread(agent, "new", tenant="acme"))

            async def outcome():
                return (await thread.state()).runs[0].outcome

            assert await until(outcome) == "failed"


async def test_a_worker_on_an_old_copy_of_the_database_stops_although_it_has_found_old_rows(make_runtime):
    live, old, agent = MemoryStores(), MemoryStores(), agent_calling()
    runtime = await make_runtime([agent], stores=old)
    supervisor = Supervisor(runtime.services, runtime.services.courier, runtime.settings)

    async def first_turn(name, *stores):
        key = ThreadKey("acme", agent.id, name)
        for each in stores:
            await each.write(key, inbox.receive_message, "m", Message(Role.USER, "Hello"), Sender())
            run = (await each.write(key, runs.open_run, ["m"])).run
        scope = Scope(key, ActivityContext(run_id=run.id, tenant="acme"))
        return await supervisor.run_step(RUN_TURN, TurnInput(scope, 1, "transcript:1"), Attempt(1, name))

    refusing = asyncio.create_task(supervisor.duties[0]())
    await first_turn("before the copy", live, old)
    with pytest.raises(StepFailedError, match="has no run"):
        await first_turn("after the copy", live)
    with pytest.raises(WrongDatabaseError):
        await asyncio.wait_for(refusing, DEADLINE)


@pytest.mark.parametrize("by", ["a worker", "an operator"])
async def test_a_send_to_a_mistyped_task_queue_does_not_block_the_thread(serve, by):
    runtime = await serve([agent_calling()], recover_every=SOON if by == "a worker" else None)
    mistyped = AgentRuntime(
        runtime.client, runtime.stores, settings=replace(runtime.settings, task_queue="actnat")
    )
    first = await mistyped.thread("support", "t", tenant="acme").send("a")
    second = await (thread := runtime.thread("support", "t", tenant="acme")).send("b")
    if by == "an operator":
        (lost,) = await runtime.lost_work(thread.key)
        assert "task queue actnat" in lost.problem
        await runtime.repair(thread.key)
    assert [(await result_of(thread, each)).reply for each in (first, second)] == ["re: a", "re: b"]


async def test_an_operator_repairs_a_workflow_that_is_ahead_of_restored_rows(serve):
    model = ScriptedModel(call("refund", {"amount": 1}), call("refund", {"amount": 2}), say("Unused."))
    runtime = await serve([Agent(id="support", tools=[refund_tool([])], model=model)], recover_every=None)
    thread = runtime.thread("support", "t", tenant="acme")
    receipt = await thread.send("Refund twice")
    first = await waiting_call(thread)
    backup = copy.deepcopy(vars(runtime.stores))
    await thread.approve(first.id)
    second = await waiting_call(thread)

    async def waits_again():
        return (await runtime.services.courier.loop_status(thread.key)).waiting == (second.id,)

    await until(waits_again)
    assert await runtime.lost_work(thread.key) == []
    vars(runtime.stores).update(backup)
    await thread.approve(first.id)

    async def cause():
        return [lost for lost in await runtime.lost_work(thread.key) if "as after a restore" in lost.problem]

    await until(cause)
    await runtime.repair(thread.key)
    assert (await result_of(thread, receipt)).outcome == "failed"


async def test_a_start_that_is_redone_with_more_messages_lets_none_overtake_a_lost_one():
    stores, key = MemoryStores(), ThreadKey("acme", "support", "t")
    for text in ("A", "lost", "C"):
        await stores.write(key, inbox.receive_message, text, Message(Role.USER, text), Sender())
    await stores.write(key, runs.open_run, ["A"])
    for _ in range(2):
        opening = await stores.write(key, runs.open_run, ["A", "C"])
        assert (opening.earlier, opening.run.opened_by, opening.thread.queued) == (True, "A", ("lost", "C"))
