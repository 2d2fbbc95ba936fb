"""`Body`: one call of a user's function, with every task, thread and timer that it starts.

Code belongs to the body that its context names. A library's own work, such as sending a request, runs in a
`Section`, where it belongs to nobody: a crash never stops a shared client or pool half-way.
"""

import asyncio
import contextlib
import contextvars
import enum
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from actant.tools.context import point_listener

if TYPE_CHECKING:
    from actant_testing.bodies.group import Bodies

T = TypeVar("T")

GRACE_SECONDS = 1.0
"""How long real work may show no progress before other things go ahead, in case it is waiting for them."""

_LAST_REQUEST_SECONDS = 10.0
_IDLE_AFTER_TURNS = 4  # of the event loop: enough for a finished task to wake its parent through `gather`

Condition = Callable[[], bool]
Step = Callable[[], Condition]
"""Runs on the event loop, and says what to wait for."""

current: contextvars.ContextVar["Body | None"] = contextvars.ContextVar("body", default=None)


class Killed(asyncio.CancelledError):
    """Unwinds a dead worker's code. Nothing that it tries to send on the way gets out."""


class State(enum.Enum):
    RUNNING = enum.auto()
    PAUSED = enum.auto()
    DEAD = enum.auto()
    ENDED = enum.auto()
    """The harness has let go of it."""


class Activity(enum.Enum):
    BUSY = enum.auto()
    WAITING = enum.auto()
    """For time, for the harness, or for other users' code."""
    LOCKED_OUT = enum.auto()


class Strand(Protocol):
    """A task or a thread of a body."""

    def activity(self) -> Activity: ...

    def block(self, step: Step) -> None:
        """Called from the strand's own code. Takes the step, and waits without an `await`."""
        ...

    def end(self, unwind: bool) -> bool:
        """Returns whether it is about to finish."""
        ...


@contextlib.contextmanager
def outside() -> Iterator[None]:
    """What runs or starts in here belongs to no body: it has no points, and no crash stops it."""
    token = current.set(None)
    try:
        yield
    finally:
        current.reset(token)


def watching() -> "Body | None":
    """The current body, if its requests and commits are points."""
    body = current.get()
    return body if body is not None and body.watched else None


def _at_once() -> bool:
    return True


def _nothing() -> Condition:
    return _at_once


