"""Reports where a call stands: to the loop, and to observers."""

from actant.calls import CallState
from actant.limits import DEFAULT_TIMEOUT_SECONDS
from actant.runtime.activities.services import StepEnv
from actant.runtime.events import CallFinished, CallWaiting
from actant.runtime.stores.records import CallRecord
from actant.workflows.steps import CallProgress, Next


async def report(env: StepEnv, call: CallRecord, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> CallProgress:
    if call.state.terminal:
        following = Next.DONE
        await env.services.events.publish(CallFinished(env.origin(call.turn), call))
    elif call.state is not CallState.WAITING:
        following = Next.EXECUTE
    elif call.resolution is not None:
        following = Next.RESOLVE
    else:
        following = Next.WAIT
        await env.services.events.publish(CallWaiting(env.origin(call.turn), call))
    reason, wait = call.result.reason if call.result else None, call.wait
    if wait is None:
        return CallProgress(following, call.state, reason, timeout=timeout)
    return CallProgress(following, call.state, reason, wait.kind.value, wait.expires_in, wait.child, timeout)
