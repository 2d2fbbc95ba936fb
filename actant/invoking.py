"""Calls users' functions, async or plain, without blocking the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")


def underlying(function: Callable[..., object]) -> Any:
    """The function or method that a partial or a callable object comes down to."""
    while isinstance(function, partial):
        function = function.func
    return (
        function if inspect.isroutine(function) or inspect.isclass(function) else cast(Any, function).__call__
    )


def is_async(function: Callable[..., object]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(underlying(function))


async def invoke(function: Callable[..., T | Awaitable[T]], /, *args: object, **kwargs: object) -> T:
    call = partial(function, *args, **kwargs)
    value = call() if is_async(function) else await _in_thread(call)
    return cast(T, await value if inspect.isawaitable(value) else value)


async def outcome_of(work: Callable[[], Awaitable[T]]) -> T | BaseException:
    """The value or the error, whatever the error's class. Only a real cancellation passes through."""
    try:
        return await work()
    except (GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        return error


async def _in_thread(function: Callable[[], T]) -> T:
    """A thread of its own: in a shared pool, slow calls would hold up their siblings."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration as error:  # an asyncio future refuses to carry it, and would never finish
            future.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)
