"""One transaction on a pooled connection, and how each database locks. All of it runs in a greenlet."""

import asyncio
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Engine, Executable, Table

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

    def fetch(self, query: Executable, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        with self.translating():
            return self.connection.execute(query, values).all()

    def put(self, changes: Mapping[Table, list[Values]]) -> None:
        with self.translating():
            for table, rows in changes.items():
                self.connection.execute(queries.put(table, self._engine.name), rows)

    def command(self, sql: str) -> None:
        """Straight to the driver, which for PostgreSQL takes several statements in one round trip."""
        with self.translating():
            adapter: Any = self.connection.connection.dbapi_connection
            adapter.run_async(lambda driver: self._send(driver, sql))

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

    def _opening(self, lock: str | None) -> str:
        return "BEGIN" if lock is None else "BEGIN IMMEDIATE"

    def _send(self, driver: Any, sql: str) -> Any:
        return driver.execute_fetchall(sql)

    def _watch(self) -> asyncio.TimerHandle | None:
        return None


class PostgresTransaction(Transaction):
    def put(self, changes: Mapping[Table, list[Values]]) -> None:
        rows = [row for batch in changes.values() for row in batch]
        if len(rows) < 2 or sum(len(str(row["document"])) for row in rows) > _BATCH_CHARACTERS:
            return super().put(changes)
        arrays = {
            queries.array_name(table, column): [row[column] for row in batch]
            for table, batch in changes.items()
            for column in batch[0]
        }
        with self.translating():
            self.connection.execute(queries.put_together(*changes), arrays)
        return None

    @property
    def _driver(self) -> Any:
        return self.connection.connection.driver_connection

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

    def _send(self, driver: Any, sql: str) -> Any:
        return driver.execute(sql)

    def _watch(self) -> asyncio.TimerHandle:
        """Hang up on a server that has gone silent, which fails the statement that waits for it."""
        return asyncio.get_running_loop().call_later(self._timeouts.total, self._driver.terminate)
