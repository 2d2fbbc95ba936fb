"""A deployment for each test: this process's dev server, a SQLite file, and a client of the test's own."""

import pytest

from actant import AgentRuntime
from actant.runtime.stores.sql import SqlStores
from actant.runtime.temporal import TemporalSettings
from tests.support.site import Site
from tests.support.temporal import connect, shared_temporal


@pytest.fixture
async def site(tmp_path):
    async with Site(tmp_path, shared_temporal()) as site:
        yield site


@pytest.fixture
async def runtime(site):
    async with SqlStores(site.folder / "actant.db") as stores:
        await stores.upgrade()
        settings = TemporalSettings(task_queue=site.name, id_prefix=site.name)
        yield AgentRuntime(await connect(shared_temporal()), stores, settings=settings)


@pytest.fixture
def thread(runtime):
    return runtime.thread("support", "t", tenant="acme")


@pytest.fixture
def notes(site):
    (file := site.folder / "notes.txt").touch()

    async def read():
        return file.read_text().splitlines()

    return read
