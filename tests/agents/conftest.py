"""Bounds every wait in these tests, and lends them runtimes on a real server."""

import asyncio

import pytest

from tests.runtime.conftest import make_runtime, serve  # noqa: F401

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
