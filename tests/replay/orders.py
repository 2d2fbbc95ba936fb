"""A plain Temporal workflow. A suffix on its workflow id turns it into one of its later versions."""

import asyncio
import dataclasses
import os
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin

SOON = timedelta(seconds=30)


@activity.defn
async def reserve(order: dict) -> str:
    return "reserved"


@activity.defn
async def charge(order: dict) -> str:
    return "charged"


@activity.defn
async def note(text: str) -> str:
    return text


def step(name, argument):
    return workflow.execute_activity(name, argument, start_to_close_timeout=SOON)


def local(name):
    return workflow.execute_local_activity(name, "hello", start_to_close_timeout=SOON)


@workflow.defn(name="Receipt")
class Receipt:
    @workflow.run
    async def run(self, text: str) -> None:
        await workflow.wait_condition(lambda: hasattr(self, "sent"))

    @workflow.signal
    def send(self, address: str) -> None:
        self.sent = address


@workflow.defn(name="Order")
class Order:
    @workflow.run
    async def run(self) -> str:
        change = workflow.info().workflow_id.partition("/")[2]
        print("the workflow prints")
        first, second = ("charge", "reserve") if change == "reordered" else ("reserve", "charge")
        await step(first, {"id": "A1"})
        if change == "timer" or (change == "patched" and workflow.patched("cool-off")):
            await workflow.sleep(5)
        await step("bill" if change == "renamed" else second, {"amount": 43 if change == "input" else 42})
        await local("remark" if change == "renamed local" else "note")
        if change == "added local":
            await local("note")
        await workflow.sleep(2 if change == "longer timer" else 1)
        await self.misbehave(change)
        child = await workflow.start_child_workflow(
            "Receipt", "b" if change == "child input" else "a", id="receipt"
        )
        await child.signal("send", "elsewhere" if change == "signal input" else "home")
        if change == "timer while waiting":
            self.timer = asyncio.create_task(workflow.sleep(5))
        await child
        if change == "extra at the end":
            await step("reserve", {})
        return "other" if change == "result" else "done"

    async def misbehave(self, change):
        with workflow.unsafe.sandbox_unrestricted():
            if change == "exits":
                os._exit(7)
        if change == "raises":
            raise KeyError("price")
        if change == "fails":
            raise ApplicationError("no stock")
        if change == "stalls":
            await workflow.wait_condition(lambda: False)
        while change == "spins":
            pass


class SaltedCodec(PayloadCodec):
    """Like encryption, it never gives the same bytes twice."""

    async def encode(self, payloads):
        salted = (os.urandom(4) + payload.SerializeToString() for payload in payloads)
        return [Payload(metadata={"encoding": b"binary/salted"}, data=data) for data in salted]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data[4:]) for payload in payloads]


salted = dataclasses.replace(DataConverter.default, payload_codec=SaltedCodec())
plugin = SimplePlugin("salt", data_converter=salted)
