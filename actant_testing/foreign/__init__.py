"""A crash sweep for any Temporal workflow, whichever framework wrote it."""

from actant_testing.foreign.driver import WorkflowCase
from actant_testing.foreign.failures import CaseFailure, SweepFailure
from actant_testing.foreign.sweep import sweep_workflow

__all__ = ["CaseFailure", "SweepFailure", "WorkflowCase", "sweep_workflow"]
