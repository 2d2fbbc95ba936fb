"""How often the model may be asked, and when its answer ends a run (docs/agents.md, docs/providers.md)."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from actant.runtime.stores.records import RunRecord
from actant_testing.definitions import DeclaredAgent
from actant_testing.record import RequestSeen
from actant_testing.subjects.agent.invariants.facts import Facts
from actant_testing.subjects.agent.invariants.reference.views import is_summary

_SHORT_OUTAGE_TRIES = 3
OUTPUT_TRIES = 3
_LONGEST_RETRY_AFTER = 3600.0


def outages(facts: Facts, run: RunRecord, turn: int) -> dict[int, RequestSeen | None]:
    """The attempts at this turn that met an outage, each with its first request; None if it timed out."""
    attempts, found = facts.record.attempts, dict[int, RequestSeen | None]()
    for seen in reversed(facts.requests_of_run[run.id]):
        if seen.outage and seen.run_turn == turn:
            found[seen.attempt] = seen
    for index in facts.attempts_of_run[run.id]:
        if (attempts[index].step, attempts[index].turn) == ("run_turn", run.turns_before + turn):
            first = found.get(index)
            if facts.struck_at(index, "timeout") < (first.ended[0] if first and first.ended else math.inf):
                found[index] = None
    return dict(sorted(found.items()))


def may_give_up(facts: Facts, agent: DeclaredAgent, met: Mapping[int, RequestSeen | None], at: float) -> bool:
    if agent.model_attempts:
        return len(met) >= agent.model_attempts
    if sum(not (seen and seen.ride_out) for seen in met.values()) >= _SHORT_OUTAGE_TRIES:
        return True
    if len(met) < _SHORT_OUTAGE_TRIES:
        return False
    waited = facts.time_at(at) - facts.record.attempts[min(met)].time
    return facts.record.engine == "server" or waited + 1e-3 >= agent.backoff[2]


def wrong_tries(facts: Facts, agent: DeclaredAgent, run: RunRecord, turn: int) -> Iterator[str]:
    attempts = facts.record.attempts
    met = {
        i: seen
        for i, seen in outages(facts, run, turn).items()
        if attempts[i].given_up_at is None and not attempts[i].error
    }
    counted = [seen for seen in met.values() if agent.model_attempts or not (seen and seen.ride_out)]
    if len(counted) > (tries := agent.model_attempts or _SHORT_OUTAGE_TRIES):
        yield f"tried turn {turn} more than {tries} times"
    if facts.record.engine == "server" or facts.incidents & {"crash", "pause", "store_error", "timeout"}:
        return
    first, longest, total = agent.backoff
    later = [
        i
        for i in facts.attempts_of_run[run.id]
        if (attempts[i].step, attempts[i].turn) == ("run_turn", run.turns_before + turn)
    ]
    waited = 0.0
    for number, (index, following) in enumerate(itertools.pairwise(later)):
        if not (seen := met.get(index)) or not seen.ended:
            return
        if sum(each is None or not each.ride_out for i, each in met.items() if i <= index) >= tries:
            yield f"tried turn {turn} more than {tries} times"
        if waited >= total and number + 1 >= _SHORT_OUTAGE_TRIES and not agent.model_attempts:
            yield f"went on trying turn {turn} after it had waited {waited:g} s"
        due = max(
            min(first * 2 ** min(number, 64), longest), min(seen.retry_after or 0, _LONGEST_RETRY_AFTER)
        )
        ends = [
            each.ended[1] for each in facts.requests_of_run[run.id] if each.attempt == index and each.ended
        ]
        if abs((delay := attempts[following].time - max(ends)) - due) > 0.5:
            yield f"tried turn {turn} again after {delay:g} s, not {due:g}"
        waited += due


def wrong_fallback(facts: Facts, agent: DeclaredAgent, attempt: int) -> str | None:
    asked = facts.requests_of_attempt[attempt]
    own = [each for each in asked if not each.fallback]
    if len(own) < len(asked):
        first = next(each for each in asked if each.fallback)
        down = any(each.outage and each.at < first.at for each in own)
        due = down or facts.struck_at(attempt, "timeout") < first.at
        broke = any(each.error_kind == "outage" or each.error for each in facts.hooks_of_attempt[attempt])
        return None if due or broke else "asked its fallback model although its own was available"
    refused = any(each.error or isinstance(each.value, str) for each in facts.hooks_of_attempt[attempt])
    if agent.has_fallback and own[-1].outage and not refused and facts.undisturbed:
        return "did not ask its fallback model"
    return None


def gave_reply(facts: Facts, agent: DeclaredAgent, run: RunRecord) -> bool:
    """Whether the run's last turn is a whole answer that asks for nothing more."""
    answers = _last_answers(facts, run)
    whole = any(not _cut_off(seen) for seen in answers) and not facts.turns[run.id][-1][1].message.tool_calls
    return whole and (not agent.has_output or facts.turns[run.id][-1][1].output is not None)


def is_spent(facts: Facts, agent: DeclaredAgent, run: RunRecord) -> bool:
    """Whether the run met a limit on its turns, its repeats, its tries at an output, or its answer's length."""
    turns = [entry for _, entry in facts.turns[run.id]]
    if len(turns) >= agent.max_turns and not gave_reply(facts, agent, run):
        return True
    if turns and not turns[-1].message.tool_calls and any(map(_cut_off, _last_answers(facts, run))):
        return True
    if agent.has_output and sum(not entry.message.tool_calls for entry in turns) >= OUTPUT_TRIES:
        return True
    refused = (
        seen for seen in facts.requests_of_run[run.id] if seen.run_turn >= len(turns) and seen.response
    )
    return bool(agent.max_repeats) and any(
        most_repeats([*(e.message for e in turns[: seen.run_turn - 1]), seen.response])
        > (agent.max_repeats or 0)
        for seen in refused
    )


def most_repeats(answers: Sequence[object], *, stored: bool = False) -> int:
    """Exact for `stored` turns, whose arguments are normalized already. Otherwise it may count too many."""
    form = partial(json.dumps, sort_keys=True) if stored else _plain
    calls = [call for answer in answers for call in getattr(answer, "tool_calls", ())]
    counts = Counter((call.name, form(call.arguments)) for call in calls)
    return max(counts.values(), default=0)


def _plain(arguments: object) -> str:
    """Values that the stores normalize count as one, so that this is never less than the runtime's count."""
    try:
        parsed = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        text = json.dumps(parsed, sort_keys=True, default=str)
    except (ValueError, TypeError, RecursionError):
        text = json.dumps(str(arguments))
    return text.replace('"NaN"', "NaN").replace("\\ud800", "\\ufffd")


def _last_answers(facts: Facts, run: RunRecord) -> list[RequestSeen]:
    turn = len(facts.turns[run.id])
    return [
        seen
        for seen in facts.requests_of_run[run.id]
        if seen.run_turn == turn and seen.response and not is_summary(seen)
    ]


def _cut_off(seen: RequestSeen) -> bool:
    return seen.response is not None and seen.response.stop_reason in ("length", "interrupted")
