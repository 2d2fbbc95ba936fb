"""Options and output that the commands share."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from actant.errors import ActantError
from actant_testing.engines import ENGINES
from actant_testing.errors import SetupError

if TYPE_CHECKING:
    from actant_testing.scenarios import Scenario

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)
"""Whoever uses the path checks it, so that every complaint has one form, with --json too."""

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
junit_option = click.option("--junit", type=PATH, metavar="FILE", help="Write JUnit XML to this file.")
html_option = click.option(
    "--html", type=PATH, metavar="FILE", help="Write a self-contained page to this file."
)


def engine_option(default: str) -> Callable[[F], F]:
    return click.option(
        "--engine", type=click.Choice(ENGINES), default=default, show_default=True, help="What runs it."
    )


@contextlib.contextmanager
def only_json(as_json: bool) -> Iterator[None]:
    """With --json, whatever users' code prints goes to standard error, and an error is a document too."""
    try:
        with contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext():
            yield
    except (SetupError, ActantError, OSError) as error:
        if as_json:
            click.echo(json.dumps({"ok": False, "error": str(error)}))
        raise


def load_all(paths: Sequence[Path]) -> "list[Scenario]":
    """Every file is read before any is played, and every bad one is reported."""
    from actant_testing.scenarios import find_scenarios, load_scenario

    scenarios, problems = [], []
    for file in find_scenarios(paths):
        try:
            scenarios.append(load_scenario(file))
        except SetupError as error:
            problems.append(str(error))
    if problems:
        raise SetupError("\n".join(problems))
    return scenarios
