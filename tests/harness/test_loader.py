"""Scenario files as people really type them."""

import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from actant_testing import Scenario, SetupError, load_scenario, play
from actant_testing.scenarios import find_scenarios, save_scenario
from actant_testing.scenarios.document import MAX_FILE_BYTES
from actant_testing.scenarios.schema import json_schema
from tests.support.scenarios import SCENARIOS, scenario, write

CLEAN = """\
tools:
  pay: {approval: "Pay?", expires: 3d, returns: paid}
model:
  - calls: [{tool: pay, id: rent}]
  - say: Paid.
steps:
  - send: Pay
  - approve: rent
expect: {runs: [completed], calls: {rent: completed}}
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"%YAML 1.2\n---\n{CLEAN}...\n".encode(),
        f"---\n{CLEAN}---\n".encode(),
        CLEAN.replace("completed", "Completed").encode(),
        CLEAN.replace("[completed]", "completed").encode(),
        f"{CLEAN}faults:\ndescription: ~\n".encode(),
        (
            "x-base: &base {approval: 'Pay?', returns: other}\n"
            + CLEAN.replace('approval: "Pay?"', "<<: *base")
        ).encode(),
        json.dumps(YAML(typ="safe").load(CLEAN)).encode(),
    ],
)
def test_a_file_saved_another_way_means_the_same(tmp_path, content):
    (tmp_path / "saved.yml").write_bytes(content)
    assert load_scenario(tmp_path / "saved.yml").spec == scenario(tmp_path, CLEAN).spec


@pytest.mark.parametrize("typed", ["42", "no", "true", "1.10", "007", "2026-01-02", "12:30", "null", "1e3"])
async def test_text_is_what_was_typed(tmp_path, typed):
    played = await play(scenario(tmp_path, f"model:\n- say: {typed}\nsteps:\n- send: {typed}\n"), "sim")
    assert [message["content"] for message in played.record.transcript] == [typed, typed]


async def test_values_are_json_and_dates_are_text(tmp_path):
    text = """
        tools: {get: {returns: {day: 2026-01-02, n: 1.5, ok: true, zip: 007, none: null, word: no}, idempotent: yes}}
        model: [{calls: [{tool: get, args: {when: 2026-01-02, count: 2}}]}, {say: Done.}]
        steps: [{send: Go}]
    """
    _, turn, result, _ = (await play(scenario(tmp_path, text), "sim")).record.transcript
    assert turn["tool_calls"][0]["arguments"] == {"when": "2026-01-02", "count": 2}
    assert json.loads(result["content"]) == {
        "day": "2026-01-02",
        "n": 1.5,
        "ok": True,
        "zip": "007",
        "none": None,
        "word": "no",
    }


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("3d", 259200), ("3 days", 259200), ("1h30m", 5400), ("1 Hour, 30 min", 5400), ("90", 90)],
)
def test_durations(tmp_path, typed, seconds):
    loaded = scenario(tmp_path, f"tools:\n  pay:\n    expires: {typed}\nsteps: [{{send: Go}}]")
    assert loaded.agent.tool("pay").expires == seconds


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("expires", "expirse", "2: unknown key 'expirse'; did you mean 'expires'?"),
        ("steps:", "stepz:", "6: unknown key 'stepz'; did you mean 'steps'?"),
        ("- approve:", "- aprove:", "8: unknown key 'aprove'; did you mean 'approve'?"),
        ("- approve: rent", "- cancle", "8: unknown key 'cancle'; did you mean 'cancel'?"),
        ("approve: rent", "approve: rant", "8: unknown call 'rant'; did you mean 'rent'?"),
        (
            "{rent: completed}",
            "{rent: complete}",
            "9: 'complete' is not a call's state or reason; did you mean 'completed'?",
        ),
        ("runs: [completed]", "executions: {pya: 0}", "9: unknown tool 'pya'; did you mean 'pay'?"),
        ("model:", "steps: []\nmodel:", "7: duplicate key 'steps', first given on line 3"),
        ("  - say", "\t- say", "5: a tab is not allowed here in YAML; use spaces"),
        ("3d", "3 fortnights", "2: '3 fortnights' is not a duration"),
        (
            "say: Paid.",
            "say: Paid: all",
            "5: this is not valid YAML: mapping values are not allowed here; put text",
        ),
        ("  - approve", "    approve", "8: a step does one thing, not send and approve; is a '- ' missing?"),
        ("send: Pay", "send:", "7: this step has nothing to do"),
        (
            "send: Pay",
            "send: {bytes: 40MB}",
            "7: send refuses 40,000,000 bytes; a message's limit is 33,554,432",
        ),
        ("returns: paid", "fake: nmae", "2: Faker has no provider 'nmae'; did you mean 'name'?"),
        ("returns: paid", "returns: paid, raises: x", "2: give only one of returns and raises"),
        (
            "returns: paid",
            "returns: !!python/name:os.getcwd x",
            "2: the tag tag:yaml.org,2002:python/name:os.getcwd is not",
        ),
        (
            "expect:",
            "faults: [{crash: exec_tool}]\nexpect:",
            "9: 'exec_tool' is not a step; did you mean 'execute_tool'?",
        ),
        (
            "expect:",
            "faults: [{crash: run_turn, call: rent}]\nexpect:",
            "9: run_turn does not belong to one call",
        ),
        (
            "expect:",
            "agent: no_such_module:a\nexpect:",
            "9: cannot import 'no_such_module': ModuleNotFoundError",
        ),
        ("expect:", "setup: json:lods\nexpect:", "9: 'json' has no attribute 'lods'; did you mean 'loads'?"),
        ("expect:", "max_turns: many\nexpect:", "9: max_turns: this should be a valid integer, not 'many'"),
        ("expect:", "---\nexpect:", "9: a file holds one scenario"),
    ],
)
def test_a_mistake_is_told_with_file_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(SetupError) as error:
        scenario(tmp_path, CLEAN.replace(old, new))
    assert f"case.yaml:{message}" in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "this is no scenario"),
        (b"send: caf\xe9", "save the file as UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger than the limit"),
        (b"a: " + b"[" * 100_000, "deeper than the limit"),
        (b"a: &a [*a]", "before any finished &a"),
        (
            b"k0: &k0 [x]\n"
            + b"".join(b"k%d: &k%d [%s]\n" % (n + 1, n + 1, b"*k%d," % n * 9) for n in range(30)),
            "aliases",
        ),
        (
            b"k0: &k0 [x]\n" + b"".join(b"k%d: &k%d [*k%d]\n" % (n + 1, n + 1, n) for n in range(99)),
            "deeper than",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(SetupError, match=message):
        load_scenario(tmp_path / "bad.yaml")


def test_a_path_with_no_scenarios_is_an_error(tmp_path):
    with pytest.raises(SetupError, match="holds no scenario files"):
        find_scenarios([tmp_path])
    with pytest.raises(SetupError, match="no such file"):
        find_scenarios([tmp_path / "gone.yaml"])


def test_modules_of_one_name_beside_two_files_stay_apart(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        write(tmp_path / name, f"from actant import Agent\nagent = Agent(id='{name}')", "namesake.py")
        assert scenario(tmp_path / name, "agent: namesake:agent\nsteps: [cancel]").agent.id == name


def test_odd_text_survives_being_saved(tmp_path):
    odd = ["", " ", "null", "42", "True", "\x00", "\ud800", "a\r\nb", "- x", "é😀", "<<", "1_0"]
    data = {
        "tools": {"t": {"returns": [*odd, 42, None, {"<<": 1}]}},
        "steps": [{"send": each} for each in odd],
    }
    original = scenario(tmp_path, json.dumps(data))
    save_scenario(original, tmp_path / "saved.yaml")
    assert load_scenario(tmp_path / "saved.yaml").spec == original.spec


def test_the_json_schema_accepts_our_scenarios_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(json_schema()))
    for file in find_scenarios([SCENARIOS]):
        assert not list(validator.iter_errors(YAML(typ="safe", pure=True).load(file))), file
    assert not validator.is_valid({"steps": [{"sned": "Hi"}]})


@pytest.mark.parametrize(("key", "empty"), [("on_completion", {}), ("fallback_model", []), ("output", {})])
def test_a_saved_scenario_keeps_an_empty_value_that_says_something(tmp_path, key, empty):
    save_scenario(Scenario.from_data({key: empty, "steps": [{"send": "Go"}]}), tmp_path / "a.yaml")
    assert getattr(load_scenario(tmp_path / "a.yaml").spec, key) is not None
