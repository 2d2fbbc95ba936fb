"""An event loop on a simulation's clock, for code that starts no thread and opens no socket."""

import asyncio
import contextlib
import math
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from actant_testing.simulator import sdk
from actant_testing.simulator.scheduler import Scheduler

T = TypeVar("T")

_CLOSING_SECONDS = 60.0


class Stuck(Exception):
    """The work would never end."""


class VirtualLoop(asyncio.BaseEventLoop):
    """Whenever it has nothing to do the scheduler makes a move. With no move left, time jumps to the next timer."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self.scheduler = scheduler
        self._selector = self
        self._deadline = math.inf
        self._errors: list[BaseException] = []

    def run(self, work: Coroutine[Any, Any, T], *, patience: float) -> T:
        """From inside another loop, which waits meanwhile. `patience` is in seconds of processor time."""
        with sdk.outside_any_task():
            asyncio._set_running_loop(None)
            try:
                value = self._complete(work, patience)
                if self._errors:
                    raise self._errors[0]
                return value
            finally:
                self._unwind(patience)
                self.close()

    def time(self) -> float:
        return self.scheduler.now

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A callback's error fails the work. A task's is reported whenever the task is collected, so it does not."""
        if "handle" in context:
            self._errors.append(context["exception"])

    def select(self, timeout: float | None) -> tuple[()]:
        """Where a loop waits for its sockets."""
        if time.thread_time() > self._deadline:
            raise Stuck("it is still busy")
        if timeout != 0 and not self.scheduler.step():
            if timeout is None and self.scheduler.next_due() is None:
                raise Stuck("it waits for something that can never come")
            self.scheduler.advance(self.time() + (math.inf if timeout is None else timeout))
        return ()

    def _complete(self, work: Coroutine[Any, Any, T], patience: float) -> T:
        self._deadline = time.thread_time() + patience
        return self.run_until_complete(work)

    def _unwind(self, patience: float) -> None:
        if left := asyncio.all_tasks(self):
            for task in left:
                task.cancel()
            with contextlib.suppress(Stuck):
                self._complete(asyncio.wait(left, timeout=_CLOSING_SECONDS), patience)

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass
