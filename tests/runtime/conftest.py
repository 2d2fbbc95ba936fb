"""Runtimes on this process's dev server, each test with a task queue and workflow ids of its own."""

import uuid
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from actant import AgentRuntime, MemoryStores
from actant.runtime.temporal import TemporalSettings
from tests.support.temporal import connect, shared_temporal


@pytest.fixture
def make_runtime():
    """Every runtime that one test makes shares its stores, like the processes of one deployment."""
    address, name, shared = shared_temporal(), uuid.uuid4().hex, MemoryStores()

    async def make(agents=(), *, client=None, hooks=None, stores=shared, **settings):
        return AgentRuntime(
            await connect(address, **(client or {})),
            stores,
            agents=agents,
            hooks=hooks,
            settings=TemporalSettings(task_queue=name, id_prefix=name, **settings),
        )

    return make


@pytest.fixture
async def serve(make_runtime):
    """Like `make_runtime`, with a worker that lasts until the test ends."""
    async with AsyncExitStack() as stack:

        async def start(agents, **options):
            runtime = await make_runtime(agents, **options)
            await stack.enter_async_context(runtime.worker(graceful_shutdown_timeout=timedelta(0)))
            return runtime

        yield start
