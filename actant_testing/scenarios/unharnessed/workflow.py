"""The turns of a case's first run on a bare `AgentWorkflow`, with a mishap at one step."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from actant.errors import (
    DefinitionError,
    MissingTenantContextError,
    PayloadTooLargeError,
    ProviderUnavailableError,
    RunCancelledError,
    StreamingUnsupportedError,
)
from actant.messages import ToolCall, Usage
from actant.providers import ModelResponse
from actant.workflows import ActivityContext, AgentWorkflow, CancellationToken, Journal, WorkflowState
from actant.workflows.payloads import (
    GroupInput,
    GroupResult,
    ModelCallInput,
    ModelCallResult,
    ToolCallInput,
    ToolCallResult,
)
from actant_testing.scenarios.unharnessed.replay import Differs, Replay, hold, raising

_MISHAPS: dict[str, type[Exception]] = {
    "raises": ZeroDivisionError,
    "is cancelled": RunCancelledError,
    "meets an outage": ProviderUnavailableError,
    "returns nothing": DefinitionError,
    "returns too much": PayloadTooLargeError,
}
_PAYLOAD_BYTES = 2_000_000
_Request = ModelCallInput | ToolCallInput | GroupInput


class _Plan:
    """Each step that the manual says the run takes, with its input and the result that it is given."""

    def __init__(self, replay: Replay, *, together: bool) -> None:
        state = replay.record.threads[replay.key]
        run, turns = state.runs[0], [each for each in state.messages if each.role == "assistant"]
        sender, turns = run.sender, turns[: run.turns]
        self.context = ActivityContext(
            run_id=run.id,
            tenant=replay.key.tenant,
            user=sender.user,
            scopes=sender.scopes,
            grant_id=sender.grant_id,
        )
        self.tools = tuple(sorted({call.name for call in state.calls}))
        self.waits = [call.id for call in state.calls if call.wait and call.run_id == run.id]
        self.steps: dict[str, tuple[_Request, Any]] = {}
        self.history = "start"
        for number, turn in enumerate(turns, 1):
            calls = tuple(ToolCall(each.provider_id, each.name, each.arguments) for each in turn.tool_calls)
            response, again = ModelResponse(turn.content, calls, Usage(number, 1)), number < len(turns)
            step = f"{run.id}/{number}/model"
            asked = ModelCallInput(model="a model", tools=self.tools, turn=number, **self._common(step))
            self._add(asked, ModelCallResult(response=response, history=step, again=again and not calls))
            results = []
            for index, call in enumerate(turn.tool_calls):
                step = f"{run.id}/{number}/tool/{index}"
                given: dict[str, Any] = {"arguments": call.arguments, "provider_id": call.provider_id}
                result = ToolCallResult(content=call.id, history="" if together or index % 2 else step)
                self._add(
                    ToolCallInput(tool=call.name, call_id=call.id, **given, **self._common(step)), result
                )
                results.append((call.id, result))
            if together and results:
                step = f"{run.id}/{number}/group"
                group = GroupInput(turn=number, results=tuple(results), **self._common(step))
                self._add(group, GroupResult(history=step))
        self.turns = len(turns)
        self.ending = (
            "exhausted" if turns[-1].tool_calls else "completed",
            turns[-1].content,
            (len(turns), Usage(sum(range(len(turns) + 1)), len(turns))),
            (self.history, sender.grant_id, (), 0, None),
        )

    def _common(self, step: str) -> dict[str, Any]:
        return {"context": self.context, "step": step, "history": self.history}

    def _add(self, request: _Request, result: ModelCallResult | ToolCallResult | GroupResult) -> None:
        self.steps[request.step], self.history = (request, result), result.history or self.history


class _Activities:
    def __init__(self, plan: _Plan, mishap: str, place: str) -> None:
        self._plan, self._place = plan, place
        self.mishap: str | None = mishap
        self.token = CancellationToken()
        self.approved: list[str] = []
        self.paid: list[str] = []
        self.attempts: list[int] = []
        self.waits: list[float] = []

    async def act(self, request: Any) -> Any:
        due, result = self._plan.steps[request.step]
        if isinstance(request, ToolCallInput) and request.call_id in {*self._plan.waits} - {*self.approved}:
            return ToolCallResult(awaiting_approval=True)
        if self.mishap and request.step == self._place:
            return await self._go_wrong(request, result)
        hold("a step's input", request, due)
        self.paid.append(request.step)
        return result

    async def backoff(self, seconds: float) -> None:
        self.waits.append(seconds)

    async def _go_wrong(self, request: Any, result: Any) -> Any:
        if self.mishap == "is cancelled":
            self.token.cancel()
            await asyncio.Event().wait()
        if self.mishap == "meets an outage":
            self.attempts.append(request.attempt)
            raise ProviderUnavailableError(retry_after=1.5)
        if self.mishap == "raises":
            raise ZeroDivisionError
        return replace(result, history="x" * _PAYLOAD_BYTES) if self.mishap == "returns too much" else None


async def on_workflow(replay: Replay) -> None:
    if not replay.record.threads[replay.key].runs[0].turns:
        return
    together, attempts = replay.twist(50, "with finalize_group"), replay.random.choice((1, 2, None))
    plan, saved = _Plan(replay, together=together), [Journal().to_json()]
    mishap = replay.random.choices([*_MISHAPS], (6, 6, 6, 2, 1))[0]
    place = replay.random.choice([each for each in plan.steps if "outage" not in mishap or "model" in each])
    replay.twists.append(f"step {place} {mishap}")
    given = _Activities(plan, mishap, place)
    activities = SimpleNamespace(model_call=given.act, tool_call=given.act, backoff=given.backoff)
    vars(activities).update({"finalize_group": given.act} if together else {})
    start = WorkflowState(run_id=plan.context.run_id, history="start")

    def revived(**options: Any) -> AgentWorkflow:
        journal = Journal.from_json(saved[-1], on_record=lambda journal: saved.append(journal.to_json()))
        options.update(tools=plan.tools, max_turns=plan.turns, journal=journal)
        return AgentWorkflow(activities=activities, model="a model", **options)

    async def drive(workflow: AgentWorkflow, state: WorkflowState, **options: Any) -> WorkflowState:
        while (state := await workflow.run(state, context=plan.context, **options)).pending_approval:
            hold("the pending approval", [state.pending_approval], plan.waits[len(given.approved) :][:1])
            given.approved.append(state.pending_approval)
        return state

    workflow = revived(token=given.token, **({"attempts": attempts} if attempts else {}))
    with raising("the run", _MISHAPS[mishap]) as caught:
        await drive(workflow, start)
    hold("the outcome", workflow.state.outcome, "cancelled" if mishap == "is cancelled" else "failed")
    if mishap != "is cancelled":
        hold(
            "whether the state names the error",
            type(caught[0]).__name__ in (workflow.state.error or ""),
            True,
        )
    _check_error(caught[0], given, place, attempts or 3)
    given.mishap = None
    if replay.twist(50, "resumed from its saved journal"):
        workflow = revived()
        end = await drive(workflow, start)
    else:
        end = await drive(workflow, workflow.state, token=CancellationToken())
    rest = end.history, end.grant_id, end.open_calls, end.answered, end.pending_approval
    hold("the ending", (end.outcome, end.reply, (end.iteration, end.usage), rest), plan.ending)
    hold("whether it has an error", bool(end.error), end.outcome != "completed")
    hold("what was paid for", sorted(given.paid), sorted(plan.steps))
    hold("the journal", dict(workflow.journal), {step: result for step, (_, result) in plan.steps.items()})
    hold("the saved journal", list(Journal.from_json(saved[-1])), list(workflow.journal))
    if replay.twist(10, "a caller slips"):
        await _check_refusals(workflow, start, plan.context, saved[-1])


def _check_error(error: Exception, given: _Activities, place: str, attempts: int) -> None:
    if isinstance(error, ProviderUnavailableError):
        hold("the error's step and attempts", (error.step, error.attempts), (place, attempts))
        hold("the attempts", given.attempts, [1, 2, 3][:attempts])
        hold("the waits between them", given.waits, [1.5, 2][: attempts - 1])
    if isinstance(error, PayloadTooLargeError) and (error.step != place or error.size <= _PAYLOAD_BYTES):
        raise Differs(f"the error is of step {error.step}, with {error.size} bytes")


async def _check_refusals(
    workflow: AgentWorkflow, start: WorkflowState, context: ActivityContext, saved: str
) -> None:
    with raising("streaming", StreamingUnsupportedError):
        await workflow.run(start, context=context, stream=True)
    with raising("another run's context", DefinitionError):
        await workflow.run(start, context=replace(context, run_id="another"))
    with raising("a context without a tenant", MissingTenantContextError):
        ActivityContext(run_id=context.run_id)
    with raising("an empty handle", DefinitionError):
        replace(start, history="")
    with raising("half a journal", DefinitionError):
        Journal.from_json(saved[: len(saved) // 2])
    with raising("a step that is recorded twice", DefinitionError):
        workflow.journal.record(*next(iter(workflow.journal.items())))
    listed: Any = list(context.scopes)
    hold("a context whose scopes were a list", replace(context, scopes=listed), context)
