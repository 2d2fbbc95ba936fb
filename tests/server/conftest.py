import asyncio

import pytest

from actant_testing.engines import Engines
from actant_testing.engines.server import database, host
from tests.support.postgres import shared_postgres
from tests.support.temporal import require_temporal


@pytest.fixture(autouse=True)
def only_servers_of_our_own(monkeypatch):
    """Without the `temporal` program the engine would download one, and a setting could name a real cluster."""
    require_temporal()
    for name in (
        host.ADDRESS_SETTING,
        host.NAMESPACE_SETTING,
        host.TIMEOUT_SETTING,
        database.DATABASE_SETTING,
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="package")
def kept_engines():
    engines = Engines()
    yield engines
    asyncio.run(engines.close())


@pytest.fixture
async def engines(kept_engines):
    yield kept_engines
    await kept_engines.leave_loop()


@pytest.fixture
def postgres_url(monkeypatch):
    url = shared_postgres().fresh_database()
    monkeypatch.setenv(database.DATABASE_SETTING, url)
    return url
