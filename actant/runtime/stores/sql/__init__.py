"""The stores on PostgreSQL and SQLite."""

from actant.runtime.stores.sql.errors import SchemaError
from actant.runtime.stores.sql.stores import SqlStores

__all__ = ["SchemaError", "SqlStores"]
