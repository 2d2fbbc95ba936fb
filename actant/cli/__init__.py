"""The `actant` command. Each subcommand imports the library only when it runs, to keep `--help` fast."""

import click

from actant.cli.group import LazyGroup


class _Commands(LazyGroup):
    package = __name__
    names = ("db", "worker", "thread")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="actant-harness")
def main() -> None:
    """Operate the runtime.

    Exit status: 0 done, 2 bad input or set-up.
    """
