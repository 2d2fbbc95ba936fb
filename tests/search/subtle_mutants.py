"""Bugs that leave the rows consistent, so that only the reference model can tell."""

from actant.runtime.activities import admission, asking, compensation, execution, runs, subagents, turns
from actant.runtime.runner import AgentRunner
from actant.runtime.runtime import AgentRuntime
from actant.runtime.stores import queries
from actant.runtime.stores.rules import calls, inbox, reversals
from actant.runtime.stores.rules import runs as run_rules
from actant.runtime.temporal import courier
from actant.runtime.threads import Thread
from actant.workflows.inbox import Inbox
from actant.workflows.run_steps import RunSteps
from actant.workflows.thread import ThreadLoop
from tests.search.mutants import Mutant


def paying(tool, *steps, more=""):
    return f"""
tools: {{pay: {{{tool}}}}}
model: [{{calls: [{{tool: pay, args: {{amount: 5}}}}]}}, {{say: Done., repeat: 3}}]
steps: [{", ".join(["send: Go", *steps])}]
{more}
"""


CHILD = """
subagents: {helper: {tools: {ask: {approval: Sure?}}, model: [{calls: [ask]}, Found.]}}
tools: {task: {scopes: [read]}}
model: [{calls: [{tool: task, args: {agent: helper, message: Look}}]}, Done.]
steps: [{send: {text: Delegate, scopes: [read, pay]}}, {cancel: true, agent: helper}]
"""

LONG_TALK = """
tools: {read: {bytes: 300}}
model: [{say: Reading., calls: [read], repeat: 4}, Done.]
steps: [send: Go]
"""

