"""The steps that open and close a run: `start_run`, `apply_thread_cancellation` and `finalize_run`."""

import asyncio
import logging
from dataclasses import replace
from functools import partial

from actant.calls import RunOutcome
from actant.errors import describe, is_transient
from actant.identity import Sender
from actant.invoking import invoke
from actant.runtime.activities.compensation import to_undo
from actant.runtime.activities.services import StepEnv, history_handle
from actant.runtime.activities.subagents import cancel_children, is_orphan, resolve_parent
from actant.runtime.activities.timing import unchanged, within
from actant.runtime.activities.turns import with_limits
from actant.runtime.events import CallFinished, HandlerFailed, MessagesAppended, RunFinished, RunStarted
from actant.runtime.hooks import RunCompletionHandler
from actant.runtime.results import with_typed_output
from actant.runtime.stores import queries
from actant.runtime.stores.rules import lookup, runs
from actant.workflows.steps import EndInput, EndResult, Scope, StartInput, StartResult, StopInput, StopResult

_log = logging.getLogger("actant.runs")

_HANDLER_TRIES = 3
_HANDLER_SECONDS = 10.0


async def start_run(env: StepEnv, request: StartInput) -> StartResult:
    if request.repairs:
        opening = await env.read(runs.find_run, request.repairs)
    else:
        opening = await env.write(runs.open_run, request.message_ids)
    thread, run, parent = opening.thread, opening.run, opening.thread.parent
    root, history = parent.root if parent else None, history_handle(thread.length)
    if run is None:
        return StartResult(None, history, root, RunOutcome.CANCELLED)
    started = StartResult(run.id, history, root, run.outcome or run.stopping, opening.abandoned)
    if request.repairs:
        return replace(started, outcome=started.outcome or RunOutcome.FAILED)
    given = env.scope.context
    assumed = Sender(given.user, given.scopes, given.grant_id, given.trace_id, given.span_id)
    if opening.abandoned or opening.earlier or run.sender != assumed:
        started = replace(started, sender=run.sender, earlier=run.opened_by if opening.earlier else None)
    if started.outcome or started.abandoned:
        return started
    env = replace(env, scope=Scope(thread.key, replace(env.scope.context, run_id=run.id), root))
    await env.services.events.publish(RunStarted(env.origin(), run))
    await env.services.events.publish(MessagesAppended(env.origin(), thread.length))
    if parent and run.number == 1 and await is_orphan(env, parent):
        return replace(started, outcome=RunOutcome.CANCELLED)
    try:
        agent = await env.agent()
    except Exception as error:
        if is_transient(error):
            raise
        return started  # the first turn meets the same error, and fails the run with it
    return with_limits(started, agent)


async def apply_thread_cancellation(env: StepEnv, request: StopInput) -> StopResult:
    """Repairs a run that was cut short, by a failure as well as by a cancellation."""
    stop = await env.write(runs.stop_run, env.run_id or None, request.outcome, request.error, request.swept)
    await cancel_children(env, stop.group)
    for call in stop.group:
        await env.services.events.publish(CallFinished(env.origin(call.turn), call))
    await env.services.events.publish(MessagesAppended(env.origin(), stop.length))
    results = tuple(call.id for call in stop.group)
    return StopResult(results, await to_undo(env, stop.next_reversal), tuple(stop.overtaken))


async def finalize_run(env: StepEnv, request: EndInput) -> EndResult:
    if not env.run_id:
        return EndResult(None)
    run = await env.write(runs.close_run, env.run_id, request.outcome, request.error)
    handlers = env.services.hooks.on_completion
    if (handlers or env.scope.root) and (result := await env.read(queries.run_result, run.id)):
        # Only a child's first run is its parent's task; people may go on talking to it afterwards.
        if env.scope.root and run.number == 1 and (parent := (await env.read(lookup.get_thread)).parent):
            await resolve_parent(env, parent, result)
        result = await with_typed_output(result, env.services.agents)
        await asyncio.gather(*(_notify(env, handler, result) for handler in handlers))
    if run.outcome:
        await env.services.events.publish(RunFinished(env.origin(), run))
    return EndResult(run.outcome)


async def _notify(env: StepEnv, handler: RunCompletionHandler, result: queries.RunResult) -> None:
    """A user's handler gets a few tries. After that the thread matters more than the handler."""
    for tries in range(1, _HANDLER_TRIES + 1):
        try:
            await within(env.services.clock, _HANDLER_SECONDS, partial(invoke, handler, result), unchanged)
            return
        except Exception as error:
            if tries < _HANDLER_TRIES:
                await env.services.clock.sleep(0.1 * tries)
                continue
            _log.error("a completion handler of %s was given up on", result.run_id, exc_info=True)
            await env.services.events.publish(HandlerFailed(env.origin(), describe(error)))
