"""A durable agent runtime on Temporal."""
