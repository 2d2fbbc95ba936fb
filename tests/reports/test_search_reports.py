"""`--json` and `--junit` of a search."""

import json
from xml.etree import ElementTree

import pytest

from tests.cli.support import GREETING, invoke
from tests.support.scenarios import write

ASKED_ONCE = """
    def asked_once(record):
        assert record.model_calls <= 1, "the model was asked <again>"
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text):
        result = invoke("sweep", write(tmp_path, text), "--jobs", 1, "--json", "--junit", "out/junit.xml")
        return (
            result.exit_code,
            json.loads(result.stdout),
            ElementTree.parse("out/junit.xml").find("testsuite"),
        )

    return run


def test_a_clean_search_is_one_passing_case(sweep):
    status, document, suite = sweep(GREETING)

    assert (status, document["ok"], document["failures"]) == (0, True, [])
    assert [(case.get("name"), len(case)) for case in suite] == [(f"{document['cases']} cases", 0)]


def test_each_failure_is_a_case_that_names_its_file_and_holds_its_timeline(sweep, tmp_path):
    write(tmp_path, ASKED_ONCE, "thrift.py")
    status, document, suite = sweep(GREETING + "invariants: [thrift:asked_once]")

    (failure,), (case,) = document["failures"], suite
    assert (status, document["ok"], suite.get("failures")) == (1, False, "1")
    assert failure["violations"] == [{"invariant": "asked_once", "message": "the model was asked <again>"}]
    assert case.get("file") == failure["file"] and (tmp_path / failure["file"]).exists()
    assert "<again>" in case.findtext("failure") and "Timeline on sim" in case.findtext("failure")
