"""One thread's rows in one SQL transaction: each is fetched once, and changes are sent together."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ClauseElement

from actant.identity import ThreadKey
from actant.runtime.stores.records import CallRecord, Entry, InboundRecord, RunRecord, ThreadRecord
from actant.runtime.stores.sql import queries
from actant.runtime.stores.sql.conversion import (
    CALL,
    ENTRY,
    INBOUND,
    RUN,
    THREAD,
    Kind,
    R,
    key_columns,
    searchable,
)
from actant.runtime.stores.sql.transaction import Transaction

_Slot = tuple[Kind[Any], object]
_THE_THREAD: _Slot = (THREAD, None)


class SqlRows:
    def __init__(self, transaction: Transaction, key: ThreadKey, *, writable: bool) -> None:
        self.key = key
        self._transaction = transaction
        self._writable = writable
        self._scope = key_columns(key)
        # A record, None for one that is known not to exist, or a document that nobody has asked for yet.
        self._known: dict[_Slot, Any] = {}
        self._unsent: dict[Kind[Any], dict[object, Any]] = {}

    def thread(self) -> ThreadRecord | None:
        return self._one(THREAD, None, queries.THREAD)

    def put_thread(self, thread: ThreadRecord) -> None:
        self._put(THREAD, None, thread)

    def inbound(self, message_id: str) -> InboundRecord | None:
        return self._one(INBOUND, message_id, queries.INBOUND_THREAD, _THE_THREAD, id=searchable(message_id))

    def put_inbound(self, inbound: InboundRecord) -> None:
        self._put(INBOUND, inbound.id, inbound)

    def run(self, run_id: str) -> RunRecord | None:
        return self._one(RUN, run_id, queries.RUN_THREAD, _THE_THREAD, run_id=searchable(run_id))

    def runs(self) -> Sequence[RunRecord]:
        return self._many(RUN, queries.RUNS)

    def put_run(self, run: RunRecord) -> None:
        self._put(RUN, run.id, run)

    def call(self, call_id: str) -> CallRecord | None:
        return self._one(CALL, call_id, queries.CALL, id=searchable(call_id))

    def calls(self, run_id: str | None = None, turn: int | None = None) -> Sequence[CallRecord]:
        if run_id is None:
            return self._many(CALL, queries.THREAD_CALLS)
        query = queries.RUN_CALLS if turn is None else queries.TURN_CALLS
        return self._many(CALL, query, run_id=searchable(run_id), turn=turn)

    def put_calls(self, *calls: CallRecord) -> None:
        for call in calls:
            self._put(CALL, call.id, call)

    def entries(self, start: int = 0) -> Sequence[Entry]:
        return self._many(ENTRY, queries.ENTRIES, start=start)

    def turn(self, run_id: str, turn: int) -> Entry | None:
        if ENTRY in self._unsent:
            self.flush()
        also = ((RUN, run_id), _THE_THREAD)
        return self._one(
            ENTRY, (run_id, turn), queries.TURN_RUN_THREAD, *also, run_id=searchable(run_id), turn=turn
        )

    def append(self, *entries: Entry) -> None:
        for entry in entries:
            self._known.pop((ENTRY, (entry.run_id, entry.turn)), None)
            # Never merged with another entry: it is for the database's constraints to refuse a double.
            self._changes(ENTRY)[object()] = entry

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        self._transaction.put(
            {
                kind.table: [{**self._scope, **kind.to_row(record)} for record in records.values()]
                for kind, records in unsent.items()
            }
        )

    def _one(
        self, kind: Kind[R], name: object, query: ClauseElement, *also: _Slot, **values: object
    ) -> R | None:
        slot = (kind, name)
        if slot not in self._known:
            [documents] = self._transaction.fetch(query, {**self._scope, **values})
            for fetched, document in zip((slot, *also), documents, strict=True):
                self._known.setdefault(fetched, document)
        if isinstance(self._known[slot], str):
            self._known[slot] = kind.from_document(self._known[slot])
        record: R | None = self._known[slot]
        return record

    def _many(self, kind: Kind[R], query: ClauseElement, **values: object) -> list[R]:
        if kind in self._unsent or (query is queries.THREAD_CALLS and RUN in self._unsent):
            self.flush()
        rows = self._transaction.fetch(query, {**self._scope, **values})
        return [kind.from_document(document) for (document,) in rows]

    def _put(self, kind: Kind[R], name: object, record: R) -> None:
        self._changes(kind)[name] = self._known[kind, name] = record

    def _changes(self, kind: Kind[R]) -> dict[object, R]:
        if not self._writable:
            raise RuntimeError("rows can be changed under `write`, not under `read`")
        return self._unsent.setdefault(kind, {})
