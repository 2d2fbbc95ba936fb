"""Runs users' code against a deadline, without trusting it to stop when it is told."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

T = TypeVar("T")
U = TypeVar("U")

_stragglers: set[asyncio.Task[object]] = set()  # the event loop holds tasks weakly


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer: ...

    async def sleep(self, delay: float) -> None:
        """Back off before trying something again."""
        ...


class RealClock:
    def call_later(self, delay: float, callback: Callable[[], None]) -> Timer:
        return asyncio.get_running_loop().call_later(delay, callback)

    async def sleep(self, delay: float) -> None:
        await asyncio.sleep(delay)


class Overdue(Exception):
    """The deadline passed. Not a `TimeoutError`, which the work itself may raise."""


async def within(
    clock: Clock,
    seconds: float,
    work: Callable[[], Awaitable[T]],
    then: Callable[[T], Awaitable[U]],
    *,
    interrupt: bool = True,
) -> U:
    """Do `work`, and pass its value to `then`.

    At the deadline, or when the caller is cancelled, the work is interrupted and not waited for. If it
    finishes all the same, `then` still gets the value: that is how a late result reaches the store.
    """
    over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    working = True

    def stop_waiting(_: object = None) -> None:
        if not over.done():
            over.set_result(None)

    async def both() -> U:
        nonlocal working
        try:
            value = await work()
        except SystemExit as error:  # out of a task, it would end the worker's event loop
            raise RuntimeError(f"the code raised {error!r}") from error
        working = False
        timer.cancel()
        return await then(value)

    timer = clock.call_later(seconds, stop_waiting)
    task = asyncio.create_task(both())
    task.add_done_callback(stop_waiting)
    try:
        await over
    finally:
        timer.cancel()
        if not task.done():
            _stragglers.add(task)
            if working and interrupt:
                task.cancel()
        task.add_done_callback(_forget)
    if not task.done():
        raise Overdue
    if task.cancelled():
        raise RuntimeError("the code raised CancelledError although nothing cancelled it")
    return task.result()


def _forget(task: asyncio.Task[object]) -> None:
    _stragglers.discard(task)
    if not task.cancelled():
        task.exception()


async def unchanged(value: T) -> T:
    return value
