"""What a driver's error means to the runtime."""

import sqlite3

from sqlalchemy.exc import DBAPIError

from actant.errors import ActantError, StoreConflictError, StoreUnavailableError
from actant.terminal import printable

_TAKEN = ("23505", "SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE")
_NO_SUCH_TABLE_OR_COLUMN = ("42P01", "42703")
_NO_PRIVILEGE = "42501"
# PostgreSQL's classes for bad data, constraints, bad statements and fixed limits, and their like in SQLite.
_PERMANENT = ("22", "23", "42", "54", "SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_TOOBIG")


class SchemaError(ActantError):
    """The database's tables are missing, or belong to another release."""


def translate(error: Exception, database: str) -> ActantError:
    """Whatever is not known to be the statement's own fault counts as an outage, and is retried."""
    cause = (isinstance(error, DBAPIError) and error.orig) or error
    code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None) or ""
    # Later lines quote the statement's values, which are users' content.
    detail = printable(str(cause).partition("\n")[0], 300) or type(cause).__name__
    if code in _TAKEN:
        return StoreConflictError(f"the write clashes with a stored row: {detail}")
    if code in _NO_SUCH_TABLE_OR_COLUMN or (isinstance(cause, sqlite3.Error) and "no such " in detail):
        return SchemaError(f"database {database} lacks this release's tables: run `actant db upgrade`")
    unbindable = isinstance(cause, OverflowError | UnicodeEncodeError)
    if unbindable or (code.startswith(_PERMANENT) and code != _NO_PRIVILEGE):
        return ActantError(f"database {database} refused a statement: {detail}")
    return StoreUnavailableError(f"database {database} is unavailable: {detail}")
