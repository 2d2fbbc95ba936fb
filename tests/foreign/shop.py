"""Workflows to sweep, and the outside world that their activities change."""

from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner

from actant_testing.foreign import SweepFailure, sweep_workflow

MINUTE = timedelta(minutes=1)
ONCE = RetryPolicy(maximum_attempts=1)

ledger = []


@activity.defn
async def pay(order: str) -> str:
    ledger.append(order)
    return "paid"


@activity.defn
async def pay_once(order: str) -> str:
    if order not in ledger:
        ledger.append(order)
    return "paid"


@activity.defn
def pay_in_thread(order: str) -> str:
    ledger.append(order)
    return "paid"


@activity.defn
async def decline(order: str) -> str:
    raise ConnectionError("the bank is down")


def run(name, order="A1", **options):
    return workflow.execute_activity(name, order, **{"start_to_close_timeout": MINUTE, **options})


def no_order_paid_twice(result):
    assert len(ledger) == len(set(ledger)), "an order was paid twice"


def start(case, flow, *args):
    return case.client.start_workflow(flow, args=args, id="order", task_queue=case.task_queue)


async def sweep(flow, drive=None, **options):
    async def to_the_end(case):
        return await (await start(case, flow.run)).result()

    defaults = {
        "check": no_order_paid_twice,
        "setup": ledger.clear,
        "workflows": [flow],
        "activities": [pay, pay_once, pay_in_thread, decline],
        "worker_options": {"workflow_runner": UnsandboxedWorkflowRunner()},
    }
    return await sweep_workflow(drive or to_the_end, **{**defaults, **options})


async def failing(flow, drive=None, **options):
    with pytest.raises(SweepFailure) as caught:
        await sweep(flow, drive, **options)
    return caught.value


def verdicts(failure):
    return {one.case: one.kind for one in failure.failures}


def flow_of(body):
    """A workflow named Order whose run is `await body()`."""

    async def run(self):
        return await body()

    run.__qualname__ = "Order.run"
    return workflow.defn(type("Order", (), {"run": workflow.run(run)}))
