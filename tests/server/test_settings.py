"""Where the engine finds its server and its database, and what it says when it cannot."""

import shutil
from functools import partial

import pytest
from temporalio.client import WorkflowExecutionStatus
from temporalio.testing import WorkflowEnvironment

from actant import Agent
from actant_testing import Harness, ScriptedModel, SetupError, call, scripted_tool
from actant_testing.engines.server.database import DATABASE_SETTING
from actant_testing.engines.server.host import ADDRESS_SETTING, NAMESPACE_SETTING, TIMEOUT_SETTING
from actant_testing.engines.server.own_server import own_server
from tests.support.postgres import require_postgres, shared_postgres
from tests.support.temporal import connect, refusing_address, shared_temporal


async def leave_waiting(harness):
    agent = Agent(id="a", tools=[scripted_tool("refund", approval="Sure?")])
    thread = await harness.thread(agent, model=ScriptedModel(call("refund")))
    await thread.send("Refund it")
    thread.expect(calls=["waiting"])


async def complaint(engines):
    with pytest.raises(SetupError) as raised:
        async with Harness("server", engines=engines) as harness:
            await leave_waiting(harness)
    assert "\n" not in str(raised.value)
    return str(raised.value)


async def test_a_given_server_gets_the_given_timeout_and_keeps_no_open_workflow(engines, monkeypatch):
    monkeypatch.setenv(ADDRESS_SETTING, shared_temporal())
    monkeypatch.setenv(TIMEOUT_SETTING, "7s")
    async with Harness("server", engines=engines) as harness:
        await leave_waiting(harness)

    (history,) = harness.record.histories
    described = await (await connect(shared_temporal())).get_workflow_handle(history.workflow_id).describe()
    assert described.status is WorkflowExecutionStatus.TERMINATED
    assert described.raw_description.execution_config.default_workflow_task_timeout.seconds == 7


async def test_on_postgres_a_test_has_a_schema_of_its_own_while_it_lasts(engines, postgres_url):
    sql = partial(shared_postgres().sql, url=postgres_url)
    schemas = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'actant%'"
    async with Harness("server", engines=engines) as harness:
        await leave_waiting(harness)
        assert (schema := sql(schemas)).startswith("actant_test_")
        assert sql(f"SELECT count(*) FROM {schema}.actant_calls") == "1"
    assert sql(schemas) == ""


@pytest.mark.slow
async def test_without_the_program_the_sdk_starts_the_server(monkeypatch):
    start = partial(WorkflowEnvironment.start_local, dev_server_existing_path=shutil.which("temporal"))
    monkeypatch.setattr(WorkflowEnvironment, "start_local", start)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    async with own_server() as address:
        assert await (await connect(address)).service_client.check_health()


@pytest.mark.parametrize(
    ("setting", "value", "text"),
    [
        (TIMEOUT_SETTING, "soon", "soon"),
        (TIMEOUT_SETTING, "0.5s", "must be from 1s to 120s"),
        (DATABASE_SETTING, "mine.db", "must name a PostgreSQL database"),
        (DATABASE_SETTING, "mysql://127.0.0.1/db", "neither PostgreSQL nor SQLite"),
    ],
)
async def test_a_bad_setting_is_named(setting, value, text, engines, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(setting, value)
    assert setting in (said := await complaint(engines)) and text in said
    assert list(tmp_path.iterdir()) == []


async def test_an_unreachable_server_is_named(engines, monkeypatch):
    with refusing_address() as address:
        monkeypatch.setenv(ADDRESS_SETTING, address)
        assert f"{address} ({ADDRESS_SETTING})" in await complaint(engines)


async def test_a_missing_namespace_is_named(engines, monkeypatch):
    monkeypatch.setenv(ADDRESS_SETTING, shared_temporal())
    monkeypatch.setenv(NAMESPACE_SETTING, "absent")
    assert "Namespace absent is not found" in await complaint(engines)


async def test_an_unreachable_database_is_named_without_its_password(engines, monkeypatch):
    require_postgres()
    with refusing_address() as address:
        monkeypatch.setenv(DATABASE_SETTING, f"postgresql://actant:hunter2@{address}/db")
        said = await complaint(engines)
    assert DATABASE_SETTING in said and address in said and "hunter2" not in said
