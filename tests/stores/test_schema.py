"""Migrations, and what a database at another revision is told."""

import asyncio
import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text
from sqlalchemy.ext.asyncio import create_async_engine

from actant.runtime.stores.sql import SchemaError, SqlStores, models, schema
from actant_testing.conformance.probe import Probe

NEXT = """
from sqlalchemy import Column, Text
revision, down_revision = "next", "{head}"
def upgrade(op):
    op.add_column("actant_runs", Column("extra", Text))
    {ending}
"""


@pytest.fixture
async def engine(empty_url):
    url = empty_url.replace("sqlite:", "sqlite+aiosqlite:").replace("postgresql:", "postgresql+asyncpg:")
    engine = create_async_engine(url)
    yield engine
    await engine.dispose()


def pretend_a_later_release(monkeypatch, folder, ending="pass"):
    shutil.copytree(schema.MIGRATIONS, folder)
    (folder / "next.py").write_text(NEXT.format(head=schema.revisions()[-1], ending=ending))
    monkeypatch.setattr(schema, "MIGRATIONS", folder)


def keys_and_indexes(connection):
    """What Alembic's comparison leaves out: primary keys, and the conditions of partial indexes."""
    found = inspect(connection)
    where = f"{connection.dialect.name}_where"
    return {
        table: (
            found.get_pk_constraint(table),
            {i["name"]: str(i["dialect_options"].get(where)) for i in found.get_indexes(table)},
        )
        for table in models.metadata.tables
    }


async def test_the_migrations_build_the_models(engine):
    def compare(connection):
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, models.metadata) == []
        migrated = keys_and_indexes(connection)
        models.metadata.drop_all(connection)
        models.metadata.create_all(connection)
        assert migrated == keys_and_indexes(connection)

    await SqlStores(engine).upgrade()
    async with engine.begin() as connection:
        await connection.run_sync(compare)


async def test_the_users_own_tables_and_revision_are_left_alone(engine):
    async with engine.begin() as connection:
        await connection.execute(text("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num"))
    async with SqlStores(engine) as stores:
        await stores.upgrade()
    async with engine.connect() as connection:
        assert list(await connection.scalars(text("SELECT * FROM alembic_version"))) == ["theirs"]
        tables = await connection.run_sync(lambda sync: inspect(sync).get_table_names())
    assert [table for table in tables if not table.startswith("actant_")] == ["alembic_version"]


async def test_a_missing_outdated_or_newer_schema_is_one_line(empty_url, monkeypatch, tmp_path):
    async with SqlStores(empty_url) as stores:
        probe = Probe(stores)
        for attempt in (stores.check_schema(), probe.receive("hello"), stores.check_schema()):
            with pytest.raises(SchemaError, match=r"\A.* tables: run `actant db upgrade`\Z"):
                await attempt
        assert await stores.upgrade() == schema.revisions()
        await probe.open()
        with monkeypatch.context() as patch:
            pretend_a_later_release(patch, tmp_path / "later")
            with pytest.raises(SchemaError, match=r"\A.* needs next: run `actant db upgrade`\Z"):
                await stores.check_schema()
            assert (await stores.upgrade(), await stores.upgrade()) == (["next"], [])
            assert (await stores.check_schema(), await probe.texts()) == ("next", ["hello"])
        for attempt in (stores.check_schema, stores.upgrade):
            with pytest.raises(SchemaError, match=r"\A.* schema next, newer .*`actant db upgrade`.*\Z"):
                await attempt()


async def test_an_upgrade_that_fails_changes_nothing(engine, monkeypatch, tmp_path):
    pretend_a_later_release(monkeypatch, tmp_path / "later", "op.execute('not SQL')")
    with pytest.raises(Exception, match="syntax error"):
        await SqlStores(engine).upgrade()
    async with engine.connect() as connection:
        assert await connection.run_sync(lambda sync: inspect(sync).get_table_names()) == []


async def test_upgrades_at_once_in_one_process_do_not_mix(tmp_path):
    stores = [SqlStores(tmp_path / name) for name in "aabb"]
    applied = await asyncio.gather(*(one.upgrade() for one in stores))
    assert sorted(applied) == [[], [], schema.revisions(), schema.revisions()]
    for one in stores:
        assert await one.threads("acme") == []
        await one.close()
