"""The virtual clock of one case."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from temporalio.testing import WorkflowEnvironment

from actant.limits import MAX_DURATION_SECONDS
from actant_testing.foreign.failures import Broken

T = TypeVar("T")

# A step ends at once unless an activity holds the clock, and then it may never end.
_STEP_GRACE_SECONDS = 0.5


class Clock:
    """Moves the server's time in steps, one at a time.

    The server counts locks, so two overlapping unlocks break it, and its own free-running mode would
    leap past the end of whatever was awaited. A step passes in real time while a task is outstanding.
    """

    def __init__(self, server: WorkflowEnvironment) -> None:
        self.gave_up: Broken | None = None
        """Kept, because a driver may swallow what is raised at it."""
        self._server = server
        self._turn = asyncio.Lock()
        self._steps: set[asyncio.Task[None]] = set()

    async def now(self) -> float:
        return (await self._server.get_current_time()).timestamp()

    def head_for(self, moment: float) -> asyncio.Task[None]:
        """The step goes on in the background, since the server cannot take one back."""
        step = asyncio.create_task(self._step(moment))
        self._steps.add(step)
        step.add_done_callback(self._steps.discard)
        return step

    async def sleep(self, seconds: float) -> None:
        await asyncio.shield(self.head_for(await self.now() + seconds))

    async def run_until(self, done: Callable[[], Awaitable[bool]], waiting_for: str) -> None:
        """Overshoots by a second, or by half of the wait if that is more."""
        waited = 0.0
        while not await done():
            if waited > MAX_DURATION_SECONDS:
                self.gave_up = Broken(
                    "driver-never-returned",
                    f"The driver still waited for {waiting_for} after 5 years of virtual time. "
                    "Does the workflow wait for a signal or update that never comes?",
                )
                raise self.gave_up
            step = max(1.0, waited / 2)
            await self.sleep(step)
            waited += step

    async def run_during(self, answer: Awaitable[T], done: Callable[[], Awaitable[bool]], what: str) -> T:
        """Let time pass for a long poll. `done` asks the server again, as the poll's answer may lag."""
        poll = asyncio.ensure_future(answer)
        running = asyncio.create_task(self.run_until(done, what))
        try:
            await asyncio.wait([poll, running], return_when=asyncio.FIRST_COMPLETED)
            if not poll.done() and isinstance(error := running.exception(), Broken):
                raise error
            result = await poll
        finally:
            await stop(poll, running)
        if self._steps:  # or the rest of the step would skip time under the driver's next move
            await asyncio.wait(self._steps, timeout=_STEP_GRACE_SECONDS)
        return result

    async def close(self) -> None:
        await stop(*self._steps)

    async def _step(self, moment: float) -> None:
        async with self._turn:
            if (gap := moment - await self.now()) > 0:
                await self._server.sleep(gap)


async def stop(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks and drop their outcomes. One that ignores cancellation is left behind."""
    for task in tasks:
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
    if tasks:
        await asyncio.wait(tasks, timeout=2)
