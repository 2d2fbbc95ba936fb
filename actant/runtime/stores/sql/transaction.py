"""One transaction on a pooled connection, and how each database locks. All of it runs in a greenlet."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ClauseElement, Connection, Engine, Table

from actant.errors import ActantError
from actant.runtime.stores.sql import queries
from actant.runtime.stores.sql.conversion import Values
from actant.runtime.stores.sql.errors import translate

_BATCH_CHARACTERS = 8_000_000  # larger changes go row by row, since one message to PostgreSQL is limited


@dataclass(frozen=True, slots=True)
class Timeouts:
    hold: float
    """How long a writer may keep its lock in silence."""

    @property
    def wait(self) -> float:
        """For a lock or a connection. Longer than `hold`, so that a waiter outlasts a frozen holder."""
        return 1.5 * self.hold

    @property
    def total(self) -> float:
        return 4 * self.hold


class Transaction:
    """SQLite's. The connection is in autocommit mode, so that what opens the transaction is our choice."""

    connection: Connection

    def __init__(self, engine: Engine, database: str, timeouts: Timeouts) -> None:
        self._engine = engine
        self._database = database
        self._timeouts = timeouts

    @contextmanager
    def connected(self) -> Iterator[None]:
        with self.translating():
            self._connect()
        try:
            yield
        finally:
            with self.translating():
                self.connection.close()

    @contextmanager
    def begun(self, lock: str | None, *, bounded: bool = True) -> Iterator[None]:
        """Write alone among the holders of `lock`, or without one read a snapshot."""
        with self.connected():
            watchdog = self._watch() if bounded else None
            try:
                self.command(self._opening(lock))
                yield
                self.command("COMMIT")
            except BaseException as error:
                self._roll_back(error)
                raise
            finally:
                if watchdog:
                    watchdog.cancel()

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Goes around the driver's work alone, so that a rule's own errors pass unchanged."""
        try:
            yield
        except Exception as error:
            raise translate(error, self._database) from None

    def fetch(self, query: ClauseElement, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        sql, names = queries.compiled(query, self._engine.name)
        rows: Sequence[Sequence[Any]] = self._drive(self._fetching, sql, [values[name] for name in names])
        return rows

    def put(self, changes: Mapping[Table, list[Values]]) -> None:
        for table, rows in changes.items():
            sql, names = queries.compiled(queries.put(table, self._engine.name), self._engine.name)
            self._drive(self._driver.executemany, sql, [[row[name] for name in names] for row in rows])

    def command(self, sql: str) -> None:
        self._drive(self._driver.execute_fetchall, sql)

    def _drive(self, method: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
        """Statements go straight to the driver: `Connection.execute` costs more than the database does."""
        try:
            return self._adapter.run_async(lambda _: method(*arguments))
        except Exception as error:
            raise translate(error, self._database) from None

    def _fetching(self, sql: str, arguments: list[object]) -> Any:
        return self._driver.execute_fetchall(sql, arguments)

    def _roll_back(self, error: BaseException) -> None:
        if self.connection.invalidated:
            return
        if isinstance(error, Exception):
            with suppress(ActantError):
                self.command("ROLLBACK")
                return
        self.connection.invalidate()  # its state is unknown; closing it ends the transaction for certain

    def _connect(self) -> None:
        self.connection = self._engine.connect()
        self._adapter: Any = self.connection.connection.dbapi_connection
        self._driver: Any = self.connection.connection.driver_connection

    def _opening(self, lock: str | None) -> str:
        return "BEGIN" if lock is None else "BEGIN IMMEDIATE"

    def _watch(self) -> asyncio.TimerHandle | None:
        return None


class PostgresTransaction(Transaction):
    def put(self, changes: Mapping[Table, list[Values]]) -> None:
        rows = [row for batch in changes.values() for row in batch]
        if len(rows) < 2 or sum(len(str(row["document"])) for row in rows) > _BATCH_CHARACTERS:
            super().put(changes)
            return
        arrays = {
            queries.array_name(table, column): [row[column] for row in batch]
            for table, batch in changes.items()
            for column in batch[0]
        }
        self.fetch(queries.put_together(*changes), arrays)

    def command(self, sql: str) -> None:
        """Several statements make one round trip."""
        self._drive(self._driver.execute, sql)

    def _fetching(self, sql: str, arguments: list[object]) -> Any:
        return self._driver.fetch(sql, *arguments)

    def _connect(self) -> None:
        super()._connect()
        while self._driver.is_closed():  # the server hung up while this one lay in the pool
            self.connection.invalidate()
            self.connection.close()
            super()._connect()

    def _opening(self, lock: str | None) -> str:
        if lock is None:
            return "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        # An advisory lock needs no row, so it also covers a thread that does not exist yet.
        number = int.from_bytes(hashlib.sha256(f"actant {lock}".encode()).digest()[:8]) >> 1
        hold, wait = (max(1, round(1000 * limit)) for limit in (self._timeouts.hold, self._timeouts.wait))
        return (
            # A stricter level would take its snapshot before the lock, and miss the last holder's work.
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL lock_timeout = {wait};"
            # The server drops a holder that stops talking, or that stops reading a large result.
            f"SET LOCAL idle_in_transaction_session_timeout = {hold};"
            f"SET LOCAL tcp_user_timeout = {hold};"
            f"SELECT pg_advisory_xact_lock({number})"
        )

    def _watch(self) -> asyncio.TimerHandle:
        """Hang up on a server that has gone silent, which fails the statement that waits for it."""
        return asyncio.get_running_loop().call_later(self._timeouts.total, self._driver.terminate)
