"""The `actant-test` command. Each subcommand imports the library only when it runs, to keep `--help` fast."""

from importlib import import_module
from importlib.util import find_spec

import click

from actant.errors import ActantError, MissingExtraError
from actant.terminal import printable_lines
from actant_testing.errors import SetupError

_COMMANDS = ("init", "run", "sweep", "explore", "record", "replay", "lint", "check", "schema")
_TESTING_EXTRA = (
    "aiohttp",
    "faker",
    "hypothesis",
    "jinja2",
    "pytest",
    "pytest_asyncio",
    "rich",
    "ruamel",
    "syrupy",
)


class _Commands(click.Group):
    """Each subcommand is `command` in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS or not find_spec(f"{__name__}.{cmd_name}"):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in _TESTING_EXTRA:
                raise
            problem: Exception = MissingExtraError("actant-test", "testing")
        except (SetupError, ActantError, OSError) as error:
            problem = error
        except KeyboardInterrupt:
            ctx.exit(130)
        click.echo(f"error: {printable_lines(str(problem))}", err=True)
        raise click.exceptions.Exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="actant-harness")
def main() -> None:
    """Break an agent on purpose and check what survives.

    Exit status: 0 all held, 1 something did not, 2 bad input or set-up.
    """
