"""Lays a timeline out in lanes and columns.

Most moments share one virtual instant and a wait may last days, so the axis is not to scale: each moment has a
column, in order, and each jump of the clock has one more.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from actant.calls import Reason, RunOutcome
from actant.durations import format_seconds
from actant_testing.reports.timeline import Moment, abridge

_HEAD, _TAIL = 40, 80
_SHORTEST_JUMP = 0.95  # a real server's steps take milliseconds, which are not worth a column
_LONGEST_LABEL = 22
_CLOCK = "clock"
_RANKS = {"input": 0, "model": 1, "effect": 2, "wait": 2, "result": 3}
_WORKERS, _THREADS = 4, 5
_LANES_IN_SIGHT = 14
_UNSUCCESSFUL = {*Reason, *RunOutcome} - {RunOutcome.COMPLETED}

_VERB = re.compile(r"(body|undo) (starts|returns|raises)|waits(?= for)")
_PREAMBLE = re.compile(r"^(event \d+: )?((?:run|turn) \d+:? |\w+_\w+: |.*/(?=\w+:[\d.]+))?")
_DETAIL = re.compile(r""": |:\d| at | past | "|\(|(?<=^calls) |(?<=^approve) |(?<=^reject) |(?<=^answer) """)
_SHORT = {
    "start_run": "start",
    "run_turn": "turn",
    "admit_tool": "admit",
    "execute_tool": "execute",
    "resolve_tool": "resolve",
    "compensate_tool": "undo",
    "finalize_tool_group": "collect",
    "finalize_run": "finish",
    "apply_thread_cancellation": "cancel",
}


@dataclass
class Column:
    """A moment, or else a break in the axis: time that passes, or moments that were left out."""

    number: int
    moment: Moment | None
    label: str
    time: str
    """Set where the clock shows something new."""
    room: int = 0
    """The first column into which its label may not reach."""
    until: int = 0
    """The column at which its bar ends, if it has one."""

    @property
    def classes(self) -> str:
        if self.moment is None:
            return ""
        failed = self.moment.kind == "result" and self.label in _UNSUCCESSFUL
        return self.moment.kind + " bad" * failed + " suspect" * self.moment.suspect


@dataclass
class Lane:
    name: str
    columns: list[Column] = field(default_factory=list)

    @property
    def rank(self) -> int:
        """People and the model at the top, then the calls, then the workers."""
        if self.name.rpartition(": ")[2] in ("thread", "workflow"):
            return _THREADS
        return min(_RANKS.get(each.moment.kind, _WORKERS) for each in self.columns if each.moment)


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    lanes: list[Lane]

    @property
    def notable(self) -> Column | None:
        """The first suspect, or else the first fault."""
        suspects = (each for each in self.columns if each.moment and each.moment.suspect)
        faults = (each for each in self.columns if each.moment and each.moment.kind == "fault")
        return next(suspects, None) or next(faults, None)


def lay_out(moments: Sequence[Moment]) -> Chart:
    columns = _columns(moments)
    lanes: dict[str, Lane] = {}
    next_break = len(columns) + 1
    for column in reversed(columns):
        if column.moment is None:
            next_break = column.number
            continue
        later = lanes.setdefault(column.moment.lane, Lane(column.moment.lane)).columns
        column.room = min(next_break, later[0].number) if later else next_break
        later.insert(0, column)
        if column.moment.kind == "fault":  # its line crosses every lane
            next_break = column.number
    ordered = sorted(lanes.values(), key=lambda lane: (lane.rank, lane.columns[0].number))
    if len(ordered) > _LANES_IN_SIGHT:  # the calls would push the workers, and so the crashes, out of sight
        ordered.sort(key=lambda lane: _RANKS["model"] < lane.rank < _WORKERS)
    return Chart(columns, ordered)


def _columns(moments: Sequence[Moment]) -> list[Column]:
    columns: list[Column] = []
    placed: dict[int, Column] = {}
    now, unshown = 0.0, "0s"

    def add(moment: Moment | None, label: str, time: str = "") -> Column:
        columns.append(Column(len(columns) + 1, moment, label, time))
        return columns[-1]

    last = max((index for index, moment in enumerate(moments) if moment.lane != _CLOCK), default=-1)
    for index, left_out in abridge(moments, _HEAD, _TAIL):
        moment = moments[index]
        if left_out:
            add(None, f"{left_out:,} more")
        if moment.lane == _CLOCK:
            if index > last:  # an earlier wait shows as a jump to the moment after it
                add(None, f"+{moment.text.removesuffix(' pass')}")
            continue
        if moment.time - now >= _SHORTEST_JUMP:
            add(None, f"+{format_seconds(round(moment.time - now))}")
            now, unshown = moment.time, format_seconds(round(moment.time))
        placed[index], unshown = add(moment, _label(moment), unshown), ""
    indexes = list(placed)
    for column in placed.values():
        if column.moment and (until := column.moment.until) is not None:
            end = placed[indexes[bisect_right(indexes, until) - 1]].number
            column.until = len(columns) + 1 if until == len(moments) else max(end, column.number + 1)
    return columns


def _label(moment: Moment) -> str:
    """The first words of its text. The list under the chart has the rest."""
    text = moment.text[:200]
    if moment.kind == "fault" and text.endswith(" wakes"):
        return "wakes"
    if verb := _VERB.match(text):
        return verb[0].removeprefix("body ")
    head = _PREAMBLE.sub("", text) if moment.kind == "step" or text.startswith(("event ", "run ")) else text
    words = _DETAIL.split(head, 1)[0].strip()
    words = _SHORT.get(words, words)
    return words if len(words) <= _LONGEST_LABEL else f"{words[: _LONGEST_LABEL - 1]}…"
