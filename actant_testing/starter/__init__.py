"""The files that `actant-test init` writes."""

import shlex
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from actant.terminal import printable
from actant_testing.errors import SetupError
from actant_testing.scenarios.schema import json_schema
from actant_testing.starter.requirement import requirement

_PLACES = (
    "refund_agent.py",
    "test_refund_agent.py",
    "scenarios/refund.yaml",
    "histories/refund.history.json",
)
_JOB = ".github/workflows/actant.yml"
_SETTINGS = (
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)


def write_starter(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was written rather than found."""
    needed, wheels = requirement()
    contents = {place: _template(place) for place in _PLACES}
    contents["scenarios/scenario.schema.json"] = f"{json_schema()}\n".encode()
    contents[_JOB] = _template(_JOB).replace(b"REQUIREMENT", needed.encode())
    here = folder.resolve()
    # A pytest.ini would hide the settings that a project has, and the tests pass without one.
    if not any((above / name).exists() for above in (here, *here.parents) for name in _SETTINGS):
        contents["pytest.ini"] = _template("pytest.ini")
    for place, content in (contents | wheels).items():
        try:
            yield folder / place, _create(folder / place, content)
        except OSError as error:
            raise SetupError(f"cannot write {folder / place}: {error.strerror} ({error.filename})") from error


def next_steps(folder: Path) -> str:
    move = "" if folder == Path() else f"  cd {printable(shlex.quote(str(folder)))}\n"
    return f"Next:\n{move}{_template('next-steps.txt').decode().rstrip()}"


def _template(place: str) -> bytes:
    """The suffix keeps pytest, and the tools that read our own source, away from them."""
    return (files(__package__) / "files" / f"{Path(place).name}.in").read_bytes()


def _create(file: Path, content: bytes) -> bool:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("xb") as stream:
            stream.write(content)
    except FileExistsError:
        return False
    return True
