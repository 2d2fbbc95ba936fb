"""Stand-ins for models and tools."""
