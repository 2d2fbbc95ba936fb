"""Records to rows and back. A new optional field of a record needs no change here, and no migration."""

from collections.abc import Callable
from typing import Generic, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Table

from actant.identity import ThreadKey, digest
from actant.runtime.stores.records import CallRecord, Entry, InboundRecord, RunRecord, ThreadRecord
from actant.runtime.stores.sql import models

R = TypeVar("R")
Values = dict[str, object]


class Kind(Generic[R]):
    """One type of record and its table."""

    def __init__(self, record: type[R], table: Table, columns: Callable[[R], Values]) -> None:
        self.table = table
        self._columns = columns
        self._adapter = TypeAdapter(record)

    def to_row(self, record: R) -> Values:
        try:
            document = self._adapter.dump_json(record, warnings="error")
        except ValueError:
            # A list in place of a tuple is harmless, but a row that cannot be read would block its thread.
            document = self._adapter.dump_json(record, warnings=False)
            self._adapter.validate_json(document)
        return {**self._columns(record), "document": document.decode()}

    def from_document(self, document: str) -> R:
        return self._adapter.validate_json(document)


THREAD = Kind(
    ThreadRecord, models.threads, lambda t: {"agent_id": t.key.agent_id, "thread_id": t.key.thread_id}
)
INBOUND = Kind(InboundRecord, models.inbound, lambda inbound: {"id": inbound.id})
RUN = Kind(RunRecord, models.runs, lambda run: {"id": run.id, "number": run.number})
CALL = Kind(
    CallRecord,
    models.calls,
    lambda c: {"id": c.id, "run_id": c.run_id, "turn": c.turn, "ordinal": c.index, "state": str(c.state)},
)
ENTRY = Kind(
    Entry,
    models.entries,
    lambda entry: {
        "position": entry.position,
        "role": str(entry.message.role),
        "run_id": entry.run_id,
        "turn": entry.turn,
        "call_id": entry.message.tool_call_id,
    },
)


def key_columns(key: ThreadKey) -> dict[str, str]:
    return {"tenant": key.tenant, "thread": digest(key.tenant, key.agent_id, key.thread_id)[:32]}


def searchable(name: str) -> str | None:
    """Ids are printable. A driver may refuse other text, so look for NULL instead, which matches nothing."""
    return name if name.isprintable() else None
