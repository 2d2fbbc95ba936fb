"""Reads a request body and applies its format's rules. `check` and the fake provider server both use this."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from actant.content import JsonObject
from actant_testing.transcripts.formats import FORMATS
from actant_testing.transcripts.model import Format, Malformed, Part, TranscriptFault, Turn
from actant_testing.transcripts.pairing import Pairing, fault, label


@dataclass(frozen=True)
class Reading:
    turns: list[Turn]
    faults: list[TranscriptFault]
    call_of: dict[Part, Part]
    """The call that each result answers."""


def messages_in(body: JsonObject, key: str) -> object:
    """The transcript in a body, with the shorthands for a single message spelt out."""
    messages = body.get(key)
    if key == "input" and isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    return [messages] if key == "contents" and isinstance(messages, dict) else messages


def read_transcript(format: Format, body: JsonObject, *, allow_pending: bool = False) -> Reading:
    turns, faults = _read_turns(format, messages_in(body, format.key))
    if faults:  # with a message unread, every other finding would be a guess
        return Reading(turns, faults, {})
    pairing = Pairing(format, turns)
    # Such a request holds only the end of a conversation whose start the provider has stored.
    continues = bool(body.get("previous_response_id") or body.get("conversation")) and format.key == "input"
    faults = [
        *_id_faults(format, turns),
        *pairing.faults(allow_pending=allow_pending, allow_orphans=continues),
        *format.own_rules(turns, body),
    ]
    faults.sort(key=lambda found: int(re.sub(r"\D", "", found.where)))
    return Reading(turns, faults, pairing.call_of)


def _read_turns(format: Format, messages: object) -> tuple[list[Turn], list[TranscriptFault]]:
    if not isinstance(messages, list) or not messages:
        return [], [TranscriptFault("malformed", format.key, "this must be a list of at least one message")]
    turns: list[Turn] = []
    faults = []
    for index, message in enumerate(messages):
        where = f"{format.key}[{index}]"
        try:
            turn = _read_turn(format, message, where)
        except Malformed as error:
            faults.append(TranscriptFault("malformed", where, str(error)))
            continue
        if turns and turn.parts and turn.side == turns[-1].side and turn.side in format.joined_sides:
            turns[-1].parts += turn.parts
        else:
            turns.append(turn)
    return turns, faults


def _read_turn(format: Format, message: object, where: str) -> Turn:
    if not isinstance(message, dict):
        raise Malformed("a message must be an object")
    for other in FORMATS.values():
        if other is not format and other.is_own(message):
            raise Malformed(f"this message is in {other.title} form, not {format.title}")
    turn = format.read(message)
    turn.where = where
    for part in turn.parts:
        part.where = where
    return turn


def _id_faults(format: Format, turns: list[Turn]) -> Iterator[TranscriptFault]:
    first_use: dict[str, Part] = {}
    for call in (call for turn in turns for call in turn.of("call")):
        if not call.id:
            if not format.optional_ids:
                yield fault("bad-id", call, f"{label(call)} has no id")
        elif problem := format.id_problem(call.id):
            yield fault("bad-id", call, f"the id of {label(call)} {problem}")
        elif format.unique_ids and (first := first_use.setdefault(call.id, call)) is not call:
            yield fault("bad-id", call, f"the id of {label(call)} is already used in {first.where}")
