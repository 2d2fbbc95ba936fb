"""What did not hold, what only looks wrong, and who is told of the latter."""

import os
import reprlib
import sys
import traceback
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence, Sized
from dataclasses import dataclass, field
from typing import Never, TypeVar

import actant
from actant.errors import describe
from actant.terminal import printable, printable_lines
from actant_testing.errors import WARNING_POLICY, SetupError
from actant_testing.urls import hide_in_errors

R = TypeVar("R")

ASSERTION_FAILED = "assertion-failed"
UNEXPECTED_ERROR = "unexpected-error"

_PACKAGES = tuple(os.path.dirname(file) + os.sep for file in (actant.__file__, __file__))
_MOST_FRAMES = 20


@dataclass(frozen=True, slots=True)
class Violation:
    """Something that did not hold. In a list of warnings, it looks wrong but may be meant."""

    invariant: str
    message: str
    call_id: str | None = None
    detail: str = field(default="", compare=False)
    """More lines, such as a traceback."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", hide_in_errors(self.message))
        object.__setattr__(self, "detail", hide_in_errors(self.detail))

    def to_dict(self) -> dict[str, str]:
        detail = {"detail": self.detail} if self.detail else {}
        return {"invariant": self.invariant, "message": self.message, **detail}

    def describe(self) -> str:
        detail = (f"  {line}" for line in printable_lines(self.detail).splitlines())
        return "\n".join([f"{printable(self.invariant)}: {printable(self.message, 600)}", *detail])


def show_warnings(warnings: Sequence[Violation]) -> None:
    """Print them, or under pytest add them to its summary."""
    for warning in warnings:
        WARNING_POLICY.show(warning.describe())


def users_frames(stack: traceback.StackSummary) -> str:
    """A stack as a traceback shows it, without Actant's own frames. A long one keeps both its ends."""
    frames = [frame for frame in stack if not frame.filename.startswith(_PACKAGES)]
    del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return "".join(traceback.format_list(frames)).rstrip()


def is_assertion(error: BaseException) -> bool:
    """Whether it comes of an `assert`, a mock's assertion or `pytest.fail`, alone or in a group."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_assertion, error.exceptions))
    pytest = sys.modules.get("pytest")
    return isinstance(error, AssertionError) or (
        pytest is not None and isinstance(error, pytest.fail.Exception)
    )


def violation_of(error: BaseException, what: str, call_id: str | None = None) -> Violation:
    """What users' code raised: `ASSERTION_FAILED`, which fails a test, or `UNEXPECTED_ERROR`, which is a warning."""
    failed = is_assertion(error)
    while isinstance(error, BaseExceptionGroup):
        error = next(each for each in error.exceptions if is_assertion(each) or not failed)
    stack = traceback.extract_tb(error.__traceback__)
    text = (
        describe(error).partition("\n")[0]
        if str(error) or not stack
        else f"{describe(error)}: {stack[-1].line}"
    )
    name = ASSERTION_FAILED if failed else UNEXPECTED_ERROR
    return Violation(name, f"{what} raised {text}", call_id, users_frames(stack))


def unawaited(what: str, coroutine: Coroutine[object, Never, object]) -> Violation:
    name = coroutine.__qualname__.rpartition("<locals>.")[2]  # type: ignore[attr-defined]
    return Violation("missing-await", f"{what} called {name} and did not await it, so it never ran")


def check_invariant(
    invariant: Callable[[R], object], record: R, warnings: list[Violation]
) -> Violation | None:
    """Call one of the user's invariants. What it returns counts too, since `lambda record: ...` cannot assert."""
    name = getattr(invariant, "__name__", repr(invariant))
    try:
        verdict = invariant(record)
    except BaseException as error:
        stack = traceback.extract_tb(error.__traceback__)
        if is_assertion(error):
            return Violation(name, str(error) or f"`{stack[-1].line}` failed")
        if not isinstance(error, Exception):
            raise
        return Violation(name, f"the invariant itself raised {describe(error)}", detail=users_frames(stack))
    if isinstance(verdict, Coroutine | Generator | AsyncGenerator):
        if isinstance(verdict, Coroutine):
            verdict.close()
        raise SetupError(f"the invariant {name} must be a plain function, or calling it would check nothing")
    if isinstance(verdict, Sized):  # complaints, or what is left of `record.effects and ...`
        message = (
            f"the invariant {name} returned {reprlib.repr(verdict)}; only an assert, False or 0 fails it"
        )
        if len(verdict) and (warning := Violation("unclear-verdict", message)) not in warnings:
            warnings.append(warning)
        return None
    return None if verdict is None or verdict else Violation(name, f"it returned {verdict!r}")
