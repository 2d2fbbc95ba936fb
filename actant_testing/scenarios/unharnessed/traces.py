"""Checks that the steps of a run begin in one trace, which is its sender's."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any

from temporalio import worker

from actant_testing.scenarios.unharnessed.replay import Replay, hold

AVAILABLE = importlib.util.find_spec("opentelemetry") is not None


class Spans(worker.Interceptor):
    """Notes the span that is current where a step starts, as Temporal's `TracingInterceptor` would."""

    def __init__(self) -> None:
        from opentelemetry import trace

        self._api = trace
        self._due: trace.SpanContext | None = None
        self._seen: dict[str, set[tuple[int, int, bool]]] = {}

    @contextlib.contextmanager
    def sending(self, replay: Replay) -> Iterator[None]:
        api, random = self._api, replay.random
        span = api.INVALID_SPAN
        if replay.record.sent[0].sender.trace_id is None and replay.twist(70, "sent in a span"):
            ids = 1 + random.getrandbits(120), 1 + random.getrandbits(56)
            self._due = api.SpanContext(
                *ids, is_remote=False, trace_flags=api.TraceFlags(random.randrange(2))
            )
            span = api.NonRecordingSpan(self._due)
        with api.use_span(span):
            yield

    def check(self) -> None:
        hold("whether the worker's interceptor saw any step", bool(self._seen), True)
        for run, spans in self._seen.items():
            if due := self._due:
                hold(f"the spans of {run}", spans, {(due.trace_id, due.span_id, due.trace_flags.sampled)})
            else:
                hold(f"the traces of {run}", [bool(each) and sampled for each, _, sampled in spans], [True])

    def _note(self, step: worker.StartActivityInput | worker.StartLocalActivityInput) -> None:
        span, scope = self._api.get_current_span().get_span_context(), step.args[0]["scope"]
        if run := scope["context"].get("run_id"):
            self._seen.setdefault(run, set()).add((span.trace_id, span.span_id, span.trace_flags.sampled))

    def workflow_interceptor_class(self, input: Any) -> type[worker.WorkflowInboundInterceptor]:
        note = self._note

        class Outbound(worker.WorkflowOutboundInterceptor):
            def start_activity(self, input: worker.StartActivityInput) -> Any:
                note(input)
                return super().start_activity(input)

            def start_local_activity(self, input: worker.StartLocalActivityInput) -> Any:
                note(input)
                return super().start_local_activity(input)

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound
