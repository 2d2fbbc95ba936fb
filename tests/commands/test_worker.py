"""`actant worker`: what it serves, and how it stops."""

import signal
import socket
import subprocess

import pytest

from actant import AgentRuntime
from actant.runtime.stores.sql import SqlStores
from actant.runtime.temporal.dev_server import DevServer, free_port
from tests.commands.test_thread import SUPPORT, THREAD
from tests.runtime.support import ask, histories_of, result_of
from tests.support.postgres import shared_postgres
from tests.support.site import PATIENCE, PROGRAM, Site
from tests.support.temporal import require_temporal, until


async def test_sigterm_lets_a_running_tool_finish_and_the_next_worker_goes_on(site, thread, notes):
    worker = await site.worker(SUPPORT)
    receipt = await thread.send("pack A1")
    await until(notes)
    worker.signal(signal.SIGTERM)
    await worker.says("draining")
    (site.folder / "packed").touch()
    assert await worker.ended() == 0
    assert worker.log.splitlines()[1:] == [
        "draining for up to 25s; signal again to stop at once",
        "worker stopped",
    ]
    await site.worker(SUPPORT)
    assert ((await result_of(thread, receipt)).reply, await notes()) == ("packed", ["packing"])


@pytest.mark.slow
@pytest.mark.parametrize(("drain", "signals", "status"), [("0.1s", 1, 0), ("1h", 2, 143)])
async def test_a_tool_that_outlasts_the_drain_ends_unknown(site, thread, notes, drain, signals, status):
    worker = await site.worker(SUPPORT, f"--drain={drain}")
    receipt = await thread.send("pack A1")
    await until(notes)
    for _ in range(signals):
        worker.signal(signal.SIGTERM)
        await worker.says("draining")
    assert await worker.ended() == status
    await site.worker(SUPPORT)
    assert (await thread.result(receipt, timeout=90)).outcome == "completed"
    assert ((await thread.messages())[2].reason, await notes()) == ("outcome_unknown", ["packing"])


@pytest.mark.slow
async def test_a_worker_stops_while_its_database_is_down_and_no_run_is_lost(site, runtime, notes):
    postgres = shared_postgres()
    site.environment["ACTANT_DATABASE_URL"] = url = postgres.fresh_database()
    async with SqlStores(url) as stores:
        await stores.upgrade()
        runtime = AgentRuntime(runtime.client, stores, settings=runtime.settings)
        thread = runtime.thread(*THREAD, tenant="acme")
        worker = await site.worker(SUPPORT, "--drain=1s", "--interceptor=tests.commands.shop:steps")
        worker.signal(signal.SIGSTOP)
        receipt = await thread.send("Hello")
        postgres.stop()
        try:
            worker.signal(signal.SIGCONT)
            await until(notes)
            worker.signal(signal.SIGTERM)
            assert await worker.ended() == 0
        finally:
            postgres.start()
        assert f"start_run of {site.name}/acme/support/t will be tried again" in worker.log
        assert "Traceback" not in worker.log and postgres.password not in worker.log
        await site.worker(SUPPORT)
        assert (await thread.result(receipt, timeout=90)).reply == "Hello"
    (history,) = await histories_of(runtime, thread)
    (file := site.folder / "history.json").write_text(history.to_json())
    gate = [PROGRAM.with_name("actant-test"), "replay", file]
    replayed = subprocess.run(gate, capture_output=True, text=True, timeout=PATIENCE)
    assert replayed.returncode == 0, replayed


@pytest.mark.slow
async def test_a_worker_outlives_a_restart_of_temporal(tmp_path):
    require_temporal()
    server = DevServer(free_port(), file=tmp_path / "temporal.db")
    async with Site(tmp_path, server.address) as site:
        with server:
            await site.run("db", "upgrade")
            await site.worker(SUPPORT)
            (waiting,) = (await site.json("thread", "send", *THREAD, "refund A1", "--wait"))["waiting"]
        assert "cannot connect" in await site.refusal("thread", "approve", *THREAD, waiting["call"])
        with server:
            assert (await site.json("thread", "approve", *THREAD, waiting["call"]))["outcome"] == "accepted"
            assert (await site.json("thread", "send", *THREAD, "Hello", "--wait"))["run"]["reply"] == "Hello"
    assert (tmp_path / "notes.txt").read_text() == "refunded A1\n"


@pytest.mark.slow
async def test_a_resolver_hooks_and_an_interceptor_are_found_by_import_path(site, runtime, notes):
    shop = "tests.commands.shop"
    await site.worker(f"{shop}:resolve", f"--hooks={shop}:hooks", f"--interceptor={shop}:steps")
    assert (await ask(runtime.thread("anyone", "t", tenant="acme"))).reply == "Hello"

    async def handled():
        return "completed" in await notes()

    await until(handled)
    assert await notes() == ["start_run", "run_turn", "finalize_run", "completed"]


@pytest.mark.slow
async def test_dev_mode_keeps_a_wait_across_a_restart_and_leaves_no_server_behind(tmp_path):
    require_temporal()
    port = free_port()
    async with Site(tmp_path, f"127.0.0.1:{port}") as site:

        async def stop(worker, *signals):
            for number in signals:
                worker.signal(number)
                await worker.says("draining")
            status = await worker.ended()
            socket.create_server(("127.0.0.1", port)).close()  # the port is free again
            return status

        worker = await site.worker(SUPPORT, "--dev")
        assert "address already in use" in await site.refusal("worker", SUPPORT, "--dev")
        (waiting,) = (await site.json("thread", "send", *THREAD, "refund A1", "--wait"))["waiting"]
        assert await stop(worker, signal.SIGINT) == 0

        worker = await site.worker(SUPPORT, "--dev")
        await site.json("thread", "approve", *THREAD, waiting["call"])
        await site.json("thread", "send", *THREAD, "pack A1")

        async def packing():
            notes = tmp_path / "notes.txt"
            return notes.exists() and notes.read_text() == "refunded A1\npacking\n"

        await until(packing)
        assert await stop(worker, signal.SIGINT, signal.SIGINT) == 130
