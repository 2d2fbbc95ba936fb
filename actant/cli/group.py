"""What the commands share: subcommands that load when they are asked for, and errors without a traceback."""

import io
import sys
from importlib import import_module
from typing import Any, ClassVar

import click

from actant.errors import ActantError
from actant.suggesting import nearest
from actant.terminal import printable_lines


class LazyGroup(click.Group):
    """Each subcommand is `command` in the module of its name in `package`."""

    package: ClassVar[str]
    names: ClassVar[tuple[str, ...]]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot carry most characters
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.names:
            return None
        command: click.Command = import_module(f"{self.package}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.names and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}{nearest(args[0], self.names)}")
        return super().resolve_command(ctx, args)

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
