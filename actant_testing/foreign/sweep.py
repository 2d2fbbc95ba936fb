"""The sweep: once without a crash, then once for each point that this reached."""

import logging
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from temporalio import client, worker
from temporalio.converter import DataConverter

from actant.durations import Duration, to_seconds
from actant.suggesting import nearest
from actant_testing.errors import SetupError
from actant_testing.foreign.case import play
from actant_testing.foreign.driver import WorkflowCase
from actant_testing.foreign.failures import NO_CRASH, CaseFailure, SweepFailure
from actant_testing.foreign.histories import save
from actant_testing.foreign.subject import Subject

T = TypeVar("T")


async def sweep_workflow(
    drive: Callable[[WorkflowCase], Awaitable[T]],
    *,
    check: Callable[[T], object],
    setup: Callable[[], object] | None = None,
    workflows: Sequence[type] = (),
    activities: Sequence[Callable[..., Any]] = (),
    plugins: Sequence[client.Plugin | worker.Plugin] = (),
    data_converter: DataConverter = DataConverter.default,
    task_queue: str = "sweep",
    worker_options: Mapping[str, Any] | None = None,
    only: str | None = None,
    record: str | Path | None = None,
    timeout: Duration = 30,
    max_attempts: int = 25,
) -> list[str]:
    """Crash the worker before and after each activity, and return the names of the crashes survived.

    Each case calls `setup()`, then `drive(case)`, then `check` with what that returned, and replays the
    histories. `timeout` is a case's limit in real time. An activity that may be retried without limit
    counts as endless after `max_attempts`. `record` is a folder in which a sweep that passes saves the
    histories of the case without a crash. Raises `SweepFailure`, or `SetupError` for wrong arguments.
    """
    __tracebackhide__ = True
    try:
        subject = Subject(
            drive=drive,
            check=check,
            setup=setup,
            workflows=workflows,
            activities=activities,
            plugins=plugins,
            data_converter=data_converter,
            task_queue=task_queue,
            worker_options=worker_options or {},
            timeout=to_seconds(timeout),
            max_attempts=max_attempts,
        )
        with _quiet_sdk():
            return await _sweep(subject, only, record)
    except (SweepFailure, SetupError) as error:
        raise error.with_traceback(None) from None  # the text is the whole report


async def _sweep(subject: Subject, only: str | None, record: str | Path | None) -> list[str]:
    baseline = await play(subject, NO_CRASH)
    if baseline.failure:
        raise SweepFailure([baseline.failure])
    played: list[str] = []
    failures: list[CaseFailure] = []
    for point in _choose(baseline.points, only):
        played.append(point)
        outcome = await play(subject, point)
        if outcome.failure:
            if not failures:
                await _require_repeatable(subject)
            failures.append(outcome.failure)
        if outcome.late:  # every other case might take as long
            break
    if failures:
        raise SweepFailure(failures, len(played))
    if record:
        save(baseline.histories, Path(record))
    return played


def _choose(points: list[str], only: str | None) -> list[str]:
    if only is None:
        return points
    if only == NO_CRASH:
        return []
    if only not in points:
        raise SetupError(f"only={only!r} names no case{nearest(only, points)}")
    return [only]


async def _require_repeatable(subject: Subject) -> None:
    """State left by an earlier case must not be blamed on a crash."""
    if failure := (await play(subject, NO_CRASH)).failure:
        message = (
            "The case without a crash passed at first and failed when played again. "
            f"Does setup reset everything that a case changes?\n{failure.message}"
        )
        raise SweepFailure([replace(failure, kind="not-repeatable", message=message)])


@contextmanager
def _quiet_sdk() -> Iterator[None]:
    """The SDK logs a traceback for every lost attempt. What matters of that is in the timeline."""
    logger = logging.getLogger("temporalio")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Cannot find activity to cancel")  # a race at shutdown
            yield
    finally:
        logger.setLevel(level)
