"""Alembic revisions. Each has `upgrade(op)` and never changes once it is released."""
