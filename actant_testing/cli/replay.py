"""`actant-test replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from actant_testing.replay.options import GateOptions


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--agent", "agents", multiple=True, metavar="MODULE:ATTR", help="Today's agent. Repeatable.")
@click.option("--open-only", is_flag=True, help="Check the agent only against running executions.")
@click.option(
    "--workflow", "workflows", multiple=True, metavar="MODULE:CLASS", help="Your own workflow. Repeatable."
)
@click.option("--data-converter", metavar="MODULE:ATTR", help="The worker's DataConverter.")
@click.option(
    "--plugin", "plugins", multiple=True, metavar="MODULE:ATTR", help="A worker's plugin. Repeatable."
)
@click.option("--sandbox/--no-sandbox", default=True, help="Run --workflow classes in the SDK's sandbox.")
@click.option(
    "--ignore-input", "ignore_inputs", multiple=True, metavar="STEP", help="Let this step's input differ."
)
@click.option("--deadline", default="60s", show_default=True, help="Time allowed for each history.")
@click.option("--jobs", "-j", type=click.IntRange(min=1), help="Processes to use.  [default: all cores]")
@click.option("--timeline", is_flag=True, help="Show what each failing history recorded.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML to this file."
)
def command(paths: tuple[str, ...], as_json: bool, junit: Path | None, **options: Any) -> None:
    """Check that today's code can take over recorded histories.

    PATHS are Temporal JSON exports, or folders of them.
    """
    from actant_testing.replay import output
    from actant_testing.replay.files import find_files
    from actant_testing.replay.options import GateOptions
    from actant_testing.replay.pool import Pool
    from actant_testing.replay.results import GateReport

    files = find_files(paths, ".json")
    results = []
    with Pool(GateOptions(**options)) as pool:
        for result in pool.check(files):
            results.append(result)
            if not as_json:
                click.echo(output.as_text(result))
    report = GateReport(results)
    click.echo(output.as_json(report) if as_json else report.summary)
    if junit:
        output.write_junit_report(junit, report)
    raise click.exceptions.Exit(output.exit_status(report))


def parse_options(arguments: list[str]) -> "GateOptions":
    """The same flags, given in pytest's configuration."""
    from actant_testing.errors import SetupError
    from actant_testing.replay.options import GateOptions

    try:
        given = command.make_context("actant_replay", [*arguments, "."]).params
    except click.UsageError as error:
        raise SetupError(f"actant_replay: {error.format_message()}") from error
    return GateOptions(**{name: given[name] for name in given.keys() - {"paths", "as_json", "junit"}})
