"""`actant db`: the database's tables."""

import asyncio

import click

database_option = click.option(
    "--database",
    envvar="ACTANT_DATABASE_URL",
    default="actant.db",
    show_default=True,
    show_envvar=True,
    metavar="URL",
    help="A postgresql:// URL, a sqlite:/// URL or the path of a SQLite file.",
)


@click.group("db")
def command() -> None:
    """Create, upgrade and check the database's tables."""


@command.command()
@database_option
def upgrade(database: str) -> None:
    """Create the tables, or migrate them to this release."""
    asyncio.run(_report(database, migrate=True))


@command.command()
@database_option
def status(database: str) -> None:
    """Check that the tables are this release's. Exits with status 2 if not."""
    asyncio.run(_report(database, migrate=False))


async def _report(database: str, *, migrate: bool) -> None:
    from actant.runtime.stores.sql import SqlStores

    async with SqlStores(database) as stores:
        state = "was upgraded to" if migrate and await stores.upgrade() else "is up to date, at"
        click.echo(f"database {stores.name} {state} schema {await stores.check_schema()}")
