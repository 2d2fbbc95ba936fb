"""`Bodies`: the users' code of one case."""

import asyncio
import contextlib
import contextvars
import itertools
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from time import monotonic
from typing import Any

from actant_testing.bodies import hooks
from actant_testing.bodies.body import GRACE_SECONDS, Activity, Body, Condition, State, Step, outside
from actant_testing.bodies.connections import Connections
from actant_testing.bodies.coroutines import watch_coroutines
from actant_testing.bodies.patching import follow_imports, users_globals
from actant_testing.bodies.services import Services
from actant_testing.bodies.tasks import adopt_tasks
from actant_testing.bodies.threads import ThreadStrand, adopt_threads
from actant_testing.bodies.time_of_day import TimeOfDay
from actant_testing.bodies.timers import CallLater, Timer, Timers, adopt_monotonic, adopt_timers
from actant_testing.outgoing import Outgoing
from actant_testing.verdicts import Violation

_LOOK_EVERY_SECONDS = 0.01
_SLEEPS_BEFORE_THE_STALLED = 8  # a sleeper may be polling for the very body that is stalled

hooks.install_early()


class Bodies:
    """Make it on the running loop, `open` a body for each call of a user's function, and `close` it at the end.

    `reach(body, spot)` is called on the loop at every point. It may freeze or kill bodies, and returns `delay`,
    a service's fault, or None. `changed()` is called whenever `working` may have changed. With `virtual_time`,
    timers go on `call_later` if that is lent. With `lock_step`, the subject ends each sleep. With neither, bodies
    keep a virtual clock of their own, ahead of `now`, which skips whenever none of them is working.
    """

    def __init__(
        self,
        reach: Callable[[Body, str], str | None],
        *,
        now: Callable[[], float] = lambda: 0.0,
        call_later: CallLater | None = None,
        virtual_time: bool = False,
        epoch: float | None = None,
        lock_step: bool = False,
        services: Services | None = None,
        changed: Callable[[], object] = lambda: None,
        stamp: Callable[[], tuple[int, float]] | None = None,
        log: list[Outgoing] | None = None,
    ) -> None:
        order = itertools.count(1)
        self.reach = reach
        # A subject's clock may itself be read from `time`, which inside a body would lead back here.
        self.stamp = outside()(stamp or (lambda: (next(order), now())))
        self.log = [] if log is None else log
        self.services = services or Services()
        self.problems: list[tuple[str, str]] = []
        """What is wrong with the test itself, each with its name."""
        self.failed_tasks: list[tuple[Body, asyncio.Task[Any]]] = []
        """The tasks that bodies started, and that an exception ended."""
        self.unawaited: list[Violation] = []
        """A warning for each coroutine that a body made and dropped."""
        self.loop = asyncio.get_running_loop()
        self._skipped = 0.0
        self._skips = virtual_time and call_later is None and not lock_step
        self.timers = Timers(outside()(lambda: now() + self._skipped), call_later, virtual_time, lock_step)
        self.connections = Connections(self)
        self.all: list[Body] = []
        self.active: list[Body] = []
        """Those that have not finished, or have left something running."""
        self._changed = changed
        self._loop_thread = threading.get_ident()
        self._empty_context = contextvars.Context()
        self._waiters: list[tuple[Condition, Callable[[], object]]] = []
        self._delays = self._delays_ended = self._sleeps_first = 0
        self._looking: asyncio.TimerHandle | None = None
        self._cleanup = contextlib.ExitStack()
        self._time_of_day = TimeOfDay(
            self.timers, time.time() - now() if epoch is None else epoch, self._cleanup
        )

    # What a subject calls.

    def open(
        self,
        what: str,
        *,
        call: str = "",
        attempt: int = 0,
        undo: bool = False,
        keys: Sequence[str] = (),
        watched: bool = True,
    ) -> Body:
        """Unless it is `watched`, its requests and commits are neither points nor logged."""
        if not self.all:
            hooks.install()
            adopt_tasks(self.loop)
            watch_coroutines()
            adopt_threads()
            adopt_timers()
            if self.timers.virtual:
                adopt_monotonic()
                self._time_of_day.adopt()
            for names in users_globals():
                follow_imports(names)
                hooks.warn_of_unhooked(names)
        hooks.stay_on_top()
        if earlier := [e for e in self.log if (e.call, e.undo) == (call, undo) and e.attempt != attempt]:
            self._time_of_day.before_a_retry(earlier)
        body = Body(self, what, call, attempt, undo, keys, watched)
        self.all.append(body)
        self.active.append(body)
        return body

    @property
    def working(self) -> bool:
        """Real work is under way, so the virtual clock must stand."""
        return self.connections.working or any(body.working for body in self.active)

    @property
    def progressing(self) -> bool:
        """It is working, and not so slowly that it may be waiting for something else."""
        recently = monotonic() - GRACE_SECONDS
        return self.connections.working or any(b.progressed > recently and b.working for b in self.active)

    @property
    def stalled(self) -> bool:
        """Some body is delayed, or paused half-way."""
        return self._delays > self._delays_ended or any(
            body.state is State.PAUSED and body.strands for body in self.active
        )

    @property
    def locked_out(self) -> bool:
        """Some body waits for a lock, in memory or in a database. A zombie that holds it will have to be woken."""
        return any(body.pending and (body.blocked or body.has(Activity.LOCKED_OUT)) for body in self.active)

    def unblock(self) -> bool:
        """Nothing else can move. End a delay, or else free a lock that the dead hold. Returns whether it did."""
        return self.end_a_delay() or self.unwind_for_a_lock()

    def sleep_that_goes_first(self) -> Timer | None:
        """The next timer, if it is a sleep that should end before stalled bodies go on."""
        timer = self.timers.upcoming()
        if timer is None or not timer.is_sleep:
            return None
        if not self.stalled:
            self._sleeps_first = 0
            return timer
        cheap = self.timers.real_wait(timer) < GRACE_SECONDS
        return timer if cheap and self._sleeps_first < _SLEEPS_BEFORE_THE_STALLED else None

    def end_a_delay(self) -> bool:
        if self._delays == self._delays_ended:
            return False
        self._delays_ended += 1
        self.released()
        return True

    def unwind_for_a_lock(self) -> bool:
        """A real crash would take an in-memory lock with it. Here only unwinding its holder can free it."""
        dead = [body for body in self.active if body.state is State.DEAD and body.strands]
        if not dead or not any(body.pending and body.has(Activity.LOCKED_OUT) for body in self.active):
            return False
        self._end(dead[0])
        return True

    async def drain(self) -> None:
        """Let the work that finished bodies have left behind go as far as it can."""
        while any(body.finished for body in self.active):
            await self.until(lambda: not any(body.finished and body.working for body in self.active))
            if not self.end_a_delay():
                return

    async def close(self) -> None:
        """Unwind what has not finished. Call it once the case has been judged."""
        try:
            self.timers.suggest_virtual_time()
            for body in self.active:
                if body.finished is None:
                    body.kill()
            await self.connections.settle()
            if ending := [each for body in self.all for each in self._end(body)]:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(GRACE_SECONDS):
                        await self.until(
                            lambda: not any(strand in body.strands.values() for body, strand in ending)
                        )
        finally:
            self._cleanup.close()
            self.connections.forget()
            self.active = []
            if self._looking:
                self._looking.cancel()

    # What bodies, their strands and the hooks call.

    @property
    def on_loop(self) -> bool:
        return threading.get_ident() == self._loop_thread

    @property
    def steps_taken(self) -> int:
        return sum(body.steps_taken for body in self.active)

    def soon(self, callback: Callable[[], object]) -> None:
        self.loop.call_soon(callback, context=self._empty_context)

    def spawn(self, coro: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self.loop.create_task(coro, context=contextvars.Context())

    def from_thread(self, callback: Callable[[], object]) -> bool:
        try:
            self.loop.call_soon_threadsafe(callback, context=self._empty_context)
        except RuntimeError:  # the loop is closed
            return False
        return True

    def block_unknown_thread(self, body: Body, step: Step) -> None:
        """For a thread that the body did not start, but that runs in its context."""
        strand = ThreadStrand(body)
        try:
            with strand.running():
                strand.block(step)
        finally:
            strand.finish()

    def delay(self) -> Condition:
        self._delays += 1
        ticket = self._delays
        return lambda: self._delays_ended >= ticket

    def call_when(self, condition: Condition, callback: Callable[[], object]) -> None:
        self._waiters.append((condition, callback))

    def when(self, condition: Condition) -> asyncio.Future[None]:
        future: asyncio.Future[None] = self.loop.create_future()
        self.call_when(
            lambda: future.done() or condition(), lambda: None if future.done() else future.set_result(None)
        )
        return future

    async def until(self, condition: Condition) -> None:
        while not condition():
            await self.when(condition)

    def released(self, sleeper: Body | None = None) -> None:
        """The harness has let something go on. It may have been what others were waiting for."""
        self._sleeps_first += sleeper is not None
        for body in self.active:
            if body.state is State.RUNNING or body.sections:
                body.blocked, body.progressed = False, monotonic()
                body.note_step()
        self.review()

    def review(self) -> None:
        self.wake_waiters()
        self.active = [body for body in self.active if body.strands or body.finished is None]
        if self._looking is None and self.working:
            self._looking = contextvars.Context().run(self.loop.call_later, _LOOK_EVERY_SECONDS, self._look)
        if self._skips and not self.working and (timer := self._next_to_skip_to()):
            self._skipped += max(0.0, timer.due - self.timers.now())
            self.timers.fire(timer)
        self._changed()

    def _next_to_skip_to(self) -> Timer | None:
        return self.sleep_that_goes_first() if self.stalled or self.locked_out else self.timers.upcoming()

    def wake_waiters(self) -> None:
        waiters, self._waiters = self._waiters, []
        for condition, callback in waiters:
            if condition():
                callback()
            else:
                self._waiters.append((condition, callback))

    def _look(self) -> None:
        self._looking = None
        strands = [each for body in self.active for each in list(body.strands.values())]
        if threads := [each for each in strands if isinstance(each, ThreadStrand)]:
            frames = sys._current_frames()
            for thread in threads:
                thread.sample(frames)
        self.connections.look_for_blocked(self.active)
        self.timers.fire_overdue()
        self.review()

    def _end(self, body: Body) -> list[tuple[Body, object]]:
        """Returns its strands that are about to finish."""
        unwind, body.state = body.finished is None, State.ENDED
        self.timers.drop(body)
        if not body.strands:
            return []
        ending = [(body, strand) for strand in list(body.strands.values()) if strand.end(unwind)]
        body.progressed = monotonic()
        body.note_step()
        self.released()
        return list(ending)
