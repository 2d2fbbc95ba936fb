"""The world outside the worker: it outlives every crash, decides what runs next, and keeps the record."""
