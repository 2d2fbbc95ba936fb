"""Shortens the heartbeat timeout, so that a test waits seconds for a dead worker to be noticed."""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from temporalio import activity, worker, workflow


@dataclass(frozen=True)
class ShortHeartbeats(worker.Interceptor):
    timeout: float

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        interval = self.timeout / 4

        async def beat() -> None:
            while True:
                await asyncio.sleep(interval)
                activity.heartbeat()

        class Beating(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
                beating = None if activity.info().is_local else asyncio.create_task(beat())
                try:
                    return await super().execute_activity(input)
                finally:
                    if beating:
                        beating.cancel()

        return Beating(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        timeout = timedelta(seconds=self.timeout)

        class Outbound(worker.WorkflowOutboundInterceptor):
            def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
                return super().start_activity(replace(input, heartbeat_timeout=timeout))

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound
