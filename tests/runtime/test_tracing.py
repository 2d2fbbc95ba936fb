"""The trace id reaches every step, and Temporal's OpenTelemetry interceptor gives one trace per run."""

from collections import Counter, defaultdict

import pytest

from actant import Allow, Hooks, TaskTool, ToolContext, tool
from actant_testing import call
from tests.runtime.support import agent_calling, ask, histories_of, refund_tool, result_of, waiting_call

pytest.importorskip("opentelemetry.sdk", reason="opentelemetry-sdk is not installed")

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased
from temporalio.contrib.opentelemetry import TracingInterceptor

PLAIN_RUN = Counter(start_run=1, run_turn=1, finalize_run=1)
TOOL_RUN = PLAIN_RUN + Counter(run_turn=1, admit_tool=1, execute_tool=1, finalize_tool_group=1)
WAITING_RUN = TOOL_RUN + Counter(resolve_tool=1)
CANCELLED_RUN = PLAIN_RUN + Counter(admit_tool=1, apply_thread_cancellation=1)


class Traces:
    def __init__(self, sampler=ALWAYS_ON):
        self.exporter, provider = InMemorySpanExporter(), TracerProvider(ParentBased(sampler))
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("test")
        self.client = {"interceptors": [TracingInterceptor(self.tracer)]}

    async def send(self, thread):
        with self.tracer.start_as_current_span("request") as span:
            return await thread.send("Go"), span.get_span_context().trace_id

    def steps(self):
        """The steps that ran in each trace."""
        found = defaultdict(Counter)
        for span in self.exporter.get_finished_spans():
            if span.name.startswith("RunActivity:"):
                found[span.context.trace_id][span.name.partition(":")[2]] += 1
        return found

    def orphans(self):
        spans = self.exporter.get_finished_spans()
        known = {span.context.span_id for span in spans}
        return [span.name for span in spans if span.parent and span.parent.span_id not in known]


def refunder(**options):
    return agent_calling(call("refund", {"amount": 1}), tools=[refund_tool([])], **options)


@pytest.mark.parametrize("rotate_after", [400, 2])
async def test_a_run_queued_in_the_same_execution_has_its_own_senders_trace(serve, rotate_after):
    traces = Traces()
    runtime = await serve([refunder()], client=traces.client, rotate_after=rotate_after)
    thread = runtime.thread("support", "t", tenant="acme")
    first, first_trace = await traces.send(thread)
    waiting = await waiting_call(thread)
    _, second_trace = await traces.send(thread)
    await thread.approve(waiting.id)
    await result_of(thread, first)
    await waiting_call(thread)
    await thread.cancel()
    assert (len(await histories_of(runtime, thread)) == 1) == (rotate_after == 400)
    assert traces.steps() == {first_trace: WAITING_RUN, second_trace: CANCELLED_RUN}
    assert traces.orphans() == []


async def test_a_subagents_steps_are_in_its_parents_trace(serve):
    traces, child = Traces(), agent_calling(id="child")
    parent = agent_calling(call("task", {"agent": "child", "message": "Go"}), tools=[TaskTool([child])])
    runtime = await serve([parent], client=traces.client)
    thread = runtime.thread(parent, "t", tenant="acme")
    receipt, trace = await traces.send(thread)
    await result_of(thread, receipt)
    for each in await runtime.stores.threads("acme"):
        await histories_of(runtime, each)
    assert traces.steps() == {trace: WAITING_RUN + PLAIN_RUN}
    assert {span.context.trace_id for span in traces.exporter.get_finished_spans()} == {trace}
    assert traces.orphans() == []


async def test_runs_whose_senders_have_no_trace_still_get_one_each(serve):
    traces = Traces()
    runtime = await serve([refunder()], client=traces.client, rotate_after=5)
    thread = runtime.thread("support", "t", tenant="acme")
    for receipt in [await thread.send("one"), await thread.send("two")]:
        await thread.approve((await waiting_call(thread)).id)
        await result_of(thread, receipt)
    await histories_of(runtime, thread)
    assert list(traces.steps().values()) == [WAITING_RUN, WAITING_RUN]


async def test_a_run_whose_sender_was_not_sampled_exports_nothing(serve):
    traces = Traces(ALWAYS_OFF)
    runtime = await serve([agent_calling()], client=traces.client)
    thread = runtime.thread("support", "t", tenant="acme")
    receipt, _ = await traces.send(thread)
    assert (await result_of(thread, receipt)).outcome == "completed"
    await histories_of(runtime, thread)
    assert traces.steps() == {}


async def test_a_given_trace_id_reaches_the_gate_the_policy_the_tool_and_every_event(serve):
    seen = defaultdict(set)

    class Sink:
        async def publish(self, event):
            seen["events"].add(event.origin.trace_id)

    async def gate(request):
        seen["gate"].add(request.context.trace_id)

    def policy(request):
        seen["policy"].add(request.context.trace_id)
        return Allow()

    @tool(admission=policy)
    async def note(ctx: ToolContext) -> None:
        seen["tool"].add(ctx.trace_id)

    traces, child = Traces(), agent_calling(call("note"), id="child", tools=[note])
    parent = agent_calling(call("task", {"agent": "child", "message": "Go"}), tools=[TaskTool([child])])
    runtime = await serve([parent], client=traces.client, hooks=Hooks(sink=Sink(), gate=gate))
    await ask(runtime.thread(parent, "t", tenant="acme"), trace_id="ticket-7")
    assert seen == {place: {"ticket-7"} for place in ("events", "gate", "policy", "tool")}
    assert len(traces.steps()) == 1
