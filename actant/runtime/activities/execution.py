"""The `execute_tool` step: claim a call, run its body, store what it gave."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from actant.calls import CallState, Reason
from actant.content import JsonObject, to_text
from actant.durations import format_seconds
from actant.errors import OutcomeUnknown, describe
from actant.invoking import outcome_of
from actant.limits import RECONCILE_SECONDS
from actant.messages import Media, ToolResult
from actant.runtime.activities.admission import checked_arguments
from actant.runtime.activities.progress import report
from actant.runtime.activities.services import StepEnv, log_failure
from actant.runtime.activities.subagents import start_child
from actant.runtime.activities.timing import Overdue, unchanged, within
from actant.runtime.events import CallStarted
from actant.runtime.stores.records import CallRecord
from actant.runtime.stores.rules import calls, lookup
from actant.tools.context import ToolContext
from actant.tools.definition import Tool
from actant.tools.task import TaskTool
from actant.workflows.steps import CallInput, CallProgress

_MAX_BACKOFF_SECONDS = 30.0
_NO_EFFECT = ToolResult(
    "The tool failed, and its service confirms that nothing was done.", reason=Reason.ERROR
)


async def execute_tool(env: StepEnv, request: CallInput) -> CallProgress:
    call = await env.read(lookup.get_call, request.call_id)
    if not call.state.terminal:
        call = await _execute(env, call)
    return await report(env, call)


async def _execute(env: StepEnv, call: CallRecord) -> CallRecord:
    tool = (await env.agent()).tool(call.name)
    if tool is None:
        gone = ToolResult(f"The tool '{call.name}' no longer exists, so it did not run.", reason=Reason.ERROR)
        return await env.write(calls.refuse_call, call.id, gone)
    arguments = checked_arguments(tool, call)
    if isinstance(arguments, ToolResult):
        return await env.write(calls.refuse_call, call.id, arguments)
    if isinstance(tool, TaskTool):
        return await start_child(env, tool, call, arguments)
    call = await env.write_with_retry(
        calls.claim_call, call.id, env.attempt, tool.idempotent, tool.reversible, tool.reconcile is not None
    )
    if call.state is not CallState.RUNNING:
        return call
    if call.inquiries:
        return await _reconcile(env, tool, call, arguments, _Doubt(calls.INTERRUPTED, may_be_running=True))
    await env.services.events.publish(CallStarted(env.origin(call.turn), call))
    return await _run_with_retries(env, tool, call, arguments)


@dataclass(frozen=True, slots=True)
class _Doubt:
    """An unknown outcome that is not stored yet, since a retry or `reconcile` may settle it."""

    result: ToolResult
    may_be_running: bool
    """A start of the body has not been seen to end, so it may still have its effect."""


async def _run_with_retries(env: StepEnv, tool: Tool, call: CallRecord, arguments: JsonObject) -> CallRecord:
    may_be_running = call.starts > 1
    while isinstance(ending := await _run_body(env, tool, call, arguments), _Doubt):
        may_be_running |= ending.may_be_running
        if call.starts > tool.retries:
            return await _reconcile(env, tool, call, arguments, _Doubt(ending.result, may_be_running))
        await env.services.clock.sleep(min(2.0 ** (call.starts - 2), _MAX_BACKOFF_SECONDS))
        call = await env.write_with_retry(calls.restart_call, call.id, env.attempt, call.starts + 1)
        if call.state is not CallState.RUNNING or call.claim != env.attempt:
            return call
    return ending


async def _run_body(env: StepEnv, tool: Tool, call: CallRecord, arguments: JsonObject) -> CallRecord | _Doubt:
    context = env.tool_context(call)

    async def store(outcome: object) -> CallRecord | _Doubt:
        result = judge(outcome, tool, tool.name, context)
        if tool.retries or tool.reconcile:
            if result.reason is Reason.ERROR and call.starts > 1:  # this says nothing about the earlier start
                result = _unknown(result.content)
            if result.reason is Reason.OUTCOME_UNKNOWN:
                return _Doubt(result, may_be_running=False)
        return await env.write_with_retry(calls.finish_call, call.id, result, call.starts)

    body = partial(outcome_of, partial(tool.body, arguments, context))
    try:
        return await within(env.services.clock, tool.timeout, body, store, interrupt=tool.interruptible)
    except Overdue:
        text = (
            f"The tool timed out after {format_seconds(tool.timeout)} and may or may not have taken effect."
        )
        return _Doubt(ToolResult(text, (), Reason.OUTCOME_UNKNOWN), may_be_running=True)


async def _reconcile(
    env: StepEnv, tool: Tool, call: CallRecord, arguments: JsonObject, doubt: _Doubt
) -> CallRecord:
    """End the call with what the service knows of it, or else as unknown."""
    result, context = doubt.result, env.tool_context(call)
    if tool.reconcile:
        ask = partial(outcome_of, partial(tool.reconcile, arguments, context))
        with suppress(Overdue):
            answer = await within(env.services.clock, RECONCILE_SECONDS, ask, unchanged)
            if answer is None or answer is False:
                result = result if doubt.may_be_running else _NO_EFFECT
            elif (found := judge(answer, tool, f"reconcile of {tool.name}", context)).reason is None:
                return await env.write_with_retry(calls.finish_call, call.id, found)
    return await env.write_with_retry(calls.abandon_call, call.id, env.attempt, result)


def judge(outcome: object, tool: Tool, what: str, context: ToolContext) -> ToolResult:
    """The result of one of a tool's functions, which is `what` in the log."""
    if isinstance(outcome, BaseException):
        log_failure(what, context, outcome)
        if _matches(outcome, (OutcomeUnknown, *tool.unknown_on)):
            return _unknown(describe(outcome))
    return to_result(outcome)


def to_result(outcome: object) -> ToolResult:
    if isinstance(outcome, BaseException):
        return ToolResult(describe(outcome), reason=Reason.ERROR)
    if isinstance(outcome, Media):
        return ToolResult("", (outcome,))
    if isinstance(outcome, ToolResult):
        # The body ran, so whatever it says of itself, it was not blocked, cancelled or expired.
        reason = outcome.reason if outcome.reason in (None, Reason.OUTCOME_UNKNOWN) else Reason.ERROR
        return ToolResult(to_text(outcome.content), outcome.media, reason)
    return ToolResult(to_text(outcome))


def _matches(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return isinstance(error, kinds) or any(_matches(member, kinds) for member in members)


def _unknown(error: str) -> ToolResult:
    text = f"The tool may or may not have taken effect. Check before retrying. {error}"
    return ToolResult(text, reason=Reason.OUTCOME_UNKNOWN)
