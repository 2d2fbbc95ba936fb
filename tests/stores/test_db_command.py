"""`actant db`."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from actant.cli import main
from actant.runtime.stores.sql import schema


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ACTANT_DATABASE_URL", raising=False)


def db(*arguments, **environment):
    result = CliRunner().invoke(main, ["db", *arguments], env=environment, catch_exceptions=False)
    return result.exit_code, result.output


def test_the_default_file_is_created_by_upgrade_and_not_by_status(tmp_path):
    name, head = f"database {tmp_path}/actant.db", schema.revisions()[-1]
    assert db("status") == (2, f"error: {name} has no Actant tables: run `actant db upgrade`\n")
    assert list(tmp_path.iterdir()) == []
    assert db("upgrade") == (0, f"{name} was upgraded to schema {head}\n")
    assert db("upgrade") == db("status") == (0, f"{name} is up to date, at schema {head}\n")


def test_the_option_beats_the_environment(postgres_url):
    assert db("status", ACTANT_DATABASE_URL=postgres_url)[0] == 0
    assert db("status", "--database", "other.db", ACTANT_DATABASE_URL=postgres_url)[0] == 2


@pytest.mark.parametrize(
    ("database", "cause"),
    [("notes.txt", "not a database"), ("no/folder/a.db", "unable to open"), (".", "unable to open")],
)
def test_an_unusable_file_is_one_line_and_is_left_alone(database, cause, tmp_path):
    (tmp_path / "notes.txt").write_text("some notes")
    status, output = db("upgrade", "--database", database)
    assert (status, output.count("\n"), cause in output) == (2, 1, True)
    assert (tmp_path / "notes.txt").read_text() == "some notes"


def test_help_loads_no_library():
    script = (
        "import sys; from actant.cli import main; main(['--help'], standalone_mode=False);"
        "print({'sqlalchemy', 'temporalio', 'pydantic'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "  db " in output and output.endswith("set()\n")
