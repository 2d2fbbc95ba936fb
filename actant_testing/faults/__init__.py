"""Fault points, and what can happen at them."""

from actant_testing.faults.plan import Fault, FaultKind, FaultPlan, Narrowing, Wake

__all__ = ["Fault", "FaultKind", "FaultPlan", "Narrowing", "Wake"]
