"""Which revision a database is at, and bringing it to this release's."""

from pathlib import Path

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext, MigrationStep
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from actant.runtime.stores.sql.errors import SchemaError
from actant.terminal import printable

VERSION_TABLE = "actant_schema_version"
MIGRATIONS = Path(__file__).with_name("migrations")


def _scripts() -> ScriptDirectory:
    return ScriptDirectory(MIGRATIONS, version_locations=[MIGRATIONS])


def revisions() -> list[str]:
    """Oldest first."""
    return [script.revision for script in _scripts().walk_revisions()][::-1]


def current(connection: Connection) -> str | None:
    return MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE}
    ).get_current_revision()


def check(revision: str | None, database: str, *, upgrading: bool = False) -> None:
    known = revisions()
    if revision is not None and revision not in known:
        raise SchemaError(
            f"database {database} has schema {printable(revision)}, newer than this release's {known[-1]}: "
            "install the release that ran `actant db upgrade` on it"
        )
    if revision != known[-1] and not upgrading:
        found = f"has schema {revision} and needs {known[-1]}" if revision else "has no Actant tables"
        raise SchemaError(f"database {database} {found}: run `actant db upgrade`")


def migrate(connection: Connection, revision: str | None) -> list[str]:
    """Apply what follows `revision`, inside the caller's transaction. Returns the revisions applied."""
    scripts = _scripts()
    due = list(scripts.iterate_revisions("head", revision))[::-1]
    steps = [MigrationStep.upgrade_from_script(scripts.revision_map, script) for script in due]
    context = MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE, "fn": lambda *_: steps}
    )
    # `alembic.op` is one global for the process, which two upgrades at once would share.
    context.run_migrations(op=Operations(context))
    return [script.revision for script in due]
