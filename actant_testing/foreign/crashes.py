"""Sees every activity attempt, and loses those in flight when the worker crashes."""

import asyncio
import reprlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from actant.durations import format_seconds
from actant.errors import describe
from actant_testing.foreign.clock import Clock
from actant_testing.foreign.failures import Broken
from actant_testing.foreign.names import Names
from actant_testing.reports.timeline import Moment, MomentKind

# The server takes only application failures from an activity. `runner` turns these into the real thing.
WORKER_LOST = "ActantWorkerLost"
HEARTBEAT_LOST = "ActantHeartbeatLost"

_LANE_WIDTH = 28
_SIBLING_GRACE_SECONDS = 2.0

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


def endless_retry(name: str, attempts: int, error: str) -> Broken:
    return Broken(
        "endless-activity-retry",
        f"{name} was attempted {attempts} times, and its retry policy has no limit. Last error:\n{error}",
    )


@dataclass(eq=False, slots=True)
class _Attempt:
    info: activity.Info
    name: str
    policy: RetryPolicy
    lost: bool = False
    parked: bool = False
    """Lost, and waiting for its siblings before the server is told."""

    def point(self, side: str) -> str:
        retry = f" attempt {self.info.attempt}" if self.info.attempt > 1 else ""
        return f"{side} {self.name}{retry}"

    def backoff(self) -> timedelta:
        first = self.policy.initial_interval.total_seconds()
        longest = self.policy.maximum_interval or self.policy.initial_interval * 100
        grown = first * self.policy.backoff_coefficient ** min(self.info.attempt - 1, 100)
        return timedelta(seconds=min(grown, longest.total_seconds()))

    def may_retry_at(self, moment: float) -> bool:
        if self.info.attempt >= self.policy.maximum_attempts > 0:
            return False
        limit = self.info.schedule_to_close_timeout
        return limit is None or moment < (self.info.scheduled_time + limit).timestamp()


class Crashes(Interceptor):
    """Crashes once, at the point named `target`."""

    def __init__(self, target: str, clock: Clock, names: Names, max_attempts: int) -> None:
        self.points: dict[str, None] = {}
        """Every point reached, in order."""
        self.moments: list[Moment] = []
        self.endless: Broken | None = None
        self.last_errors: dict[str, str] = {}
        """The activities whose latest attempt raised."""
        self.retrying: dict[str, Broken] = {}
        """Those of them that have raised before and have no limit."""
        self.in_flight: set[_Attempt] = set()
        self.idle = asyncio.Event()
        self.idle.set()
        self._all_parked = asyncio.Event()
        self._target, self._clock, self._names, self._max_attempts = target, clock, names, max_attempts

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self)

    async def attempt(self, body: Callable[[], Awaitable[Any]], arguments: str) -> Any:
        info = activity.info()
        scheduled = self._names.activity(info.workflow_run_id or "", info.activity_id)
        scheduled.delivered = True
        attempt = _Attempt(info, scheduled.name, scheduled.policy)
        if info.attempt > self._max_attempts and scheduled.unlimited:
            error = self.last_errors.get(attempt.name, "")
            self.endless = self.endless or endless_retry(attempt.name, self._max_attempts, error)
            await activity.wait_for_worker_shutdown()
            raise ApplicationError("the case is over", non_retryable=True)
        with self._flying(attempt):
            if self._crashes_at(attempt.point("before")):
                raise await self._lose(attempt, announce=True)
            # A second run is what a check most often trips over, unless the first one raised.
            suspect = scheduled.ran and self.last_errors.pop(attempt.name, None) is None
            text = f"{'runs again' if scheduled.ran else 'runs'}: {scheduled.summary or arguments}"
            scheduled.ran = True
            self.retrying.pop(attempt.name, None)
            await self._note("step", attempt.name, text.removesuffix(": "), suspect)
            try:
                result = await body()
            except Exception as error:
                self.last_errors[attempt.name] = describe(error)
                if scheduled.unlimited and info.attempt > 1:
                    self.retrying[attempt.name] = endless_retry(attempt.name, info.attempt, describe(error))
                await self._finish(attempt, "result", f"raises {describe(error)}")
                raise
            await self._finish(attempt, "effect", f"returns {_brief.repr(result)}")
            return result

    @contextmanager
    def _flying(self, attempt: _Attempt) -> Iterator[None]:
        self.in_flight.add(attempt)
        self.idle.clear()
        try:
            yield
        finally:
            self.in_flight.discard(attempt)
            self._release_parked()
            if not self.in_flight:
                self.idle.set()

    def _release_parked(self) -> None:
        parked = self.in_flight and all(attempt.parked for attempt in self.in_flight)
        if parked and self._names.all_delivered():
            self._all_parked.set()

    async def _park(self, attempt: _Attempt) -> bool:
        """Let siblings end first, as they would before a real timeout. False if one goes on running.

        Otherwise the loss could close the workflow over their heads, which stops the server's clock for good.
        """
        attempt.parked = True
        self._release_parked()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._all_parked.wait(), _SIBLING_GRACE_SECONDS)
            return True
        return all(other.parked for other in self.in_flight)

    def _crashes_at(self, point: str) -> bool:
        fires = point == self._target and point not in self.points
        self.points[point] = None
        for attempt in self.in_flight if fires else ():
            attempt.lost = True
        return fires

    async def _finish(self, attempt: _Attempt, kind: MomentKind, text: str) -> None:
        """Siblings get this far before they are lost: cancelling them would run their clean-up code."""
        fires = not activity.is_cancelled() and self._crashes_at(attempt.point("after"))
        await self._note(kind, attempt.name, text)
        if attempt.lost:
            raise await self._lose(attempt, announce=fires)

    async def _lose(self, attempt: _Attempt, *, announce: bool) -> ApplicationError:
        if announce:
            await self._note("fault", "worker", f"crashes {self._target}")
        info = attempt.info
        if info.is_local:
            await self._note("fault", attempt.name, "is lost, with the workflow task that ran it")
            return ApplicationError("the worker crashed", type=WORKER_LOST, non_retryable=True)
        timeout = min(
            filter(None, (info.heartbeat_timeout, info.start_to_close_timeout)), default=timedelta()
        )
        delay = timeout + attempt.backoff()
        clock_is_free = await self._park(attempt)
        now = await self._clock.now()
        retried = attempt.may_retry_at(now + delay.total_seconds())
        if not clock_is_free:  # the wait would pass in real time
            delay = timedelta(milliseconds=1)
        fate = f"retries it in {format_seconds(delay.total_seconds())}" if retried else "may not retry it"
        await self._note("fault", attempt.name, f"is lost; Temporal {fate}")
        if retried:
            self._clock.head_for(now + delay.total_seconds())
        return ApplicationError(
            "the worker crashed",
            type=HEARTBEAT_LOST if timeout == info.heartbeat_timeout else WORKER_LOST,
            next_retry_delay=delay,
            non_retryable=not retried,
        )

    async def _note(self, kind: MomentKind, lane: str, text: str, suspect: bool = False) -> None:
        if len(lane) > _LANE_WIDTH:  # frameworks make long names that differ at the end
            lane = "..." + lane[3 - _LANE_WIDTH :]
        self.moments.append(Moment(await self._clock.now(), kind, lane, text, suspect))


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, crashes: Crashes) -> None:
        super().__init__(next)
        self._crashes = crashes

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        arguments = ", ".join(map(_brief.repr, input.args))
        return await self._crashes.attempt(lambda: self.next.execute_activity(input), arguments)
