"""Databases for the store tests. Those with tables are shared, since each test has tenants of its own."""

import asyncio

import pytest

from actant.runtime.stores.sql import SqlStores
from tests.support.postgres import shared_postgres


def upgraded(url):
    async def upgrade():
        async with SqlStores(url) as stores:
            await stores.upgrade()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(upgrade())
    return url


@pytest.fixture(scope="session")
def sqlite_url(tmp_path_factory):
    return upgraded(f"sqlite:///{tmp_path_factory.mktemp('stores')}/actant.db")


@pytest.fixture(scope="session")
def postgres_url():
    return upgraded(shared_postgres().fresh_database())


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "postgres"])
def empty_url(request, tmp_path):
    return f"sqlite:///{tmp_path}/new.db" if request.param == "sqlite" else shared_postgres().fresh_database()
