"""Tells the record of a run as one timeline."""

import json
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator

from actant.content import to_text
from actant.identity import ThreadKey
from actant.runtime.stores.records import CallRecord, RunRecord
from actant_testing.record import Effect, Incident, Record, RequestSeen
from actant_testing.reports.timeline import Moment, MomentKind

_Line = tuple[int, float, MomentKind, str, str, str | None]
"""When, in order and in time; the kind, lane and text; the call that it concerns."""

_OWN_LANES = ("user", "model", "thread", "clock", "handler")
_INCIDENTS: dict[str, tuple[MomentKind, str]] = {
    "crash": ("fault", "CRASH"),
    "store_error": ("fault", "STORE ERROR"),
    "pause": ("fault", "PAUSE past its timeout"),
    "cancel": ("fault", "CANCEL"),
    "delay": ("fault", "DELAY"),
    "connection_refused": ("fault", "CONNECTION REFUSED"),
    "lost_response": ("fault", "RESPONSE LOST"),
    "server_error": ("fault", "HTTP 500"),
    "rate_limit": ("fault", "HTTP 429"),
    "slow": ("fault", "SLOW RESPONSE"),
    "temporal_error": ("fault", "TEMPORAL ERROR"),
    "terminate": ("fault", "TERMINATE"),
    "wrong_database": ("fault", "WRONG DATABASE"),
    "wake": ("fault", "wakes"),
    "interrupted": ("fault", "is cancelled, its heartbeats having been lost"),
    "timeout": ("time", "timed out"),
    "mark": ("effect", "reached"),
}


def tell(record: Record, suspects: Collection[str] = ()) -> list[Moment]:
    """`suspects` are ids of calls."""
    story = _Story(record)
    lines = sorted(story.lines(), key=lambda line: line[0])
    stamps = [line[0] for line in lines]
    untils = {start: bisect_right(stamps, end) - (end != math.inf) for start, end in story.ends.items()}
    return [
        Moment(
            time,
            kind,
            lane,
            text,
            call_id in suspects and kind in ("effect", "result"),
            untils.get((at, call_id)),
        )
        for at, time, kind, lane, text, call_id in lines
    ]


