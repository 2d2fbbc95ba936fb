"""The thin shell that runs the thread loop and its steps on Temporal."""

from actant.runtime.temporal.courier import TemporalCourier, TemporalSettings, workflow_id
from actant.runtime.temporal.workflow import AgentThreadWorkflow

__all__ = ["AgentThreadWorkflow", "TemporalCourier", "TemporalSettings", "workflow_id"]
