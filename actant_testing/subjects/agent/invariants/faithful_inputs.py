"""A body gets the model's arguments, the model gets the transcript, and what the model said is what is stored."""

from collections.abc import Iterator

from actant.providers import ModelResponse
from actant.runtime.hooks import TurnRequest
from actant.runtime.stores.records import CallRecord, Entry, RunRecord
from actant.tools.context import ToolContext
from actant.workflows import ActivityContext
from actant_testing.definitions import DeclaredAgent
from actant_testing.record import HookSeen, RequestSeen
from actant_testing.subjects.agent.invariants.facts import Complaint, Facts
from actant_testing.subjects.agent.invariants.reference import runs, views
from actant_testing.subjects.agent.invariants.reference.values import same_arguments, same_text


def check(facts: Facts) -> Iterator[Complaint]:
    for key, state in facts.record.threads.items():
        if (agent := facts.agent(key)) is None:
            continue
        for run in state.runs:
            yield from ((why, None) for why in _wrong_turns(facts, run))
            for seen in facts.requests_of_run[run.id]:
                if why := _wrong_request(facts, agent, seen) or _lacks_leave(facts, seen):
                    yield why, None
            for gate in runs.hooks_of(facts, run, "gate"):
                if why := _wrong_gate(facts, run, gate):
                    yield why, None
        for call in state.calls:
            yield from ((f"{facts.name(call.id)} {why}", call.id) for why in _wrong_inputs(facts, call))


def _wrong_turns(facts: Facts, run: RunRecord) -> Iterator[str]:
    answers: dict[int, list[ModelResponse]] = {}
    for seen in facts.requests_of_run[run.id]:
        if seen.response:
            answers.setdefault(seen.run_turn, []).append(seen.response)
    for number, (_, entry) in enumerate(facts.turns[run.id], 1):
        if not any(_is_answer(entry, answer) for answer in answers.get(number, ())):
            yield f"turn {number} of a run is stored as something that the model did not say"
        for made in entry.message.tool_calls:
            call = facts.calls[made.id]
            if (call.name, call.arguments, call.provider_id) != (made.name, made.arguments, made.provider_id):
                yield f"{facts.name(call.id)} is one call in the transcript and another in its row"


def _is_answer(entry: Entry, answer: ModelResponse) -> bool:
    message = entry.message
    return (
        same_text(message.content, answer.content)
        and entry.usage == answer.usage
        and entry.stop_reason == (answer.stop_reason or ("tool_calls" if answer.tool_calls else "stop"))
        and bool(message.provider_data) == bool(answer.provider_data)
        and len(message.tool_calls) == len(answer.tool_calls)
        and all(
            same_text(stored.name, made.name)
            and same_text(stored.provider_id, made.id or "")
            and same_arguments(stored.arguments, made.arguments)
            for stored, made in zip(message.tool_calls, answer.tool_calls, strict=True)
        )
    )


def _wrong_request(facts: Facts, agent: DeclaredAgent, seen: RequestSeen) -> str | None:
    request, hooks = seen.request, facts.hooks_of_attempt[seen.attempt]
    if views.is_summary(seen):
        return (
            None if agent.view_tokens else "the model was asked for a summary, although its agent has no view"
        )
    extra = request.instructions.removeprefix(
        agent.instructions.lstrip() if agent.has_output else agent.instructions
    )
    if (
        len(extra) + len(agent.instructions.strip()) > len(request.instructions)
        or bool(extra) != agent.has_output
    ):
        return "the model did not get its instructions"
    if [spec.name for spec in request.tools] != list(agent.tools):
        return "the model was not offered its agent's tools"
    found = {each.given[0]: each.value for each in hooks if each.hook == "media" and each.at < seen.at}
    if request.media != {media: found.get(media) for message in request.messages for media in message.media}:
        return "the model did not get the media that the resolver gave"
    if held := views.unremedied(facts, seen):
        return f"the model refused a request with {held}, and was not asked again with less"
    if views.came_back(facts, seen):
        return "the model got messages that an earlier view had left out"
    why = views.wrong_view(facts, agent, seen, found)
    return why and f"for turn {seen.run_turn} the {'fallback ' * seen.fallback}model got {why}"


def _lacks_leave(facts: Facts, seen: RequestSeen) -> str | None:
    declared = facts.declared(seen.thread)
    if not (declared and declared.has_gate):
        return None
    earlier = (each for each in reversed(facts.hooks_of_attempt[seen.attempt]) if each.at < seen.at)
    gate = next((each for each in earlier if each.hook == "gate"), None)
    refused = gate is None or gate.error or gate.value is not None
    return "the model was asked without the gate's leave" if refused else None


def _wrong_gate(facts: Facts, run: RunRecord, gate: HookSeen) -> str | None:
    asked, turn = gate.given[0], facts.record.attempts[gate.attempt].turn or 0
    before = sum(
        len(facts.turns[each.id]) for each in facts.record.threads[gate.thread].runs[: run.number - 1]
    )
    if not (isinstance(asked, TurnRequest) and isinstance(asked.context, ActivityContext) and asked.usage):
        return "the gate was not given a whole TurnRequest"
    if (asked.thread, asked.turn, asked.context.run_id) != (gate.thread, turn - before, run.id):
        return "the gate was asked about another turn"
    if asked.thread_turn != turn:
        return f"the gate was told of turn {asked.thread_turn} of the thread, not {turn}"
    used = sum(entry.usage.output_tokens for _, entry in facts.turns[run.id][: asked.turn - 1] if entry.usage)
    summarized = any(map(views.is_summary, facts.requests_of_run[run.id]))
    return (
        None if asked.usage.output_tokens == used or summarized else "the gate was not told the run's usage"
    )


def _wrong_inputs(facts: Facts, call: CallRecord) -> Iterator[str]:
    for attempt in facts.attempts_of_call[call.id]:
        for seen in facts.hooks_of_attempt[attempt]:
            if seen.hook == "validator" and seen.given[0] != call.arguments:
                yield "was checked with other arguments than the model's"
            elif seen.hook.endswith("policy"):
                asked = seen.given[0]
                if asked.tool != call.name or not _is_context_of(asked.context, call):
                    yield "had its policy asked about another call"
    first_policies = {seen.attempt: seen for seen in reversed(facts.policies[call.id])}
    if not all(seen.validated for seen in first_policies.values()):
        yield "had its policy asked about other arguments"
    for inquiry in facts.inquiries[call.id]:
        if not (inquiry.validated and _is_context_of(inquiry.context, call)):
            yield "has a reconcile that was asked about another call"
    for effect in (*facts.effects[call.id], *facts.undos[call.id]):
        what = "undo" if effect.undo else "body"
        if effect.tool != call.name or not effect.validated:
            yield f"has a {what} that did not get the model's arguments"
        if not _is_context_of(effect.context, call):
            yield f"has a {what} that got the context of another call"
        returned = call.result.content if effect.undo and call.result and call.state == "completed" else None
        if effect.context.result != returned:
            yield f"has a {what} whose ctx.result is {effect.context.result!r}, not {returned!r}"
    if call.wait and call.wait.child:
        task = {"agent": call.wait.child.agent_id, "message": call.wait.prompt}
        if task != call.arguments:
            yield "gave another task, or gave it to another agent, than the model said"


def _is_context_of(context: ToolContext, call: CallRecord) -> bool:
    given = context.agent_id, context.thread_id, context.run_id, context.call_id
    return given == (call.thread.agent_id, call.thread.thread_id, call.run_id, call.id)
