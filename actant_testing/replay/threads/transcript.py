"""Check 2: every call has exactly one result, and no turn began while a group was open."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from actant.workflows.steps import (
    APPLY_THREAD_CANCELLATION,
    FINALIZE_RUN,
    FINALIZE_TOOL_GROUP,
    RUN_TURN,
    Next,
)
from actant_testing.replay.results import Failure, FileResult, OpenCall
from actant_testing.replay.threads.conversation import Call, Conversation, Exchange

_FIX = "the code that recorded this broke the transcript: look at the thread in the store, and mend that code"


def check_transcript(conversation: Conversation, finished: bool, result: FileResult) -> None:
    """`finished` says that the workflow ended by itself, and so owed every call its result."""
    closings: dict[tuple[str, int | None], list[Exchange]] = defaultdict(list)
    for closing in conversation.of(FINALIZE_TOOL_GROUP):
        if closing.output is not None:
            closings[closing.run_id, closing.turn].append(closing)
    repairs = conversation.of(APPLY_THREAD_CANCELLATION)
    ended_runs = {ending.run_id for ending in conversation.of(FINALIZE_RUN)}
    turns = conversation.of(RUN_TURN)
    for index, turn in enumerate(turns):
        if not turn.calls:
            continue
        # A repair lists the run's last group even if that had closed already, and may itself be repeated.
        ids = {call.id for call in turn.calls}
        closers = (
            closings.pop((turn.run_id, turn.turn), []) or [r for r in repairs if ids & {*_results(r)}][:1]
        )
        following = next((later for later in turns[index + 1 :] if later.step.event > turn.step.ended), None)
        if closers or following or finished or turn.run_id in ended_runs:
            result.failures.extend(_check_group(turn, closers, following))
        else:
            result.open_calls.extend(OpenCall(c.event, c.turn, c.tool, _state(c)) for c in turn.calls)
    for closers in closings.values():
        result.failures.extend(_strays(closers, set()))


def _check_group(turn: Exchange, closers: list[Exchange], following: Exchange | None) -> Iterator[Failure]:
    listed = [call_id for closer in closers for call_id in _results(closer)]
    counts = Counter(listed)
    event = closers[-1].step.event if closers else turn.step.ended
    for call in turn.calls:
        if (count := counts[call.id]) != 1:
            summary = f"the call has {count} results" if count else "the call has no result"
            recorded = f"call {call.id} at event {call.event}; results for {', '.join(listed) or 'no call'}"
            yield _failure(summary, recorded, event, call.turn, call.tool)
        elif closers[0].step.name == FINALIZE_TOOL_GROUP.name and not _ended_before(call, event):
            yield _failure(
                "its group closed before the call ended", _state(call), event, call.turn, call.tool
            )
    ids = [call.id for call in turn.calls]
    yield from _strays(closers, set(ids))
    if listed != ids and sorted(listed) == sorted(ids):
        yield _failure("the results are out of order", ", ".join(listed), event, turn.turn)
    if following and (not closers or following.step.event < closers[0].step.event):
        recorded = f"turn {following.turn} began while the calls of turn {turn.turn} were open"
        summary = "a turn began before the last group closed"
        yield _failure(summary, recorded, following.step.event, following.turn, turn.calls[0].tool)


def _strays(closers: list[Exchange], known: set[str]) -> Iterator[Failure]:
    for closer in closers:
        for call_id in _results(closer):
            if call_id not in known:
                yield _failure(
                    "a result has no call", f"a result for {call_id}", closer.step.event, closer.turn
                )


def _results(closer: Exchange) -> list[str]:
    return list((closer.output or {}).get("results", ()))


def _ended_before(call: Call, event: int) -> bool:
    return any(report["next"] == Next.DONE and at < event for at, report in call.progress)


def _state(call: Call) -> str:
    if call.executing:
        return "running"
    report = call.progress[-1][1] if call.progress else {"state": "requested", "next": ""}
    if report["next"] == Next.DONE:
        return f"{report['state']}, but its group is open"
    return f"waiting ({report['wait']})" if report["state"] == "waiting" else str(report["state"])


def _failure(summary: str, recorded: str, event: int, turn: int | None, tool: str | None = None) -> Failure:
    return Failure("transcript", summary, _FIX, recorded, None, event, turn, tool)
