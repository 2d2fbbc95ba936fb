"""A missing extra, and outputs that cannot be written: one line, status 2, and before any work."""

import json
import os
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.cli.support import GREETING, HISTORY, execute, invoke
from tests.support.scenarios import ROOT, write

ADVICE = "error: actant-test needs the 'testing' extra: pip install 'actant-harness[testing]'\n"
WITHOUT = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in {modules!r}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)
sys.meta_path.insert(0, Absent)
from actant_testing.cli import main
main()
"""
WRITERS = [
    "run case.yaml --html",
    "run case.yaml --junit",
    "sweep case.yaml --html",
    "explore --junit",
    "replay case.json --html",
    "replay case.json --junit",
    "check case.json --junit",
    "sweep case.yaml --out",
    "explore --out",
    "record case.yaml --out",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    write(tmp_path, GREETING)
    write(tmp_path, '[{"role": "user", "content": "Hi"}]', "case.json")
    monkeypatch.chdir(tmp_path)


def without_the_extra(*arguments):
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][
        "testing"
    ]
    names = {re.match(r"[\w.-]+", each)[0] for each in extra} - {"greenlet"}  # SQLAlchemy brings that one
    modules = [name for name, owners in packages_distributions().items() if names & {*map(str.lower, owners)}]
    return execute(sys.executable, "-c", WITHOUT.format(modules=modules), *arguments, cwd=".")


@pytest.mark.parametrize(
    "arguments",
    [
        "run case.yaml",
        "init",
        *(
            pytest.param(arguments, marks=pytest.mark.slow)
            for arguments in (
                "sweep case.yaml",
                "explore",
                "record case.yaml --out out",
                "replay . --html p.html",
            )
        ),
    ],
)
def test_a_missing_extra_is_one_line_with_the_install_command(arguments):
    done = without_the_extra(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr) == (2, "", ADVICE)
    assert sorted(os.listdir()) == ["case.json", "case.yaml"]


def test_a_missing_extra_is_a_document_under_json():
    done = without_the_extra("run", "case.yaml", "--json")
    assert (done.returncode, done.stderr) == (2, ADVICE)
    assert json.loads(done.stdout) == {"ok": False, "error": ADVICE.removeprefix("error: ").strip()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["replay", HISTORY], ["check", "case.json"], ["lint", ROOT / "actant/runtime/temporal"]]
)
def test_the_gates_need_no_extra(arguments):
    done = without_the_extra(*arguments)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(command):
    result = invoke(*command.split(), "case.yaml/report")

    assert (result.exit_code, result.stdout) == (2, "")
    assert (
        result.stderr == f"error: {command.split()[-1]}: cannot write to case.yaml/report: Not a directory\n"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--html .", "--html: cannot write to .: Is a directory"),
        ("--out case.json", "--out: cannot write to case.json: Not a directory"),
        (f"--html {'n' * 300}", "File name too long"),
        ("--html case.yaml", "--html would overwrite case.yaml, which is no report"),
        ("--html report --junit ./report", "--junit and --html both name report"),
    ],
)
def test_a_wrong_output_is_named_and_nothing_is_touched(tmp_path, options, cause):
    result = invoke("sweep", "case.yaml", *options.split(), "--json")

    assert result.exit_code == 2
    assert result.stderr == f"error: {json.loads(result.stdout)['error']}\n" and cause in result.stderr
    assert sorted(os.listdir()) == ["case.json", "case.yaml"]
    assert (tmp_path / "case.yaml").read_text() == GREETING


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
@pytest.mark.parametrize("flag", ["--html", "--junit"])
def test_a_disk_that_fills_up_names_the_file_and_loses_no_result(flag):
    result = invoke("sweep", "case.yaml", flag, "/dev/full")

    assert (result.exit_code, result.stderr) == (
        2,
        "error: cannot write to /dev/full: No space left on device\n",
    )
    assert result.stdout.endswith("all held\n")