@dataclass(eq=False)
class Body:
    group: "Bodies"
    what: str
    call: str = ""
    attempt: int = 0
    undo: bool = False
    keys: Sequence[str] = ()
    """Ways to write the call's own idempotency key, which is recognized wherever a request carries it."""
    watched: bool = True
    was_cancelled: bool = False
    state: State = State.RUNNING
    task: asyncio.Task[None] | None = None
    strands: dict[object, Strand] = field(default_factory=dict)
    """By task, by thread id, or by itself while it waits for a thread."""
    sections: set["Section"] = field(default_factory=set)
    blocked: bool = False
    """One of its statements waits for a transaction that the harness is holding up."""
    finished: tuple[float, float] | None = None
    """When the function returned, in real time and on the timers' clock."""
    started: float = field(default_factory=monotonic)
    """Since when it has not been paused."""
    progressed: float = field(default_factory=monotonic)
    resumed: float = field(default_factory=monotonic)
    """Since when it has been working without a rest."""
    steps_taken: int = 0
    _turns_until_idle: int = 0
    _was_idle: bool = False

    # What a subject calls.

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` as this body. A cancellation is passed on, and the body decides what it means."""
        result: asyncio.Future[T] = self.group.loop.create_future()
        self.start(work, result)
        while True:
            try:
                return await asyncio.shield(result)
            except asyncio.CancelledError as cancellation:
                if result.cancelled() or self.state is State.ENDED:
                    raise
                self.cancel(*cancellation.args[:1])

    def start(self, work: Callable[[], Awaitable[T]], result: asyncio.Future[T]) -> None:
        async def main() -> None:
            try:
                value = await work()
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                result.set_exception(RuntimeError(repr(error)) if isinstance(error, SystemExit) else error)
            else:
                result.set_result(value)
            finally:
                ended()

        def ended(_: object = None) -> None:
            result.cancel()
            self.finished = self.finished or (monotonic(), self.group.timers.now())
            self.note_step()

        context = contextvars.copy_context()
        context.run(current.set, self)
        context.run(point_listener.set, self.mark)
        self.started = self.progressed = self.resumed = monotonic()
        self.task = context.run(self.group.loop.create_task, main())
        self.task.add_done_callback(ended)
        self.note_step()

    def cancel(self, message: object = None) -> None:
        if self.task is not None:
            self.task.cancel(message)
            self.was_cancelled = True
            self.progressed = monotonic()
            self.note_step()

    def freeze(self) -> None:
        """Its tasks stop at their next `await`, and its threads at their next point, until `thaw`."""
        if self.state is State.RUNNING:
            self.state = State.PAUSED

    def thaw(self) -> None:
        if self.state is State.PAUSED:
            self.state = State.RUNNING
            self.started = self.progressed = self.resumed = monotonic()
            self.group.released()

    def kill(self) -> None:
        """Freeze it for good, and roll back its transactions. No `finally` runs until the case is closed."""
        if self.state in (State.RUNNING, State.PAUSED):
            self.state, self.progressed = State.DEAD, monotonic()
            self.group.timers.drop(self)
            self.group.connections.release(self)

    @property
    def frozen(self) -> bool:
        return self.state in (State.PAUSED, State.DEAD)

    @property
    def pending(self) -> bool:
        """The function has been called, has not returned, and is free to go on."""
        return self.task is not None and self.finished is None and self.state is State.RUNNING

    @property
    def working(self) -> bool:
        """Real work is under way, so the virtual clock must stand."""
        if not self.pending and self.is_given_up:
            return False
        return bool(
            self._turns_until_idle or (not self.blocked and (self.sections or self.has(Activity.BUSY)))
        )

    @property
    def is_given_up(self) -> bool:
        """For work that nobody waits for: a frozen body's last request, or what a finished one left behind."""
        return monotonic() > self.progressed + (_LAST_REQUEST_SECONDS if self.sections else GRACE_SECONDS)

    def has(self, activity: Activity) -> bool:
        return any(strand.activity() is activity for strand in list(self.strands.values()))

    # What the body's own code calls, through the hooks.

    def mark(self, name: str) -> None:
        if self.state is State.ENDED:
            return
        # A mark can lie inside a section, as in a mock transport's handler. The section is no work meanwhile.
        open_here = {each for each in self.sections.copy() if each.strand is self._strand()}
        self.sections -= open_here
        try:
            self.block(self.point(f"mark:{name}"))
        finally:
            self.sections |= open_here

    def point(self, spot: str, struck: Callable[[str], None] = lambda _: None) -> Step:
        """The step that reaches a fault point. `struck` is told of a service's fault."""

        def reach() -> Condition:
            if self.state in (State.DEAD, State.ENDED):
                return _at_once
            self.progressed = monotonic()
            with outside():
                fault = self.group.reach(self, spot)
            if fault is not None and fault != "delay":
                struck(fault)
            # Work that outlives its function goes last, so that a crash can come between the two.
            return self.group.delay() if fault == "delay" or self.finished else _at_once

        return reach

    async def wait(self, step: Step = _nothing) -> None:
        """Take a step, then wait for its condition, and for as long as the body is frozen."""
        if asyncio.get_running_loop() is not self.group.loop:
            return self.block(step)
        if self.frozen:
            await self.group.until(self.may_go())
        if not (may_go := self.may_go(step()))():
            await self.group.until(may_go)
        return self._stop_if_ended()

    def block(self, step: Step = _nothing) -> None:
        """`wait`, for code that cannot await."""
        if self.frozen and step is not _nothing:
            self.block()
        self._stop_if_ended()
        if (strand := self._strand()) is not None:
            strand.block(lambda: self.may_go(step()))
        elif self.group.on_loop:  # a callback, which cannot be suspended
            step()
            if self.state is State.DEAD:
                raise Killed
        else:
            self.group.block_unknown_thread(self, lambda: self.may_go(step()))
        self._stop_if_ended()

    def may_go(self, condition: Condition = _at_once) -> Condition:
        return lambda: self.state is State.ENDED or (self.state is State.RUNNING and condition())

    def note_step(self) -> None:
        """Some of its code has run. It counts as working until whatever that set off has had its turn."""
        self.steps_taken += 1
        if self._was_idle:
            self._was_idle, self.resumed = False, monotonic()
        if not self._turns_until_idle:
            self.group.soon(self._count_down)
        self._turns_until_idle = _IDLE_AFTER_TURNS

    def _count_down(self) -> None:
        self._turns_until_idle -= 1
        if self._turns_until_idle and (self.strands or self.finished is None):
            self.group.soon(self._count_down)
        else:
            self._turns_until_idle = 0
            self._was_idle = not self.working
            self.group.review()

    def _strand(self) -> Strand | None:
        return self.strands.get(asyncio.current_task() if self.group.on_loop else threading.get_ident())

    def _stop_if_ended(self) -> None:
        if self.state is State.ENDED:
            raise Killed


class Section:
    """A library's real work for a body. A frozen body stops before it or after it, never inside.

    With `cleans_up`, as for a rollback, it also runs while a dead body is being unwound.
    """

    def __init__(self, body: Body, *, cleans_up: bool = False) -> None:
        self.body, self._cleans_up = body, cleans_up
        self.strand: Strand | None = None
        self.began = 0.0

    def open(self) -> None:
        self.strand, self.began = self.body._strand(), monotonic()
        self.body.sections.add(self)
        self._token = current.set(None)

    def close(self) -> None:
        current.reset(self._token)
        self.body.sections.discard(self)
        self.body.blocked = False

    @property
    def _must_wait(self) -> bool:
        return self.body.frozen or (self.body.state is State.ENDED and not self._cleans_up)

    def __enter__(self) -> None:
        if self._must_wait:
            self.body.block()
        self.open()

    def __exit__(self, *_: Any) -> None:
        self.close()
        if self.body.frozen:
            self.body.block()

    async def __aenter__(self) -> None:
        if self._must_wait:
            await self.body.wait()
        self.open()

    async def __aexit__(self, *_: Any) -> None:
        self.close()
        if self.body.frozen:
            await self.body.wait()
