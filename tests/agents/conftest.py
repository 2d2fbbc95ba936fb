"""Bounds every wait in these tests."""

import asyncio

import pytest

DEADLINE = 120


@pytest.fixture(autouse=True)
async def deadline():
    """Cancels again and again, since a cancelled runner waits for its run to close."""
    loop = asyncio.get_running_loop()

    def give_up():
        timers.append(loop.call_later(1, give_up))
        for task in asyncio.all_tasks(loop):
            task.cancel("the test passed its deadline")

    timers = [loop.call_later(DEADLINE, give_up)]
    yield
    timers[-1].cancel()
