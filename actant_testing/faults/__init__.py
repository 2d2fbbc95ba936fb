"""Fault points, and what can happen at them."""

from actant_testing.faults.plan import FAULT_KINDS, Fault, FaultKind, FaultPlan, Narrowing, Wake

__all__ = ["FAULT_KINDS", "Fault", "FaultKind", "FaultPlan", "Narrowing", "Wake"]
