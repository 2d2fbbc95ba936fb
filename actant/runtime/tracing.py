"""Ties a run to an OpenTelemetry trace, where the application uses OpenTelemetry."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

from actant.identity import digest

_UNSAMPLED = "-00"


def _api() -> Any:
    """An application that traces has imported the API. Others never pay for it."""
    return sys.modules.get("opentelemetry.trace")


def current_trace() -> tuple[str | None, str | None]:
    """The caller's trace id and span id. As in W3C's `traceparent`, an unsampled span's ends in its flags."""
    span = (api := _api()) and api.get_current_span().get_span_context()
    if not (span and span.is_valid):
        return None, None
    return f"{span.trace_id:032x}", f"{span.span_id:016x}{'' if span.trace_flags.sampled else _UNSAMPLED}"


@contextlib.contextmanager
def in_trace(trace_id: str | None, span_id: str | None, fallback: str) -> Iterator[None]:
    """Make spans that begin here part of a run's trace, rather than of whatever started its workflow.

    A trace id that is not OpenTelemetry's is hashed into one. A run without any is named after `fallback`.
    """
    if (api := _api()) is None:
        yield
        return
    if not (trace_id and re.fullmatch(r"[0-9a-f]{32}", trace_id)):
        trace_id = digest(trace_id or fallback)[:32]
    parent, unsampled, _ = (span_id or digest(trace_id)[:16]).partition(_UNSAMPLED)
    flags = api.TraceFlags(0 if unsampled else 1)
    span = api.SpanContext(int(trace_id, 16), int(parent, 16), is_remote=True, trace_flags=flags)
    with api.use_span(api.NonRecordingSpan(span)):
        yield
