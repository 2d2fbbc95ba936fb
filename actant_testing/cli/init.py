"""`actant-test init`: a first agent, with its test, scenario and CI job."""

from pathlib import Path

import click

from actant.terminal import printable
from actant_testing.cli import options


@click.command()
@click.argument("folder", type=options.PATH, default=".")
def command(folder: Path) -> None:
    """Write a small agent, a test, a scenario and a CI job.

    They go into FOLDER, or else the working folder. A file that is already there is kept as it is.

    \b
    Example:
      actant-test init && pytest
    """
    from actant_testing.starter import next_steps, write_starter

    for file, written in list(write_starter(folder)):  # a reader that leaves early must not cut it short
        click.echo(f"{'wrote' if written else 'kept '} {printable(str(file))}")
    click.echo(f"\n{next_steps(folder)}")
