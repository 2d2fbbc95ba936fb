"""`actant-test check`."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from actant_testing.cli import main
from actant_testing.cli.check import command
from actant_testing.transcripts import files
from actant_testing.transcripts.formats import FORMATS
from tests.transcripts.samples import ALL, Chat, write


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *options):
        (tmp_path / "t.json").write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(main, ["check", "t.json", *options])

    return run


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.mark.parametrize("form", ALL)
def test_every_way_of_saving_a_transcript_gives_the_same_report(check, form):
    messages = write(form, "u a A b u")
    body = {"model": "gemini-2.5", form.key: messages}
    saved = [
        json.dumps(messages),
        json.dumps(body, indent=2),
        lines({"custom_id": "1", "body": body}),
        lines(*messages),
        lines(*messages).encode("utf-16"),
        "\ufeff" + lines(*messages).replace("\n", "\r\n\r\n"),
    ]
    for content in saved:
        result = check(content)
        assert result.exit_code == 1
        assert result.stdout.splitlines() == [
            f"FAIL t.json ({form.title}; messages: 5, calls: 2)",
            f"  {form.key}[3]: missing: call 'b' of 'f' has no result",
            "transcripts: 1, faults: 1",
        ]


def test_a_sound_transcript_passes(check):
    result = check(lines(write(Chat, "u a A")), "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"ok": True, "checked": 1, "failures": []})


def test_json_and_junit_name_the_line_of_each_broken_transcript(check):
    content = lines({"messages": write(Chat, "u a A")}) + "\n" + lines({"messages": write(Chat, "u X")})
    result = check(content, "--json", "--junit", "out/junit.xml")
    message = "line 3, messages[1]: orphaned: there is a result for call 'x', but no such call"
    failure = {
        "file": "t.json",
        "message": message,
        "kind": "orphaned",
        "where": "line 3, messages[1]",
        "call": "x",
    }
    assert json.loads(result.stdout) == {"ok": False, "checked": 2, "failures": [failure]}
    cases = ElementTree.parse("out/junit.xml").iter("testcase")
    assert [(c.get("name"), c.findtext("failure")) for c in cases] == [
        ("t.json:1", None),
        ("t.json:3", message),
    ]


def test_options_choose_the_format_and_allow_pending_calls(check):
    content = lines(write(Chat, "u a"))
    assert check(content, "--allow-pending").exit_code == 0
    assert "is in OpenAI Chat form, not Anthropic" in check(content, "--format", "anthropic").stdout
    assert list(next(p for p in command.params if p.name == "format_name").type.choices) == list(FORMATS)


def test_an_id_stays_text_on_the_terminal_and_in_xml(check):
    result = check(lines([Chat.user, *Chat.calls("\x1b[2J<a>\ud800")]), "--junit", "junit.xml")
    assert r"'\x1b[2J<a>\ud800'" in result.stdout
    assert r"'\x1b[2J<a>\ud800'" in ElementTree.parse("junit.xml").findtext(".//failure")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "the file is empty"),
        ("[]", "the transcript has no messages"),
        ('{"name": "x"}', "unknown format"),
        (lines([Chat.user], [1]), "line 2: unknown format"),
        (lines(Chat.user) + '{"role": ', "line 2, column 10: not JSON"),
        (lines(Chat.user, [Chat.user]), "line 2: either every line"),
        (lines([Chat.user]).strip() * 2, "two transcripts start on one line"),
        (lines([{"messages": [Chat.user]}]), "this is a list of request bodies"),
        pytest.param("[" * 200_000, "line 1: the JSON is nested too deeply", id="deep"),
        ('[{"role": "user", "content": "Café"}]'.encode("cp1252"), "the file is not UTF-8"),
    ],
)
def test_bad_input_is_one_line_and_status_2(check, content, cause):
    result = check(content, "--json")
    assert (result.exit_code, json.loads(result.stdout)["ok"]) == (2, False)
    assert result.stderr.startswith(f"error: t.json: {cause}")


def test_a_file_that_is_absent_too_large_or_about_to_be_overwritten_is_refused(check, monkeypatch):
    content = lines([Chat.user])
    assert "gone.json: cannot read the file" in check(content, "gone.json").stderr
    assert "would overwrite" in check(content, "--junit", "./t.json").stderr
    monkeypatch.setattr(files, "MAX_FILE_BYTES", len(content) - 1)
    assert "over the limit" in check(content).stderr
