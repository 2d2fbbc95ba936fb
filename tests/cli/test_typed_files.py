"""Scenarios, histories and transcripts as people paste and type them: refused by cause, never misread."""

import pytest

from actant_testing import load_scenario
from actant_testing.replay.loader import load_history
from actant_testing.replay.results import BadHistory
from tests.cli.support import HISTORY, invoke
from tests.support.scenarios import write

SCENARIO = """\
name: rent
tools:
  pay: {returns: paid}
model:
  - calls: [{tool: pay, args: {amount: 42}}]
  - say: Paid
steps:
  - send: Pay
"""
NO_BREAK = "a no-break space is no space in YAML"
NOT_JSON = {
    '```json\n[{"a": 1}]\n```\n': "this is a Markdown fence",
    '// from production\n[{"a": 1}]': "JSON has no comments",
    '[{"a": 1},\n]': "a comma comes before the closing bracket",
    '[{"a": 1,}]': "a comma comes before the closing bracket",
    "[{'a': 1}]": "this is how Python prints",
    '[{"a": None}]': "this is how Python prints",
    "[{\u201ca\u201d: 1}]": "this is a curly quote",
    '[{"a":\xa01}]': "this is a no-break space",
}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name:", "```yaml\nname:", "1: this is a Markdown fence"),
        ("send: Pay\n", "send: Pay\n```\n", "9: this is a Markdown fence"),
        (": ", ":\xa0", f"1: {NO_BREAK}"),
        ("say: ", "say:\xa0", f"6: {NO_BREAK}"),
        ("amount: ", "amount:\xa0", f"5: {NO_BREAK}"),
        ("  pay", "\xa0\xa0pay", f"3: {NO_BREAK}"),
        ("- send", "-\xa0send", f"8: {NO_BREAK}"),
        ("say: ", "say:", "6: 'say:Paid' needs a space after its colon"),
        ("amount: ", "amount:", "5: 'amount:42' needs a space after its colon"),
        ("{tool: pay, args: {amount: 42}}", "tool:pay", "5: 'tool:pay' needs a space after its colon"),
        ("send: ", "send:", "8: 'send:Pay' needs a space after its colon"),
    ],
)
def test_a_slip_in_a_scenario_is_named_with_its_line(tmp_path, old, new, message):
    file = tmp_path / "case.yaml"
    file.write_text(SCENARIO.replace(old, new), encoding="utf-8")
    result = invoke("run", file, "--engine", "sim")

    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {file}:{message}")


@pytest.mark.parametrize("typed", ["id:42", "3\xa0euros", '"Note:\xa0pay"', "'say:this'"])
def test_a_text_may_hold_colons_and_no_break_spaces(tmp_path, typed):
    file = tmp_path / "case.yaml"
    file.write_text(SCENARIO.replace("Pay\n", f"{typed}\n").replace("say: Paid", typed), encoding="utf-8")
    spec = load_scenario(file).spec

    assert spec.model[1].say == spec.steps[0].send.text == typed.strip("'\"")


@pytest.mark.parametrize(("text", "cause"), NOT_JSON.items())
def test_what_is_nearly_json_is_refused_with_its_cause(tmp_path, text, cause):
    file = tmp_path / "saved.json"
    file.write_text(text, encoding="utf-8")
    result = invoke("check", file)

    assert result.exit_code == 2 and cause in result.stderr
    with pytest.raises(BadHistory, match=cause):
        load_history(file)


def test_a_history_without_a_workflow_type_is_bad_input(tmp_path):
    file = write(tmp_path, HISTORY.read_text().replace('"AgentThreadWorkflow"', '""'), "saved.json")
    with pytest.raises(BadHistory, match="event 1 names no workflow type"):
        load_history(file)
