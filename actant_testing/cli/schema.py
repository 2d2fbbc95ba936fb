"""`actant-test schema`: the JSON Schema of scenario files."""

import click


@click.command()
def command() -> None:
    """Print the JSON Schema of scenario files, for editors.

    \b
    Example:
      actant-test schema > scenario.schema.json

    \b
    Then name it in a scenario's first line:
      # yaml-language-server: $schema=scenario.schema.json
    """
    from actant_testing.scenarios.schema import json_schema

    click.echo(json_schema())
