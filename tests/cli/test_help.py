"""`--help` of every command."""

import re
import shlex
import sys
from pathlib import Path

import click
import pytest

from actant_testing import cli
from tests.cli.support import COMMANDS, execute, invoke

LIGHT = {"actant", "actant_testing", "click"}
NEW_PACKAGES = """
import sys
before = set(sys.modules)
from actant_testing.cli import main
for words in [[], *([name] for name in main.names)]:
    main([*words, "--help"], standalone_mode=False)
print(*{name.partition(".")[0] for name in sys.modules.keys() - before}, file=sys.stderr)
"""


def command_named(name):
    return cli.main.get_command(click.Context(cli.main), name)


def test_the_overview_lists_every_command_with_a_whole_sentence():
    folder = Path(cli.__file__).parent
    assert set(COMMANDS) == {
        file.stem for file in folder.glob("*.py") if "\ndef command(" in file.read_text()
    }
    listed = invoke("-h").stdout.partition("Commands:\n")[2]
    assert re.findall(r"^  (\w+) +[A-Z].*[^.]\.$", listed, re.M) == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_option_and_gives_examples_that_parse(name):
    result, command = invoke(name, "--help"), command_named(name)

    assert result.exit_code == 0
    assert [each.name for each in command.params if isinstance(each, click.Option) and not each.help] == []
    examples = re.findall(rf"^    actant-test {name}\b([^&>\n]*)", result.stdout, re.M)
    assert examples
    for arguments in examples:
        command.make_context(name, shlex.split(arguments))


def test_help_imports_nothing_heavy(tmp_path):
    done = execute(sys.executable, "-c", NEW_PACKAGES, cwd=tmp_path)

    assert done.stdout.count("Usage:") == 1 + len(COMMANDS)
    loaded = set(done.stderr.split())
    assert loaded - sys.stdlib_module_names == LIGHT
    assert "asyncio" not in loaded


def test_a_misspelt_command_is_status_2_with_the_nearest_one():
    result = invoke("swep")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "'sweep'" in result.stderr