class _Story:
    def __init__(self, record: Record) -> None:
        self._record = record
        self.ends: dict[tuple[int, str | None], float] = {}
        """When each thing that lasts ended, by its start and its call. `lines` fills it."""
        self._first = record.sent[0].thread if record.sent else None
        calls = {change.row.id: change.row for change in record.changes if isinstance(change.row, CallRecord)}
        names = {call.id: self._of(call.thread, call.provider_id or call.name) for call in calls.values()}
        repeats, so_far = Counter([*names.values(), *_OWN_LANES]), Counter[str]()
        self._lanes = {}
        for call_id, name in names.items():
            so_far[name] += 1
            self._lanes[call_id] = name if repeats[name] == 1 else f"{name} #{so_far[name]}"

    def _of(self, thread: ThreadKey, lane: str) -> str:
        if thread == self._first:
            return lane
        return f"{thread.agent_id if thread.thread_id.startswith('sub_') else thread.thread_id}: {lane}"

    def lines(self) -> Iterator[_Line]:
        record = self._record
        for sent in record.sent:
            yield (
                sent.at,
                sent.time,
                "input",
                self._of(sent.thread, "user"),
                f'sends "{sent.message.content[:300]}"',
                None,
            )
        for each in record.resolutions:
            text = f"{each.action} {self._lanes.get(each.call_id)}: {each.outcome}"
            yield each.at, each.time, "input", "user", text, each.call_id
        for seen in record.attempts:
            text = seen.label + (f", attempt {seen.number}" if seen.number > 1 else "")
            text += f" failed: {seen.error}" if seen.error else ""
            yield seen.at, seen.time, "step", f"worker {seen.worker}", text, seen.call_id
        for request in record.requests:
            text = f"the fallback {_answer(request)}" if request.fallback else _answer(request)
            yield request.at, request.time, "model", self._of(request.thread, "model"), text, None
        for effect in (*record.effects, *record.undos):
            yield from self._effect(effect)
        for sent_out in record.outgoing:
            lane = self._lanes.get(sent_out.call, "handler")
            yield sent_out.at, sent_out.time, "effect", lane, sent_out.describe(), sent_out.call
        yield from map(self._incident, record.incidents)
        yield from self._changes()

    def _effect(self, effect: Effect) -> Iterator[_Line]:
        lane, what = self._lanes.get(effect.call_id, effect.tool), "undo" if effect.undo else "body"
        text = f"{what} starts: {effect.tool}({_cut(to_text(effect.arguments)[1:-1], 300)})"
        end_at = effect.ended[0] if effect.ended else self._record.attempts[effect.attempt].given_up_at
        self.ends[effect.at, effect.call_id] = end_at or math.inf
        yield effect.at, effect.time, "effect", lane, text, effect.call_id
        if effect.ended:
            end = f"raises {effect.error}" if effect.error else f"returns {to_text(effect.value)[:300]}"
            yield *effect.ended, "effect", lane, f"{what} {end}", effect.call_id

    def _incident(self, incident: Incident) -> _Line:
        at, time, text = incident.at, incident.time, incident.text
        attempt = None if incident.attempt is None else self._record.attempts[incident.attempt]
        if incident.kind == "wait":
            return at, time, "time", "clock", f"{text} pass", None
        if incident.kind == "handler":
            return at, time, "result", "handler", text, None
        if incident.kind == "client_fault":
            kind_of_fault, _, point = text.partition(" ")
            return at, time, "fault", "user", f"{_INCIDENTS[kind_of_fault][1]} {point}", None
        if incident.kind == "outage":
            return at, time, "fault", "clock", text, None
        if incident.kind == "recovery":
            return at, time, "step", "thread", f"recovery {text}", None
        if attempt is None:
            if incident.kind == "crash":
                worker = sum(other.kind == "crash" and other.at <= at for other in self._record.incidents)
                return at, time, "fault", f"worker {worker}", "CRASH", None
            return at, time, "input", "user", f"{incident.kind} {self._lanes.get(text, text)}".strip(), None
        kind, words = _INCIDENTS[incident.kind]
        if kind != "fault":
            return (
                at,
                time,
                kind,
                self._lanes.get(attempt.call_id or "", "model"),
                f"{words} {text}".strip(),
                None,
            )
        if incident.kind == "pause":
            wakes = (each for each in self._record.incidents if each.kind == "wake" and each.at > at)
            if wake := next((each for each in wakes if each.attempt == incident.attempt), None):
                self.ends[at, attempt.call_id] = wake.at
        text = f"{words} at {text}" if text else f"{attempt.label} {words}"
        return at, time, kind, f"worker {attempt.worker}", text, attempt.call_id

    def _changes(self) -> Iterator[_Line]:
        told: dict[str, str] = {}
        waiting_since: dict[str, int] = {}
        for change in self._record.changes:
            row = change.row
            if isinstance(row, CallRecord):
                kind, text = _state(row)
                if kind == "wait":
                    self.ends[waiting_since.setdefault(row.id, change.at), row.id] = math.inf
                elif row.id in waiting_since:
                    self.ends[waiting_since.pop(row.id), row.id] = change.at
                if text and told.get(row.id) != text:
                    told[row.id] = text
                    yield change.at, change.time, kind, self._lanes[row.id], text, row.id
            elif isinstance(row, RunRecord) and row.outcome:
                text = f"run {row.number} {row.outcome}" + (f": {row.error}" if row.error else "")
                yield change.at, change.time, "result", self._of(change.thread, "thread"), text, None


def _answer(seen: RequestSeen) -> str:
    if seen.response is None:
        return f"fails: {seen.error}" if seen.error else "is asked, and does not answer"
    calls = [f"{call.name}({_arguments(call.arguments)})" for call in seen.response.tool_calls[:20]]
    said = [f'says "{seen.response.content[:300]}"'] if seen.response.content or not calls else []
    return "; ".join([*said, *([f"calls {', '.join(calls)}"] if calls else [])])


def _arguments(arguments: object) -> str:
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, default=str, ensure_ascii=False)[1:-1]
    return _cut(arguments, 100)


def _cut(text: str, most: int) -> str:
    return text[:most] + "..." * (len(text) > most)


def _state(call: CallRecord) -> tuple[MomentKind, str]:
    if call.reversal and not call.reversal.state.open:
        return "result", f"reversal: {call.reversal.state} {call.reversal.detail}".strip()
    if call.result:
        return "result", f"{call.result.reason or call.state}: {call.result.content[:300]}"
    if call.state == "waiting" and call.wait:
        return "wait", f"waits for {call.wait.kind}: {call.wait.prompt[:300]}"
    return "result", ""
