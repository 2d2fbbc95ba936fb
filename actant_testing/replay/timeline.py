"""A history as the moments that every kind of report shows."""

from collections.abc import Collection, Iterator, Sequence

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
    lines: list[_Line] = [
        (event.event_id, "input", "signal", name)
        for event in history.events
        if (name := event.workflow_execution_signaled_event_attributes.signal_name)
    ]
    for step in steps:
        if exchange := exchanges.get(step.event):
            lines.extend(_of_exchange(exchange))
        else:
            lines.append((step.event, "time" if step.kind == "timer" else "step", "workflow", str(step)))
    times = [event.event_time.ToMilliseconds() for event in history.events]
    return [
        Moment(
            max(times[event - 1] - times[0], 0) / 1000,
            kind,
            lane,
            f"event {event}: {text}",
            event in suspects,
        )
        for event, kind, lane, text in sorted(lines, key=lambda line: line[0])
    ]


def _of_exchange(exchange: Exchange) -> Iterator[_Line]:
    step, output = exchange.step, exchange.output or {}
    is_turn = step.name == "run_turn"
    lane = exchange.call.tool if exchange.call else "model" if is_turn else "workflow"
    if step.kind == "activity":
        yield step.event, "effect" if exchange.call else "step", lane, step.name
    if not step.ended:
        return
    if exchange.output is None:
        yield step.ended, "fault", lane, f"{step.name} did not complete"
    elif is_turn:
        calls = ", ".join(call.tool for call in exchange.calls)
        said = output.get("outage") or output.get("stop_reason") or (f"calls {calls}" if calls else "replies")
        yield step.ended, "model", lane, f"turn {exchange.turn}: {said}"
    elif output.get("state") == "waiting":
        yield step.ended, "wait", lane, f"{step.name}: waiting ({output['wait']})"
    else:
        outcome = output.get("reason") or output.get("state") or output.get("outcome")
        kind: MomentKind = "result" if output.get("next") == "done" else "step"
        yield step.ended, kind, lane, f"{step.name}: {outcome}" if outcome else step.name
