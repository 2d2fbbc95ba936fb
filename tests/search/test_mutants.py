"""The search can fail: every deliberate bug is caught, under the right invariant, on both engines."""

import pytest

from actant_testing import explore, load_scenario, play, sweep
from actant_testing.subjects.agent.invariants import CHECKERS
from tests.search.mutants import MUTANTS
from tests.search.subtle_mutants import SUBTLE_MUTANTS
from tests.support.scenarios import broken, scenario, write


@pytest.mark.parametrize("name", MUTANTS)
async def test_the_search_catches(name, monkeypatch, tmp_path):
    mutant, options = MUTANTS[name], {"jobs": 1, "out": tmp_path / "out", "check": False}
    with monkeypatch.context() as patch:
        mutant.apply(patch)
        if mutant.scenario is None:
            result = await explore(cases=300, fail_fast=True, **options)
        else:
            result = await sweep(write(tmp_path, mutant.scenario), **options)

    caught = [failure for failure in result.failures if mutant.invariant in broken(failure.played)]
    assert caught, [broken(failure.played) for failure in result.failures]
    assert caught[0].confirmed, caught[0].note
    without_the_bug = await play(load_scenario(caught[0].played.file), "sim", searching=True)
    assert without_the_bug.ok, without_the_bug.report()


@pytest.mark.parametrize("name", SUBTLE_MUTANTS)
async def test_the_reference_model_catches(name, monkeypatch, tmp_path):
    mutant = SUBTLE_MUTANTS[name]
    case = scenario(tmp_path, mutant.scenario)
    assert (sound := await play(case, "sim")).ok, sound.report()
    mutant.apply(monkeypatch)
    assert mutant.invariant in broken(await play(case, "sim", searching=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["any Allow waives the approval", "a cancelled subagent is reported as a success"]
)
async def test_explore_finds_from_nothing(name, monkeypatch, tmp_path):
    SUBTLE_MUTANTS[name].apply(monkeypatch)
    result = await explore(jobs=1, fail_fast=True, out=tmp_path, check=False)
    (failure,) = result.failures
    assert SUBTLE_MUTANTS[name].invariant in broken(failure.played)
    assert result.coverage.not_played["the search stopped at its first failure"]


NO_BUGS = {
    "arguments that are stored apart are no repeat": """
    tools: {look: {}}
    max_repeats: 1
    model: [{calls: [{tool: look, raw_args: '{"n": NaN}'}, {tool: look, args: {n: .nan}}]}, Done.]
    steps: [send: Go]
    """,
    "a zombie's own word ends a call, and its successor's body goes on": """
    tools: {pay: {reason: outcome_unknown, takes: 25s, idempotent: true}}
    model: [calls: [pay], Done.]
    steps: [send: Go, wait: 6m]
    faults: [{pause: execute_tool, at: effect}]
    """,
    "a zombie's error ends a call that has not started again": """
    tools: {pay: {retries: 1, idempotent: true, raises: declined}}
    model: [calls: [pay], Done.]
    steps: [send: Go]
    faults: [{pause: execute_tool, at: effect, wake: retry}]
    """,
    "an outage comes between storing a wait and timing it": """
    tools: {pay: {asks: Which?, expires: 1m}}
    model: [calls: [pay], Done.]
    steps: [send: Go, wait: 2m]
    faults: [{store_error: admit_tool, at: end, lasts: 30m}]
    expect: {calls: [expired]}
    """,
    "a cancellation reaches a workflow that is being cancelled from outside": """
    model: [Done.]
    steps: [together: [send: One, cancel_workflow, send: Two, cancel], wait: 1m]
    expect: {runs: [failed, completed]}
    """,
    "a late result overtakes an undo in an outage": """
    tools: {pay: {undo: {}}}
    model: [calls: [pay]]
    steps: [send: Go]
    faults:
    - {store_error: compensate_tool, at: end, lasts: 8m}
    - {cancel: execute_tool, point: "execute_tool:1.1/write:claim_call/after"}
    """,
}


@pytest.mark.parametrize("name", NO_BUGS)
async def test_no_alarm_is_raised_when(name, tmp_path):
    played = await play(scenario(tmp_path, NO_BUGS[name]), "sim")
    assert played.ok, played.report()


def test_every_invariant_catches_a_bug():
    caught = {mutant.invariant for mutant in (MUTANTS | SUBTLE_MUTANTS).values()}
    assert caught == {*CHECKERS, "differs-unharnessed"}
