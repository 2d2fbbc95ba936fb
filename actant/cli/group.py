"""What the commands share: subcommands that load when they are asked for, and errors without a traceback."""

from importlib import import_module
from typing import ClassVar

import click

from actant.errors import ActantError
from actant.terminal import printable_lines


class LazyGroup(click.Group):
    """Each subcommand is `command` in the module of its name in `package`."""

    package: ClassVar[str]
    names: ClassVar[tuple[str, ...]]

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.names:
            return None
        command: click.Command = import_module(f"{self.package}.{cmd_name}").command
        return command

    def explain(self, error: Exception) -> str | None:
        """What to tell the user, or None for an error that is a bug and needs its traceback."""
        return str(error) if isinstance(error, ActantError | OSError) else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except Exception as error:
            if (problem := self.explain(error)) is None:
                raise
        click.echo(f"error: {printable_lines(problem)}", err=True)
        raise click.exceptions.Exit(2)
