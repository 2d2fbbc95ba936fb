"""Bugs in the classes that the harness replaces are caught, each by the play and twist that reaches it."""

import pytest

from actant.runtime import recovery, results, tracing
from actant.runtime.activities import admission, asking, compensation, execution, runs, services
from actant.runtime.activities import turns as turn_steps
from actant.runtime.events import EventHub
from actant.runtime.local import LocalEngine
from actant.runtime.runner import AgentRunner
from actant.runtime.runtime import AgentRuntime
from actant.runtime.stores.rules import calls, turns
from actant.runtime.temporal import strays, worker, workflow
from actant.runtime.temporal.courier import TemporalCourier
from actant.runtime.temporal.supervising import Supervisor
from actant.runtime.threads import Thread
from actant.workflows import AgentWorkflow, Journal
from actant_testing import play
from actant_testing.scenarios.unharnessed import compare
from actant_testing.scenarios.unharnessed.replay import Replay
from tests.search.mutants import Mutant
from tests.support.scenarios import scenario

CASE = """
tools: {book: {undo: cancelled, bytes: 300}, pay: {approval: Sure?}, look: {raises: broken}}
output: {n: int}
model: [{calls: [book]}, {calls: [book, pay, look]}, {say: '{"n": 1}', repeat: 2}]
steps: [send: Go, approve: pay, send: Again]
"""
SEEDS = range(150)

BUGS = {
    "a bare AgentWorkflow": (AgentWorkflow._run_in_order, "history=result.history or", "history="),
    "the saved journal": (Journal.record, "if self._on_record:", "if False:"),
    "its tools are gone": (execution._execute, "reason=Reason.ERROR", "reason=None"),
    "the undo of book": (compensation._reverse, "arguments.content", "''"),
    "the requests that go on": (AgentRunner._observe, "asking.cancel()", "pass"),
    "a killed AgentRunner": (AgentRunner.run, "if same and", "if False and"),
    "with no answer": (
        AgentRunner._respond,
        'reject(call.id, "There is nobody to ask.")',
        "approve(call.id)",
    ),
    "a summary is stored": (turns.store_summary, "view=new", "view=None"),
    "has its type": (results.with_typed_output, "agents is not None", "False"),
    "a wrong idempotency_key": (Thread.send, "isinstance(idempotency_key, str)", "False"),
    "messages are sent during waits": (TemporalCourier.has_run, "== run_id", "!= run_id"),
    "a signal is lost": (AgentRuntime._check_route, "if thread and", "if False and"),
    "the recovery was logged": (recovery.Scanner.scan, "_log.warning", "_log.debug"),
    "Temporal has lost its state": (Supervisor._may_recover, "self._proof is _Proof.NEW_MESSAGE", "True"),
    "traced": (tracing.current_trace, "span.trace_flags.sampled", "False"),
    "its sink raises": (EventHub._drain, ", exc_info=error", ""),
    "its sink hangs": (EventHub.flush, "timeout=timeout", "timeout=None"),
    "handlers got an output": (runs.finalize_run, "env.services.agents", "None"),
    "no log has the traceback": (services.log_failure, ", exc_info=error", ""),
    "approve does not say True": (AgentRunner._respond, "reply is True", "reply is not None"),
    "its callbacks never return": (LocalEngine.wait, "timeout(timeout)", "timeout(timeout and 1)"),
    "raise a group with one of": (execution._matches, "error.exceptions", "()"),
    "cannot be interrupted": (execution._run_body, "tool.interruptible", "True"),
    "when the runner is killed": (calls.may_take_over, "idempotent and", ""),
    "under other settings": (TemporalCourier.signal, "task_timeout=settings.task_timeout,", ""),
    "a client hears no events": (Thread._result, "min(delay * 2, longest)", "delay * 2"),
    "signals do not help": (recovery.Scanner.scan, "2 * still.pause", "still.pause"),
    "another deployment shares": (Supervisor._is_ours, "thread.route == self._courier.route", "True"),
    "a worker has the wrong database": (Supervisor.run_step, "self._missed.set()", "pass"),
    "a client has the wrong database": (
        Supervisor.run_step,
        "_Proof.ROWS if of_a_client",
        "3 if of_a_client",
    ),
    "a worker stops in an outage": (workflow._start, "local_retry_threshold=LOCAL_RETRY_THRESHOLD,", ""),
    "ended at a wait": (Supervisor._may_recover, "is not WorkflowExecutionStatus.COMPLETED", "is None"),
    "a backup is restored": (strays.ahead_of_its_rows, "not rows.call(each)", "False"),
    "a model is slow": (worker._Pulse._beat, "activity.heartbeat()", "pass"),
    "a request is cancelled": (Thread.cancel, "timeout(_CANCEL_READ_SECONDS)", "timeout(None)"),
    "the database is down": (
        services.StepEnv.write_with_retry,
        "delay * 2, _MAX_STORE_BACKOFF_SECONDS",
        "9, 9",
    ),
    "a worker dies": (Supervisor.run_step, "self._settings.heartbeat_timeout.total_seconds()", "10"),
    "its model cannot connect": (turn_steps._complete, "is_transient(error) or", ""),
    "a policy returns None": (admission._ask, "not isinstance(decision, Decision)", "False"),
    "no worker is up": (TemporalCourier.loop_status, ", rpc_timeout=_QUERY_TIMEOUT", ""),
    "more than one look examines": (recovery.Scanner.scan, "(pair[0].examined, pair[0].due)", "0"),
    "the indexes of a request": (asking._Deltas.on_reasoning, "next(self._index)", "0"),
    "a worker drains": (worker.build_worker, "WORKER_DEFAULTS | options", "options"),
}


async def outcomes(tmp_path, summarizes=False):
    """What the plays make of the case under each seed. The order of its events is all that a seed changes."""
    case = scenario(tmp_path, f"{CASE}view: {{summary: 100}}" if summarizes else CASE)
    played = await play(case, "sim")
    assert played.ok, played.report()
    return (
        compare(case.varied(case.spec.model_copy(update={"seed": seed})), played.record) for seed in SEEDS
    )


async def test_every_twist_holds_on_the_runtime(tmp_path):
    assert [found for each in await outcomes(tmp_path) for found in each] == []


@pytest.mark.parametrize("words", BUGS)
async def test_a_bug_is_caught(words, tmp_path, monkeypatch):
    comparisons = await outcomes(tmp_path, "summary" in words)
    Mutant("differs-unharnessed", CASE, [BUGS[words]]).apply(monkeypatch)
    one_of = Replay.one_of

    def favouring(replay, *names):
        return one_of(replay, *([each for each in names if words in each] or names))

    monkeypatch.setattr(Replay, "one_of", favouring)
    for each in comparisons:
        if any(words in found.message for found in each):
            return
    pytest.fail("no seed caught it")