SUBTLE_MUTANTS = {
    "a lost response is a plain error": Mutant(
        "honest-results", paying("lost: 1"), [(execution._matches, "isinstance(error, kinds)", "False")]
    ),
    "an unknown outcome is not retried": Mutant(
        "honest-results",
        paying("lost: 1, idempotent: true, retries: 1"),
        [(execution._run_with_retries, "call.starts > tool.retries", "True")],
    ),
    "reconcile is not asked": Mutant(
        "honest-results",
        paying("lost: 1, reconcile: found"),
        [(execution._reconcile, "if tool.reconcile:", "if False:")],
    ),
    "a body that may still run is said to have done nothing": Mutant(
        "honest-results",
        paying("hold: true, timeout: 30s, reconcile: {returns: null}", "wait: 1m"),
        [(execution._reconcile, "if doubt.may_be_running", "if False")],
    ),
    "a key ignores its arguments' template": Mutant(
        "effects-at-most-once",
        """
tools: {pay: {key: "{order}"}}
model: [{calls: [{tool: pay, args: {order: A}}, {tool: pay, args: {order: A}}]}, Done.]
steps: [send: Go]
""",
        [(admission._admit, "tool.key is not None", "False")],
    ),
    "a requester approves their own call": Mutant(
        "no-unapproved-effect",
        paying("policy: another_person", "approve: pay"),
        [(calls.offer_resolution, "not call.wait.self_approval", "False")],
    ),
    "a policy's demand for approval is ignored": Mutant(
        "no-unapproved-effect",
        paying("policy: require_approval"),
        [(admission._verdict, "isinstance(decision, RequireApproval)", "False")],
    ),
    "any Allow waives the approval": Mutant(
        "no-unapproved-effect",
        paying("approval: Sure?, policy: allow"),
        [(admission._verdict, "Allow(waive_approval=True) not in decisions", "not decisions")],
    ),
    "a waiver is ignored": Mutant(
        "admission-obeyed",
        paying("approval: Sure?, policy: waive"),
        [(admission._verdict, "Allow(waive_approval=True) not in decisions", "True")],
    ),
    "a policy that raises lets the call through": Mutant(
        "no-unapproved-effect",
        paying("policy: raises"),
        [(admission._consult, "return ToolResult(text, reason=Reason.ERROR)", "return Allow()")],
    ),
    "a cancellation is ignored": Mutant(
        "cancellation-takes-effect",
        paying("approval: Sure?", "cancel"),
        [(ThreadLoop.signal, "self._inbox.cancel()\n        self._token.cancel()", "pass")],
    ),
    "a wait expires early": Mutant(
        "honest-results",
        paying("approval: Sure?, expires: 1d", "wait: 1h"),
        [(RunSteps._resolve, "progress.expires_in)", "progress.expires_in and 1)")],
    ),
    "a wait never expires": Mutant(
        "limits-kept",
        paying("approval: Sure?, expires: 1m", "wait: 1h"),
        [(RunSteps._resolve, "progress.expires_in)", "None)")],
    ),
    "the turn budget starts anew at each rotation": Mutant(
        "limits-kept",
        "{tools: {pay: {}}, model: [{calls: pay, repeat: 3}], steps: [send: Go], max_turns: 2, rotate_after: 2}",
        [
            (
                ThreadLoop._take_turns,
                "started.max_turns",
                "started.max_turns + getattr(run.state, 'iteration', 0)",
            )
        ],
    ),
    "an idempotent body is not run again": Mutant(
        "honest-results",
        paying("idempotent: true", more="faults: [{crash: execute_tool, at: effect}]"),
        [(calls.may_take_over, "return idempotent and", "return False and")],
    ),
    "a zombie ends its successor's call": Mutant(
        "honest-results",
        paying("takes: 20s", more="faults: [pause: execute_tool]"),
        [(calls.may_take_over, "attempt.number < holder.number", "False")],
    ),
    "a body gets other arguments": Mutant(
        "faithful-inputs",
        paying(""),
        [(execution._run_body, "tool.body, arguments,", "tool.body, dict.fromkeys(arguments, 999),")],
    ),
    "a message borrows the grant of the one before it": Mutant(
        "tenant-isolation",
        paying("approval: Sure?", "send: {text: A, grant: all}", "send: B", "approve: pay"),
        [(Inbox.add, "queued[-1].sender.has_authority_of(message.sender)", "True")],
    ),
    "a subagent keeps every scope": Mutant(
        "tenant-isolation", CHILD, [(subagents.start_child, "allowed is None or", "True or")]
    ),
    "a cancelled subagent is reported as a success": Mutant(
        "honest-results",
        CHILD,
        [(subagents.resolve_parent, "run.outcome is RunOutcome.COMPLETED", "True")],
    ),
    "a handler is skipped when its step is retried": Mutant(
        "handlers-called",
        paying("", more="on_completion: {}\nfaults: [store_error: finalize_run]"),
        [(runs.finalize_run, "hooks.on_completion", "hooks.on_completion[env.attempt.number - 1 :]")],
    ),
    "a receipt gives the first turn for the reply": Mutant(
        "honest-outcomes",
        paying(""),
        [(queries.run_result, "rows.turn(run_id, run.turns)", "rows.turn(run_id, 1)")],
    ),
    "a body that ends after its undo still counts as undone": Mutant(
        "reversals-once",
        paying("hold: true, undo: refunded", "cancel", "release: pay"),
        [(calls.finish_call, "if reversal and", "if reversal and reversal.state.open and")],
    ),
    "only the winning resolution is signalled": Mutant(
        "admission-obeyed",
        paying("approval: Sure?", "approve: pay", more="faults: [{crash: approve, at: effect}]"),
        [(Thread._resolve, "call.state is CallState.WAITING and call.resolution", "outcome == 'accepted'")],
    ),
    "a terminated run is adopted by the next message": Mutant(
        "cancellation-takes-effect",
        paying("approval: Sure?", "terminate", "send: Again"),
        [
            (
                run_rules.open_run,
                "run.opened_by not in message_ids or run.turns or run.stopping",
                "run.stopping",
            )
        ],
    ),
    "a refused request is not made again with less": Mutant(
        "faithful-inputs",
        paying("bytes: 8KB", more="context_window: 1000"),
        [(asking.Asking._remedy, "isinstance(refusal, ContextOverflowError)", "False")],
    ),
    "what a view leaves out is not summarized": Mutant(
        "faithful-inputs",
        LONG_TALK + "view: {summary: 200}",
        [
            (asking.Asking._move_to, "while self.view.start < target.start:", "if self.view.start < 0:"),
            (asking.Asking._move_to, "start=self.view.start, ", ""),
        ],
    ),
    "a summary is not shown": Mutant(
        "faithful-inputs",
        LONG_TALK + "view: {summary: 200}",
        [(asking.Asking._move_to, "summary=self.view.summary", "summary=''")],
    ),
    "a summary's tokens are not counted": Mutant(
        "honest-outcomes",
        LONG_TALK + "view: {summary: 200}",
        [(asking.Asking._summarize, "new, response.usage", "new, ModelResponse().usage")],
    ),
    "messages that were left out come back": Mutant(
        "faithful-inputs",
        LONG_TALK + "view: {last_tokens: 200}",
        [
            (turns._Turn._ask, "thread.view or View()", "View()"),
            (asking.Asking.answer, "if agent.view:", "if agent.view and self._turn == 4:"),
        ],
    ),
    "the fallback model is never asked": Mutant(
        "limits-kept",
        "{model: [{unavailable: 1}], fallback_model: [Hi], steps: [send: Go]}",
        [(turns._Turn.take, "agent.fallback_model is None", "True")],
    ),
    "a failed run does not name the outage": Mutant(
        "settles",
        "{model: [{unavailable: 3}], steps: [send: Go]}",
        [(turns.run_turn, "outage=text", "outage=''")],
    ),
    "a body is retried at once": Mutant(
        "limits-kept",
        paying("lost: 1, idempotent: true, retries: 1"),
        [(execution._run_with_retries, "2.0 ** (call.starts - 2)", "0")],
    ),
    "a handler has no time limit to speak of": Mutant(
        "limits-kept", paying("", more="on_completion: {}"), [(runs._notify, "_HANDLER_SECONDS", "600")]
    ),
    "a late result is dropped": Mutant(
        "honest-results",
        paying("hold: true", "cancel", "release: pay"),
        [(calls.finish_call, "(*call.late_results, result)", "()")],
    ),
    "a policy is shown no arguments": Mutant(
        "faithful-inputs",
        paying("policy: allow"),
        [(admission._verdict, "AdmissionRequest(tool.name, arguments,", "AdmissionRequest(tool.name, {},")],
    ),
    "an undo is not given its call's key": Mutant(
        "effects-at-most-once",
        paying("hold: true, undo: refunded", "cancel"),
        [(compensation._reverse, "call_key=call.idempotency_key", "call_key=None")],
    ),
    "the model is told that a failed undo worked": Mutant(
        "reversals-once",
        paying("hold: true, undo: {raises: refused}", "cancel", "send: Again"),
        [(reversals.finish_reversal, "state is ReversalState.UNDONE", "True")],
    ),
    "another person's approval is refused": Mutant(
        "admission-obeyed",
        paying("policy: another_person", "{approve: pay, by: lead}"),
        [(calls._check_approver, "not (by and by.strip())", "True")],
    ),
    "an answer is taken for an approval": Mutant(
        "admission-obeyed",
        paying("approval: Sure?", "answer: {call: pay, value: 1}", more="lenient: true"),
        [(Thread._resolve, "kind not in (None, call.wait.kind)", "False")],
    ),
    "a message is dropped for the key of another": Mutant(
        "messages-exactly-once",
        paying("", "send: {text: A, id: k}", "send: {text: A, id: k, user: u1}", more="lenient: true"),
        [(inbox.receive_message, "not known.sender.has_authority_of(sender)", "False")],
    ),
    "a delta loses its text": Mutant(
        "honest-events", paying(""), [(asking._Deltas.on_text, "clean_text(text)", "''")]
    ),
    "the runner approves what its callback refuses": Mutant(
        "differs-unharnessed",
        paying("approval: Sure?", "reject: pay", more="unharnessed: true"),
        [(AgentRunner._respond, "reply is True", "reply is not None")],
    ),
    "the runtime drops its hooks": Mutant(
        "differs-unharnessed",
        paying("", more="gate: {refuse_turn: 2}\nunharnessed: true"),
        [(AgentRuntime.__init__, "hooks or Hooks()", "Hooks()")],
    ),
    "the model is told of an undo that a late body outlasted": Mutant(
        "reversals-once",
        paying("hold: true, undo: refunded", "cancel", "release: pay", "send: Again"),
        [(calls.finish_call, "if each != call_id", "if each")],
    ),
    "what a fallback refused stays left out": Mutant(
        "faithful-inputs",
        """
model: [{say: One., unavailable: 1}, Two.]
fallback_model: [{say: One., refuses: media}]
steps: [send: {text: Look, media: [{uri: "store://a.png", media_type: image/png}]}, send: Again]
""",
        [(turns._Turn._ask, "fallback or shown == view", "shown == view")],
    ),
    "a cancellation misses a message whose signal was lost": Mutant(
        "cancellation-takes-effect",
        paying(
            "approval: Sure?",
            "send: Two",
            "cancel",
            more='faults: [{crash: send, point: "send:2/signal:message/before", wake: never}]\nlenient: true',
        ),
        [(Thread.cancel, "if queued:", "if False:")],
    ),
    "a slash in a tenant is a slash in the workflow's id": Mutant(
        "tenant-isolation", paying("", more="tenant: acme/eu"), [(courier.workflow_id, ', safe=""', "")]
    ),
    "an undo that timed out does not say so": Mutant(
        "reversals-once",
        paying("takes: 5s, timeout: 30s, undo: {takes: 1m}", "cancel", "wait: 1m"),
        [(compensation._reverse, '"the undo timed out"', '""')],
    ),
    "the gate is given nothing, and breaks on that": Mutant(
        "faithful-inputs",
        paying("", more="gate: {refuse_turn: 2}"),
        [(turns._Turn._pass_gate, "invoke(gate, asking)", "invoke(gate, None)")],
    ),
    "an outage that waiting cannot cure is waited out": Mutant(
        "limits-kept",
        "model: [{say: Hi, unavailable: 3}]\nsteps: [send: Go]",
        [(RunSteps.model_call, ", ride_out=turn.ride_out", "")],
    ),
    "a zombie's error ends the call under its successor": Mutant(
        "honest-results",
        paying(
            "idempotent: true, takes: 10s, raises: declined",
            "wait: 1m",
            more="faults: [{pause: execute_tool, at: effect}]",
        ),
        [(calls.finish_call, "start < call.starts", "False")],
    ),
    "a resolution does not look among subagents' calls": Mutant(
        "admission-obeyed",
        CHILD.replace("{cancel: true, agent: helper}", "approve: ask"),
        [(Thread._find, "if call.wait and call.wait.child", "if False")],
    ),
    "the end of a run is not announced": Mutant(
        "honest-events", paying(""), [(runs.finalize_run, "if run.outcome:", "if False:")]
    ),
}
