"""Plays a scenario through the harness."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

from actant.durations import to_seconds
from actant.errors import KeyReusedError
from actant_testing.engines import Engines
from actant_testing.errors import WARNING_POLICY
from actant_testing.fakes.values import filler
from actant_testing.faults import Fault
from actant_testing.record import Record
from actant_testing.scenarios import cast
from actant_testing.scenarios.http import make_routes
from actant_testing.scenarios.scenario import Scenario, agents_of
from actant_testing.scenarios.schema import ExpectSpec, SendSpec, StepSpec
from actant_testing.scenarios.setup import set_up
from actant_testing.scenarios.workflow.scenario import WorkflowScenario
from actant_testing.subjects.agent.harness import Harness
from actant_testing.subjects.agent.result import Played as Played
from actant_testing.subjects.agent.subject import judge
from actant_testing.subjects.agent.thread import HarnessThread
from actant_testing.subjects.protocol import Case
from actant_testing.subjects.workflow.record import WorkflowResult


@overload
async def play(scenario: Scenario, engine: str = ..., **options: Any) -> Played: ...
@overload
async def play(scenario: WorkflowScenario, engine: str = ..., **options: Any) -> WorkflowResult: ...
async def play(  # type: ignore[misc]
    scenario: Scenario | WorkflowScenario,
    engine: str = "time-skipping",
    *,
    engines: Engines | None = None,
    searching: bool = False,
    faults: Sequence[Any] = (),
    strict: bool | None = None,
) -> Played | WorkflowResult:
    """With `searching`, `expect` is ignored, steps that no longer apply are skipped, and faults need not fire."""
    if isinstance(scenario, WorkflowScenario):
        strict = WARNING_POLICY.strict if strict is None else strict
        return await scenario.play(Case(tuple(faults), searching, strict), engine, engines or Engines())
    spec = scenario.spec
    own = [fault.to_fault() for fault in spec.faults]

    async def once(clean: Record | None, faulted: bool) -> Played:
        harness = Harness(
            engine, seed=spec.seed, rotate_after=spec.rotate_after, engines=engines, strict=strict
        )
        harness.lenient, harness.virtual_time, harness.clean_run = spec.lenient, spec.virtual_time, clean
        harness.http, harness.safe_to_repeat = make_routes(spec.http, scenario.functions), spec.safe_to_repeat
        harness.choices, harness.patience = spec.choices, to_seconds(spec.patience)
        harness.invariants += scenario.invariants
        for fault in own if faulted else ():
            harness.inject(fault)
        case = Case(tuple(faults), searching, harness.strict) if faulted else Case[Fault]()
        async with set_up(scenario.setup, f"{scenario.file}: the setup {spec.setup}"):
            return await judge(
                harness, lambda _: _act(scenario, harness), case, scenario.name, str(scenario.file or "")
            )

    resets = searching or bool(spec.setup or spec.http)
    played = await scenario.clean_run.play(
        once, faulted=bool(own or faults), resets=resets, sends=bool(spec.http)
    )
    if spec.unharnessed and played.ok:
        from actant_testing.scenarios.unharnessed import compare, obstacle

        if (why := obstacle(scenario, played.record)) is None:
            return replace(played, violations=compare(scenario, played.record))
        if not (searching or spec.lenient):
            played.record.warn("skipped", f"it was not played without the harness, since {why}")
            if WARNING_POLICY.strict if strict is None else strict:
                return replace(played, violations=played.record.warnings[-1:])
    return played


async def _act(scenario: Scenario, harness: Harness) -> None:
    spec, agent = scenario.spec, scenario.agent
    real = scenario.real_agent is not None
    if real:
        for name in (name for _, each in agents_of(spec) for name, tool in each.tools.items() if tool.hold):
            harness.hold(name)
    threads = {}
    for tenant in dict.fromkeys([spec.tenant, *_tenants(spec.steps)]):
        models = cast.make_models(spec, agent.id, real=real, functions=scenario.functions)
        hooks = cast.make_hooks(spec, agent.id)
        threads[tenant] = await harness.thread(
            agent, models=models, hooks=hooks, tenant=tenant, thread_id=spec.thread
        )
    if scenario.real_agent is not None:
        harness.scheduler.suspicions.overridden(scenario.real_agent, spec.tools)
    for _, each in agents_of(spec):
        if (text := cast.model_reference(each)) and text not in scenario.functions:
            message = f"the model says '{text}' as text; if that is a function, write {{function: {text}}}"
            harness.record.warn("model-is-text", message)
    for step in spec.steps:
        await _step(step, harness, threads, spec.tenant)
    _expect(spec.expect, harness, threads[spec.tenant])


def _tenants(steps: Sequence[StepSpec]) -> list[str]:
    return [name for step in steps for name in (step.tenant, *_tenants(step.together or ())) if name]


async def _step(step: StepSpec, harness: Harness, threads: dict[str, HarnessThread], tenant: str) -> None:
    thread = threads[step.tenant or tenant]
    if step.send is not None:
        await _send(step.send, harness, thread)
    elif step.approve is not None:
        await thread.approve(step.approve, by=step.by)
    elif step.reject is not None:
        await thread.reject(step.reject.call, step.reject.reason)
    elif step.answer is not None:
        await thread.answer(step.answer.call, step.answer.value)
    elif step.wait is not None:
        await harness.wait(step.wait)
    elif step.release is not None:
        await thread.release(step.release)
    elif step.cancel:
        await thread.cancel(agent=step.agent)
    elif step.terminate:
        await thread.terminate(agent=step.agent)
    elif step.cancel_workflow:
        await thread.cancel_workflow(agent=step.agent)
    elif step.crash:
        await harness.crash()
    elif step.together is not None:
        async with harness.together():
            for each in step.together:
                await _step(each, harness, threads, thread.key.tenant)
    else:
        _expect(step.expect, harness, thread)


async def _send(send: SendSpec, harness: Harness, thread: HarnessThread) -> None:
    text = filler(send.bytes) if send.bytes is not None else send.text or ""
    media = cast.make_media(send.media)
    try:
        await thread.send(
            text,
            id=send.id,
            media=media,
            user=send.user,
            scopes=send.scopes,
            grant_id=send.grant,
            trace_id=send.trace,
        )
    except KeyReusedError as error:  # like a losing resolution, it is recorded and is no failure
        harness.scheduler.observer.incident("refused", str(error))


def _expect(expect: ExpectSpec | None, harness: Harness, thread: HarnessThread) -> None:
    if expect is not None:
        thread.expect(**expect.model_dump(exclude_none=True))
