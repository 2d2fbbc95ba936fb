"""A signal ends the command, and every server and worker that it started."""

import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.cli.support import DEADLINE, HISTORY, environment
from tests.support.scenarios import write
from tests.support.temporal import require_temporal

# Its tool tells the test that the command is at work, and then never ends.
AGENT = """
    import asyncio, multiprocessing, os, threading
    from actant import Agent, tool

    def announce():
        with open(os.environ["AT_WORK"], "w") as pipe:
            pipe.write(".")

    def block():
        announce()
        threading.Event().wait()

    @tool
    async def waits():
        announce()
        await asyncio.Event().wait()

    @tool
    def blocks():
        block()

    @tool
    async def blocks_a_worker():
        if multiprocessing.parent_process():
            block()

    agent = Agent(id="a", tools=[waits, blocks, blocks_a_worker])
"""
slow = pytest.mark.slow


def alive(processes):
    left = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                left.append(process)
    return left


@contextmanager
def at_work(folder, arguments, tool):
    """The command once it has reached the tool, and all that it has started by then."""
    write(folder, AGENT, "stuck.py")
    write(folder, "import stuck\nstuck.block()", "stuck_importing.py")
    write(folder, f"agent: stuck:agent\nmodel: [{{calls: [{tool}]}}, Done]\nsteps: [send: Go]")
    (folder / "tmp").mkdir()
    os.mkfifo(folder / "at-work")
    with open(folder / "at-work", "r+b", buffering=0) as pipe, open(folder / "output", "w") as output:
        command = psutil.Popen(
            ["actant-test", *arguments],
            cwd=folder,
            env=environment(AT_WORK=pipe.name, TMPDIR=str(folder / "tmp")),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        started = []
        try:
            assert select.select([pipe], [], [], DEADLINE)[0], (folder / "output").read_text()
            started = command.children(recursive=True)
            yield command, started
        finally:
            with suppress(psutil.NoSuchProcess):
                started = started + command.children(recursive=True)
            for process in alive([command, *started]):
                process.kill()
            command.wait(DEADLINE)


def survivors(processes):
    """They are no children of ours, so nothing announces their end."""
    deadline = time.monotonic() + 20
    while (left := alive(processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return [process.cmdline() for process in left]


@pytest.mark.parametrize(
    ("arguments", "tool", "name"),
    [
        ("run case.yaml", "waits", "SIGINT"),
        pytest.param("sweep case.yaml --jobs 2", "blocks_a_worker", "SIGTERM", marks=slow),
        pytest.param("run case.yaml", "waits", "SIGTERM", marks=slow),
        pytest.param("run case.yaml", "waits", "SIGHUP", marks=slow),
        pytest.param("run case.yaml", "blocks", "SIGINT", marks=slow),
        pytest.param("run case.yaml --engine server", "waits", "SIGINT", marks=slow),
        pytest.param("run case.yaml --engine server", "blocks", "SIGTERM", marks=slow),
        pytest.param("record case.yaml --out out", "waits", "SIGINT", marks=slow),
        pytest.param(
            "sweep case.yaml --jobs 2 --engine time-skipping", "blocks_a_worker", "SIGINT", marks=slow
        ),
        pytest.param("explore case.yaml --jobs 2", "blocks_a_worker", "SIGINT", marks=slow),
        pytest.param("replay HISTORY --agent stuck_importing:agent", "waits", "SIGINT", marks=slow),
    ],
)
def test_a_signal_leaves_no_process_no_file_and_no_traceback(tmp_path, arguments, tool, name):
    if "server" in arguments:
        require_temporal()
    words = [HISTORY if word == "HISTORY" else word for word in arguments.split()]
    with at_work(tmp_path, words, tool) as (command, started):
        assert started
        command.send_signal(signal.Signals[name])

        assert command.wait(DEADLINE) == 128 + signal.Signals[name]
        assert survivors(started) == []
    assert (tmp_path / "output").read_text() == ""
    assert os.listdir(tmp_path / "tmp") == []


@slow
def test_a_search_that_is_killed_outright_takes_its_workers_along(tmp_path):
    with at_work(tmp_path, ["sweep", "case.yaml", "--jobs", "2"], "blocks_a_worker") as (command, started):
        assert started
        command.kill()
        assert survivors(started) == []
