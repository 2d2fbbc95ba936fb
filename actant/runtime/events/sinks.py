"""Carries events to their observers in such a way that no observer can hurt a run."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

from actant.identity import ThreadKey
from actant.invoking import outcome_of
from actant.limits import MAX_BUFFERED_EVENTS
from actant.runtime.events.types import Event

_log = logging.getLogger("actant.events")


class EventSink(Protocol):
    async def publish(self, event: Event) -> None: ...


class Publisher(Protocol):
    """What steps publish through. Neither method waits for an observer, and neither raises."""

    async def publish(self, event: Event) -> None: ...

    def post(self, event: Event) -> None: ...


class Subscription:
    """A thread's events from the moment it was made. A reader that falls behind loses the oldest."""

    def __init__(self, unsubscribe: Callable[["Subscription"], None]) -> None:
        self._unsubscribe = unsubscribe
        self._events: deque[Event] = deque(maxlen=MAX_BUFFERED_EVENTS)
        self._arrived = asyncio.Event()
        self._closed = False

    def post(self, event: Event) -> None:
        self._events.append(event)
        self._arrived.set()

    def close(self) -> None:
        """End the iteration, after the events that have already arrived."""
        if not self._closed:
            self._closed = True
            self._unsubscribe(self)
            self._arrived.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if self._closed:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        return self._events.popleft()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class EventHub:
    """Hands each event to this process's subscribers, and to the application's sink in the background."""

    def __init__(self, sink: EventSink | None = None) -> None:
        self._sink = sink
        self._backlog: deque[Event] = deque(maxlen=MAX_BUFFERED_EVENTS)
        self._pump: asyncio.Task[None] | None = None
        self._subscriptions: dict[ThreadKey, list[Subscription]] = {}

    def subscribe(self, thread: ThreadKey) -> Subscription:
        def unsubscribe(subscription: Subscription) -> None:
            self._subscriptions[thread].remove(subscription)
            if not self._subscriptions[thread]:
                del self._subscriptions[thread]

        self._subscriptions.setdefault(thread, []).append(subscription := Subscription(unsubscribe))
        return subscription

    async def publish(self, event: Event) -> None:
        self.post(event)

    def post(self, event: Event) -> None:
        if self._subscriptions:
            for thread in {event.origin.thread, event.origin.root}:
                for subscription in self._subscriptions.get(thread, ()):
                    subscription.post(event)
        if self._sink is not None:
            self._backlog.append(event)
            if self._pump is None or self._pump.done():
                self._pump = asyncio.create_task(self._drain(self._sink))

    async def flush(self, timeout: float = 1.0) -> None:
        """Give the sink a last moment for its backlog, then drop the rest."""
        if self._pump is not None and not self._pump.done():
            await asyncio.wait([self._pump], timeout=timeout)
            self._backlog.clear()
            self._pump.cancel()

    async def _drain(self, sink: EventSink) -> None:
        while self._backlog:
            event = self._backlog.popleft()
            if isinstance(error := await outcome_of(partial(sink.publish, event)), BaseException):
                _log.warning("the event sink failed on %s", event.type, exc_info=error)
