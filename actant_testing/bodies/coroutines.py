"""Notes the coroutines that a body makes and never awaits. Python's own warning comes once, and is easily missed."""

import gc
import warnings
from functools import cache
from typing import Any

from actant_testing.bodies.body import State, current
from actant_testing.bodies.patching import wrap
from actant_testing.verdicts import unawaited

_collecting = False


@cache
def watch_coroutines() -> None:
    gc.callbacks.append(_note_collection)
    wrap(warnings, "_warn_unawaited_coroutine", _note_unawaited)


def _note_collection(phase: str, _: object) -> None:
    """What the collector frees may be anyone's."""
    global _collecting
    _collecting = phase == "start"


def _note_unawaited(original: Any, coroutine: Any) -> None:
    if (body := current.get()) and body.state is State.RUNNING and not _collecting:
        struck = any(each.fault and each.attempt == body.attempt for each in body.group.log)
        if not (struck or body.was_cancelled):  # then it may just not have got that far
            body.group.unawaited.append(unawaited(body.what, coroutine))
    if coroutine.cr_origin:
        original(coroutine)
    else:  # the original would give this line as the place
        text = f"coroutine '{coroutine.__qualname__}' was never awaited"
        warnings.warn(text, RuntimeWarning, stacklevel=3, source=coroutine)
