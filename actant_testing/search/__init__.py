"""Finds the faults that nobody thought to write a test for."""

from actant_testing.search.exploring import explore
from actant_testing.search.results import SearchResult
from actant_testing.search.sweeping import sweep

__all__ = ["SearchResult", "explore", "sweep"]
