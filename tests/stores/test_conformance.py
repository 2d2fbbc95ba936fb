"""The public suite, on every store that ships."""

from functools import cache
from itertools import cycle

import pytest
from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import create_async_engine

from actant.runtime.stores import MemoryStores
from actant.runtime.stores.sql import SqlStores
from actant_testing.conformance import StoreConformance
from actant_testing.conformance.transactions import TransactionChecks
from tests.support.postgres import shared_postgres


class TwoWorkers:
    """Alternates between two stores on one database, so that races are settled by the database's locks."""

    def __init__(self, *stores):
        self._stores = cycle(stores)

    def __getattr__(self, name):
        return getattr(next(self._stores), name)


@cache
def postgres_url():
    return shared_postgres().fresh_database()


class OnTwoWorkers(StoreConformance):
    @pytest.fixture
    async def stores(self, url):
        async with SqlStores(url) as one, SqlStores(url) as other:
            await one.upgrade()
            yield TwoWorkers(one, other)


class TestMemory(StoreConformance):
    @pytest.fixture
    def stores(self):
        return MemoryStores()


class TestSqlite(OnTwoWorkers):
    @pytest.fixture(scope="class")
    @classmethod
    def url(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("conformance") / "actant.db"


class TestPostgres(OnTwoWorkers):
    @pytest.fixture
    def url(self):
        return postgres_url()


class TestOnTheUsersEngine(TransactionChecks):
    @pytest.fixture(params=["sqlite", "postgres"])
    async def stores(self, request, tmp_path):
        if request.param == "sqlite":
            engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/own.db")
        else:
            url = make_url(postgres_url()).set(drivername="postgresql+asyncpg")
            engine = create_async_engine(url, isolation_level="SERIALIZABLE")
        async with SqlStores(engine) as one, SqlStores(engine) as other:
            await one.upgrade()
            yield TwoWorkers(one, other)
        await engine.dispose()
