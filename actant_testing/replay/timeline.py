"""A history as the moments and the transcript that every kind of report shows."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from actant.content import JsonObject
from actant_testing.replay.loader import History
from actant_testing.replay.steps import Step
from actant_testing.replay.threads.conversation import Conversation, Exchange
from actant_testing.reports.timeline import Moment, MomentKind

_Line = tuple[int, MomentKind, str, str]


def moments(
    history: History,
    steps: Sequence[Step],
    conversation: Conversation | None,
    suspects: Collection[int | None],
) -> list[Moment]:
    exchanges = {exchange.step.event: exchange for exchange in conversation.exchanges} if conversation else {}
    lanes = _lanes(conversation) if conversation else {}
    lines: list[_Line] = [
        (event.event_id, "input", "signal", name)
        for event in history.events
        if (name := event.workflow_execution_signaled_event_attributes.signal_name)
    ]
    for step in steps:
        if exchange := exchanges.get(step.event):
            lines.extend(_of_exchange(exchange, lanes))
        else:
            lines.append((step.event, "time" if step.kind == "timer" else "step", "workflow", str(step)))
    times = [event.event_time.ToMilliseconds() for event in history.events]
    lines.sort(key=lambda line: line[0])
    untils = _untils(lines)
    return [
        Moment(
            max(times[event - 1] - times[0], 0) / 1000,
            kind,
            lane,
            f"event {event}: {text}",
            event in suspects,
            untils.get(index),
        )
        for index, (event, kind, lane, text) in enumerate(lines)
    ]


def outline(conversation: Conversation) -> Iterator[JsonObject]:
    """The messages that the history tells of, shaped as `Message.to_dict` shapes them, without their texts."""
    for exchange in conversation.exchanges:
        if exchange.output is None:
            continue
        if exchange.step.name == "start_run":
            yield from ({"role": "user"} for _ in exchange.input.get("message_ids", ()))
        elif exchange.step.name == "run_turn" and not _no_answer(exchange.output):
            calls = [{"id": c.id, "name": c.tool, "arguments": c.arguments} for c in exchange.calls]
            yield {"role": "assistant", "tool_calls": calls}
            for call in exchange.calls:
                if call.progress and (last := call.progress[-1][1]).get("next") == "done":
                    status = {"status": last.get("state"), "reason": last.get("reason")}
                    yield {"role": "tool", "tool_call_id": call.id, **status}


def _no_answer(output: JsonObject) -> object:
    return output.get("outage") or output.get("stop_reason")


def _lanes(conversation: Conversation) -> dict[str, str]:
    """A lane for each call, by its id."""
    repeats, so_far, lanes = Counter(call.tool for call in conversation.calls), Counter[str](), {}
    for call in conversation.calls:
        so_far[call.tool] += 1
        lanes[call.id] = call.tool if repeats[call.tool] == 1 else f"{call.tool} #{so_far[call.tool]}"
    return lanes


def _untils(lines: Sequence[_Line]) -> dict[int, int]:
    """A wait or a body lasts until the next line of its lane."""
    untils, following = {}, dict[str, int]()
    for index, (_, kind, lane, _) in reversed(list(enumerate(lines))):
        if kind in ("wait", "effect"):
            untils[index] = following.get(lane, len(lines))
        following[lane] = index
    return untils


def _of_exchange(exchange: Exchange, lanes: Mapping[str, str]) -> Iterator[_Line]:
    step, output = exchange.step, exchange.output or {}
    is_turn = step.name == "run_turn"
    lane = lanes[exchange.call.id] if exchange.call else "model" if is_turn else "workflow"
    if step.kind == "activity":
        yield step.event, "effect" if exchange.call else "step", lane, step.name
    if not step.ended:
        return
    if exchange.output is None:
        yield step.ended, "fault", lane, f"{step.name} did not complete"
    elif is_turn:
        calls = ", ".join(call.tool for call in exchange.calls)
        said = _no_answer(output) or (f"calls {calls}" if calls else "replies")
        yield step.ended, "model", lane, f"turn {exchange.turn}: {said}"
    elif output.get("state") == "waiting":
        yield step.ended, "wait", lane, f"{step.name}: waiting ({output['wait']})"
    else:
        outcome = output.get("reason") or output.get("state") or output.get("outcome")
        kind: MomentKind = "result" if output.get("next") == "done" else "step"
        yield step.ended, kind, lane, f"{step.name}: {outcome}" if outcome else step.name
