"""`actant-test run`."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from actant_testing.cli import main
from actant_testing.engines.skipping_server import SERVER_SETTING
from tests.support.scenarios import SCENARIOS, write

REFUND = str(SCENARIOS / "refund-survives-crash.yaml")
FAILING = r"""
    name: "[bold]<b>\e[31m"
    model: [{say: "\0[/x]\u202e"}]
    steps: [{send: Hi}]
    faults: [{crash: resolve_tool}]
    expect: {reply: Hello}
"""


def run(*arguments):
    return CliRunner().invoke(main, ["run", *map(str, arguments)])


def test_json_is_one_document_even_if_a_tool_prints(tmp_path):
    write(
        tmp_path,
        "from actant import *\nprint('loading')\n@tool\ndef t():\n    print('noise')\na = Agent(id='a', tools=[t])",
        "noisy.py",
    )
    noisy = write(tmp_path, "agent: noisy:a\nmodel: [{calls: [t]}, Done]\nsteps: [{send: Go}]")
    program = Path(sys.executable).with_name("actant-test")
    done = subprocess.run([program, "run", REFUND, noisy, "--json"], capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "loading\nnoise\n")
    document = json.loads(done.stdout)
    refund = document["scenarios"][0]
    assert document["ok"] and refund["ok"] and refund["engine"] == "time-skipping"
    assert (refund["runs"], refund["model_calls"], refund["violations"]) == (["completed"], 2, [])
    assert refund["executions"] == {"send_email": 1, "issue_refund": 1}
    user, turn, _, result, _ = refund["transcript"]
    assert user == {"role": "user", "content": "Please refund order A1"}
    assert turn["tool_calls"][1] == {
        "id": result["tool_call_id"],
        "provider_id": "refund",
        "name": "issue_refund",
        "arguments": {"amount": 42},
    }
    assert (result["role"], result["status"], result["reason"]) == ("tool", "failed", "outcome_unknown")


def test_a_failure_prints_as_text_and_exits_with_one(tmp_path):
    file = write(tmp_path, FAILING)
    result = run(file, REFUND, "--engine", "sim", "--junit", tmp_path / "junit.xml")

    assert result.exit_code == 1
    assert r"FAIL [bold]<b>\x1b[31m" in result.output
    assert r"expect: reply should be Hello, but is \x00[/x]\u202e" in result.output
    assert "fault-never-fired: the crash at resolve_tool never fired" in result.output
    assert f"Repeat it with: actant-test run {file} --engine sim" in result.output
    assert result.output.endswith("1 passed, 1 failed\n")
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "Timeline on sim" in suite.find("testcase/failure").text


@pytest.mark.parametrize("content", ["stpes: []", "setup: json:loads\nsteps: [cancel]"])
def test_bad_input_exits_with_two(tmp_path, content):
    result = run(write(tmp_path, content), "--engine", "sim")
    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {tmp_path / 'case.yaml'}")


def test_a_missing_server_is_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv(SERVER_SETTING, str(tmp_path / "gone"))
    result = run(REFUND)
    assert result.exit_code == 2
    assert result.stderr.count("\n") == 1 and SERVER_SETTING in result.stderr
