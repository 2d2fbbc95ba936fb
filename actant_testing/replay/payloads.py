"""Reads recorded payloads, and says where two of them differ."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import (
    ActivitySerializationContext,
    DataConverter,
    SerializationContext,
    WorkflowSerializationContext,
)

from actant_testing.replay.loader import History
from actant_testing.replay.replayer import NAMESPACE
from actant_testing.replay.steps import Step

REDACTED = "[redacted]"
"""Recorded in place of a text. It equals whatever the code makes of it."""

_ABSENT = object()


async def undo_codec(converter: DataConverter, history: History, steps: Sequence[Step]) -> None:
    """Give the steps their payloads as the code saw them: encrypted twice, equal inputs would differ."""
    if not converter.payload_codec and not converter.external_storage:
        return
    for step in steps:
        own = converter.with_context(_context(history, step))
        step.inputs = step.inputs and await _decode(own, step.inputs)
        step.result = step.result and await _decode(own, step.result)


async def _decode(converter: DataConverter, payloads: Sequence[Payload]) -> list[Payload]:
    return [raw.payload for raw in await converter.decode(payloads, [RawValue] * len(payloads))]


def _context(history: History, step: Step) -> SerializationContext:
    if step.kind in ("activity", "local activity"):
        scheduled = history.events[step.event - 1].activity_task_scheduled_event_attributes
        return ActivitySerializationContext(
            namespace=NAMESPACE,
            workflow_id=history.workflow_id,
            workflow_type=history.workflow_type,
            activity_id=step.id,
            activity_type=step.name,
            activity_task_queue=scheduled.task_queue.name or history.start.task_queue.name,
            is_local=step.kind == "local activity",
        )
    return WorkflowSerializationContext(namespace=NAMESPACE, workflow_id=step.id or history.workflow_id)


def value_of(payload: Payload) -> Any:
    """The JSON value, or else the bytes."""
    encoding = payload.metadata.get("encoding", b"")
    if encoding.startswith(b"json/"):
        return json.loads(payload.data)
    return None if encoding == b"binary/null" else payload.data


def json_payload(value: object) -> Payload:
    return Payload(
        metadata={"encoding": b"json/plain"}, data=json.dumps(value, separators=(",", ":")).encode()
    )


def difference(recorded: Sequence[Payload], now: Sequence[Payload]) -> tuple[str, str] | None:
    """The first part that differs, on each side, as in `input.order.amount = 42`."""
    if [payload.data for payload in recorded] == [payload.data for payload in now]:
        return None
    # Some servers record a result of None as no result at all.
    old, new = ([value_of(payload) for payload in side] or [None] for side in (recorded, now))
    return _difference("", old[0], new[0]) if len(old) == len(new) == 1 else _difference("", old, new)


def _difference(path: str, old: Any, new: Any) -> tuple[str, str] | None:
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(f"{path}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list):
        pairs = enumerate(zip_longest(old, new, fillvalue=_ABSENT))
        parts = [(f"{path}[{index}]", *pair) for index, pair in pairs]
    elif _alike(old, new):
        return None
    else:
        return _show(path, old), _show(path, new)
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _alike(old: Any, new: Any) -> bool:
    if old == new:
        return isinstance(old, bool) == isinstance(new, bool)  # True == 1
    both_nan = old != old and new != new
    return bool(both_nan or (old == REDACTED and isinstance(new, str)))


def _show(path: str, value: Any) -> str:
    if value is _ABSENT:
        return f"{path} absent"
    return f"{path} = {json.dumps(value, ensure_ascii=False, default=repr)}"
