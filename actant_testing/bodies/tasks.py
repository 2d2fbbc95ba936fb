"""A body's asyncio tasks. Each is stepped inside a greenlet, so that even a plain call can suspend it."""

import asyncio
import gc
import inspect
from collections.abc import Coroutine, Generator
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

import greenlet

from actant_testing.bodies.body import Activity, Body, Condition, State, Step, current

# Where a coroutine waits for time or for other coroutines. Anything else is taken to be real I/O.
_WAITS = ("asyncio.tasks", "asyncio.taskgroups", "actant_testing.bodies.group")
_PRIMITIVES = ("asyncio.locks", "asyncio.queues")
_WAIT_FOR_THREADS = (
    "AsyncIOBackend.run_sync_in_worker_thread",
    "Connection._execute",
)  # anyio's, aiosqlite's
_ANYIO = "anyio._backends._asyncio"
_ANYIO_WAITS = ("TaskGroup.", "Event.", "Lock.", "Semaphore.", "CapacityLimiter.")
_CHAIN: dict[type, tuple[str, str]] = {
    CoroutineType: ("cr_frame", "cr_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
}


def unheard_error(task: asyncio.Task[Any]) -> BaseException | None:
    """What a task raised, if nobody has asked it. Only asyncio's own flag tells."""
    return task.exception() if getattr(task, "_log_traceback", False) else None


def adopt_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """From now on, a task that a body starts on this loop is one of its strands."""
    factory: Any = loop.get_task_factory()
    # A worker of Actant's wraps the factory too. If each wrapped the other anew, a task would be adopted twice.
    if not isinstance(inspect.unwrap(factory), _Factory):
        loop.set_task_factory(_Factory(factory))


class _Factory:
    def __init__(self, previous: Any) -> None:
        self._create = previous or (lambda loop, coro, **options: asyncio.Task(coro, loop=loop, **options))

    def __call__(self, loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> Any:
        context = options.get("context")
        body = current.get() if context is None else context.get(current)
        if body is None or body.state is State.ENDED or loop is not body.group.loop:
            return self._create(loop, coro, **options)
        strand = TaskStrand(body, coro)
        strand.adopt(task := self._create(loop, strand.run(), **options))
        return task


class _Blocked:
    """What a strand's greenlet hands back when plain code must wait."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition
        self.greenlet = greenlet.getcurrent()  # SQLAlchemy's, when the code runs inside one of those


class TaskStrand:
    def __init__(self, body: Body, coro: Coroutine[Any, Any, Any]) -> None:
        self._body, self._coro = body, coro
        self._task: asyncio.Task[Any] | None = None
        self._awaited: asyncio.Future[Any] | None = None
        self._held = False

    def adopt(self, task: asyncio.Task[Any]) -> None:
        if self._task is None:
            self._task = task
            self._body.strands[task] = self
            task.add_done_callback(self._done)

    async def run(self) -> Any:
        if task := asyncio.current_task():  # an eager task starts before the factory has it
            self.adopt(task)
        try:
            return await self
        except SystemExit as error:  # out of a task, it would end the test's event loop
            raise RuntimeError(f"the code raised {error!r}") from error

    def __await__(self) -> Generator[Any, Any, Any]:
        body = self._body
        thrown: BaseException | None = None
        # One greenlet for the task's whole life, since libraries' own greenlets switch back to it.
        runner = greenlet.greenlet(self._advance)
        self._driver = greenlet.getcurrent()
        runner.gr_context = self._driver.gr_context
        while True:
            # What outlives its function may serve other bodies, as a pool's worker does: only points stop that.
            if body.frozen and body.finished is None and current.get() is body:
                thrown = (yield from self._hold(body.may_go())) or thrown
                if body.state is State.ENDED:
                    thrown = thrown or asyncio.CancelledError()
            self._awaited = None
            outcome = runner.switch(thrown)
            while isinstance(outcome, _Blocked):
                cancelled = yield from self._hold(outcome.condition)
                if cancelled and self._task and body.state is not State.ENDED:
                    self._task.uncancel()  # it lands at the next await, as it would in production
                    self._task.cancel(*cancelled.args[:1])
                outcome = outcome.greenlet.switch()
            if runner.dead:
                return outcome
            self._awaited, thrown = outcome, None
            if current.get() is body:
                body.note_step()
            try:
                yield outcome
            except GeneratorExit:
                raise
            except BaseException as error:
                thrown = error

    def _advance(self, thrown: BaseException | None) -> Any:
        while True:
            try:
                awaited = self._coro.send(None) if thrown is None else self._coro.throw(thrown)
            except StopIteration as stop:
                return stop.value
            thrown = self._driver.switch(awaited)

    def _hold(self, condition: Condition) -> Generator[Any, Any, asyncio.CancelledError | None]:
        cancelled = None
        self._held = True
        self._body.note_step()
        while not condition():
            self._awaited = self._body.group.when(condition)
            try:
                yield from self._awaited
            except asyncio.CancelledError as error:
                cancelled = error
        self._held = False
        return cancelled

    def block(self, step: Step) -> None:
        if not (condition := step())():
            self._driver.switch(_Blocked(condition))

    def activity(self) -> Activity:
        body, awaited = self._body, self._awaited
        if body.frozen and body.finished is None:
            return Activity.WAITING
        if awaited is None or awaited.done():
            return Activity.BUSY
        if self._held or body.finished or isinstance(awaited, asyncio.Task | _GATHERING):
            return Activity.WAITING
        if _is_watched_by(awaited, "shield"):
            return Activity.WAITING
        frames = self._frames()
        if _is_watched_by(awaited, "_chain_future") or (
            frames and frames[-1].f_code.co_qualname in _WAIT_FOR_THREADS
        ):
            threads = any(not isinstance(each, TaskStrand) for each in list(body.strands.values()))
            return Activity.WAITING if threads else Activity.BUSY
        return _activity_of(frames)

    def end(self, unwind: bool) -> bool:
        frames = self._frames()
        if self._task and (unwind or any(frame.f_code is asyncio.sleep.__code__ for frame in frames)):
            return self._task.cancel()
        return self._held or bool(frames and frames[-1].f_globals.get("__name__") == _WAITS[-1])

    def _frames(self) -> list[FrameType]:
        """Of the coroutines that are awaiting one another, outermost first."""
        frames: list[FrameType] = []
        link: Any = self._coro
        while link is not None:
            if names := _CHAIN.get(type(link)):
                frames += filter(None, [getattr(link, names[0])])
                link = getattr(link, names[1])
            else:  # what `asend` and `__await__` return shows its generator or coroutine in no other way
                link = next((each for each in gc.get_referents(link) if type(each) in _CHAIN), None)
        return frames

    def _done(self, task: asyncio.Task[Any]) -> None:
        body = self._body
        del body.strands[task]
        if not task.cancelled() and any(
            each.fault and each.attempt == body.attempt for each in body.group.log
        ):
            task.exception()  # or asyncio would log a traceback for each injected fault that nobody awaited
        elif getattr(task, "_exception", None):
            body.group.failed_tasks.append((body, task))
        if inspect.iscoroutine(self._coro) and inspect.getcoroutinestate(self._coro) == inspect.CORO_CREATED:
            self._coro.close()
        body.note_step()


_GATHERING: Any = getattr(asyncio.tasks, "_GatheringFuture", asyncio.Task)


def _is_watched_by(future: asyncio.Future[Any], function: str) -> bool:
    """Which of asyncio's functions made a plain future shows only in its callbacks."""
    callbacks = getattr(future, "_callbacks", None) or ()
    return any(getattr(each, "__qualname__", "").startswith(f"{function}.") for each, _ in callbacks)


def _activity_of(frames: list[FrameType]) -> Activity:
    """anyio waits for sockets on asyncio's events too, so what counts is who uses a primitive."""
    if not frames:
        return Activity.BUSY
    locked_out = frames[-1].f_code.co_name.startswith("acquire")
    modules = [frame.f_globals.get("__name__") for frame in frames]
    known = modules[-1] in _WAITS or modules[-1] in _PRIMITIVES
    while len(modules) > 1 and modules[-1] in _PRIMITIVES:
        modules.pop()
    if modules[-1] == _ANYIO:
        known = frames[len(modules) - 1].f_code.co_qualname.startswith(_ANYIO_WAITS)
    return Activity.BUSY if not known else Activity.LOCKED_OUT if locked_out else Activity.WAITING
