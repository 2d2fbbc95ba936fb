"""Every step, store access, hook and tool carries the tenant and authority of each message that its run took."""

from collections.abc import Iterator
from urllib.parse import unquote

from actant.identity import Sender
from actant.terminal import printable
from actant.tools.context import ToolContext
from actant.workflows import ActivityContext
from actant_testing.subjects.agent.invariants.facts import Complaint, Facts
from actant_testing.subjects.agent.invariants.reference import runs

Context = ActivityContext | ToolContext

_LONGEST_ID = 255


def check(facts: Facts) -> Iterator[Complaint]:
    record = facts.record
    senders = {
        run.id: runs.authority(facts, key, run) for key, state in record.threads.items() for run in state.runs
    }

    def mismatch(attempt: int, context: Context) -> str | None:
        seen = record.attempts[attempt]
        if context.tenant != (tenant := facts.root(seen.thread).tenant):
            return f"the tenant {context.tenant}, not {tenant}"
        # Closing a run that a lost attempt opened is done on behalf of whoever's run was cancelled.
        # A message that is signalled again leads to steps that find its run closed, and change nothing.
        closed = any(at < seen.at and run.outcome for at, run in facts.run_versions[context.run_id][-1:])
        idle = seen.step == "finalize_run" or (closed and seen.step == "apply_thread_cancellation")
        sender = None if idle else senders.get(context.run_id)
        return _mismatch(context, sender, exact=bool(facts.declared(seen.thread))) if sender else None

    for index, attempt in enumerate(record.attempts):
        tenant = facts.root(attempt.thread).tenant
        if strays := [key for key in (attempt.thread, *attempt.touched) if key.tenant != tenant]:
            yield f"{attempt.step} for tenant {tenant} used the rows of {strays[0]}", attempt.call_id
        if wrong := mismatch(index, attempt.context):
            yield f"{attempt.step} ran with {wrong}", attempt.call_id
    for effect in (*record.effects, *record.undos, *record.inquiries):
        if wrong := mismatch(effect.attempt, effect.context):
            yield f"{facts.name(effect.call_id)} ran with {wrong}", effect.call_id
    for seen in record.hooks:
        context = getattr(seen.given[-1], "context", seen.given[-1])
        if isinstance(context, Context) and (wrong := mismatch(seen.attempt, context)):
            yield f"the {seen.hook} was asked with {wrong}", record.attempts[seen.attempt].call_id
    threads = {(key.tenant, key.agent_id, key.thread_id) for key in record.threads}
    for id in (history.workflow_id for history in record.histories):
        named = tuple(map(unquote, id.split("/")[-3:])) in threads
        if len(id) > _LONGEST_ID or not (named or len(id) == _LONGEST_ID):  # a longer one ends in a hash
            yield f"the workflow id {printable(id, 80)} does not name one tenant's thread", None
    for key in record.threads:
        for sent, run in runs.deliveries(facts, key):
            sender = senders.get(run.id) if run else None
            if sender and authority_of(sender) != authority_of(sent.sender):
                text = printable(sent.message.content, 60)
                yield f'the message "{text}" was answered under the authority of another', None


def authority_of(holder: Sender | Context) -> tuple[str | None, str | None, set[str]]:
    return holder.user, holder.grant_id, set(holder.scopes)


def _mismatch(context: Context, sender: Sender, *, exact: bool) -> str | None:
    """Without the definitions, a subagent's scopes are known only to be among its parent's."""
    if (context.user, context.grant_id) != (sender.user, sender.grant_id):
        return (
            f"the user {context.user} and grant {context.grant_id}, not {sender.user} and {sender.grant_id}"
        )
    has, given = set(context.scopes), set(sender.scopes)
    if not (has == given if exact else has <= given):
        return f"the scopes {sorted(has)}, although the sender had {sorted(given)}"
    if sender.trace_id and context.trace_id != sender.trace_id:
        return f"the trace {context.trace_id}, not {sender.trace_id}"
    return None
