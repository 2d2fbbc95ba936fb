"""The clients of the soak: what each does to its thread, and what it was told."""

import asyncio
import itertools
from functools import partial

from actant.errors import StoreUnavailableError
from actant.identity import Sender
from actant.messages import Message, Role
from actant_testing.record import Resolved, Sent
from tests.soak.witness import now


class Person:
    def __init__(self, thread, record, chance):
        self.thread, self._record, self._chance = thread, record, chance
        key = thread.key
        self._sender = Sender(f"{key.thread_id}@{key.tenant}", (f"{key.tenant}:pay",))
        self._keys = map(str, itertools.count())
        self.plan = chance.choices([self._decide, self._race, self._queue, self._walk_away], [3, 5, 2, 1])[0]

    @property
    def leaves_a_call_waiting(self):
        return self.plan == self._walk_away

    async def _decide(self):
        """An approver and a rejecter answer at once."""
        receipt, call = await self._ask_for_refund()
        await self._at_once(partial(self._resolve, "approve", call), partial(self._resolve, "reject", call))
        await self.thread.result(receipt)

    async def _race(self):
        """A cancellation races the approval, and sweeps up a queued message. The next one starts a run."""
        receipt, call = await self._ask_for_refund()
        await self._send("mail")
        approve = partial(self._resolve, "approve", call)
        if self._chance.random() < 0.8:
            await self._at_once(approve, self.thread.cancel)
        else:  # on a busy machine the approval would otherwise always be stored first
            await self.thread.cancel()
            await self.thread.result(receipt)
            await approve()
        assert (await self.thread.result(await self._send("reserve"))).outcome == "completed"

    async def _queue(self):
        for tools in ("mail reserve", "reserve mail"):
            await self._send(tools)
        await self.thread.result(await self._send("mail"))

    async def _walk_away(self):
        await self._send("refund mail reserve")

        async def only_the_refund_is_open():
            calls = (await self.thread.state()).calls
            return [call.state for call in calls if not call.result] == ["waiting"]

        await _patiently(only_the_refund_is_open)

    async def _ask_for_refund(self):
        receipt = await self._send(self._chance.choice(["mail refund reserve"] * 3 + ["task reserve"]))
        (call,) = await _patiently(self.thread.waiting_calls)
        return receipt, call.id

    async def _at_once(self, *actions):
        async def after(delay, action):
            await asyncio.sleep(delay)
            await action()

        await asyncio.gather(*(after(self._chance.uniform(0, 0.6), action) for action in actions))

    async def _send(self, tools):
        key, sender, at = self.thread.key, self._sender, now()
        text = f"{key.tenant}/{key.thread_id} {tools}"
        send = partial(self.thread.send, text, user=sender.user, scopes=sender.scopes)
        receipt = await _patiently(partial(send, idempotency_key=next(self._keys)))
        self._record.sent.append(Sent(at, 0, key, receipt.message_id, Message(Role.USER, text), sender))
        return receipt

    async def _resolve(self, action, call_id):
        at, tries = now(), itertools.count(1)

        async def resolve():
            repeated = next(tries) > 1
            outcome = await getattr(self.thread, action)(call_id)
            # Nobody else resolves it this way, so a duplicate is a try whose answer the outage took.
            return "accepted" if repeated and outcome == "duplicate" else outcome

        outcome = await _patiently(resolve)
        self._record.resolutions.append(Resolved(at, 0, self.thread.key, call_id, action, outcome))


async def _patiently(request):
    """Its first true answer, asking again through an outage as a client should. The soak bounds the wait."""
    while True:
        try:
            if answer := await request():
                return answer
        except StoreUnavailableError:
            pass
        await asyncio.sleep(0.25)
