"""Finds code that cannot replay, without running it."""

from actant_testing.replay.lint.check import Finding, LintReport, lint

__all__ = ["Finding", "LintReport", "lint"]
