"""A runner's process is killed by SIGKILL, and another runner goes on from its checkpoint."""

import asyncio
import signal
import sys

import pytest

from tests.agents import killed
from tests.support.scenarios import ROOT

WHOLE = [
    "root1",
    "look",
    "root2",
    "child1",
    "hold",
    "child2",
    "book",
    "child3",
    "ask",
    "pay",
    "child4",
    "root3",
]
NOT_REPEATED = {"look", "book", "pay"}


async def kill_at(where, folder, story="whole"):
    command = [sys.executable, "-m", killed.__name__, folder, story, where]
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=asyncio.subprocess.PIPE)
    try:
        assert await process.stdout.readline() == b"there\n"
    finally:
        process.kill()
        assert await process.wait() == -signal.SIGKILL


def ledger(folder):
    return (folder / "ledger").read_text().split()


@pytest.mark.parametrize(
    "where",
    [each if each in ("book", "root3") else pytest.param(each, marks=pytest.mark.slow) for each in WHOLE],
)
async def test_a_resumed_run_pays_for_no_finished_step_again(where, tmp_path):
    await kill_at(where, tmp_path)
    async with killed.make_runner(tmp_path, "whole") as runner:
        run = await runner.resume()
        assert await runner.resume() is None

    # The step in flight is done again, unless it is a body that may have taken effect.
    cut = WHOLE.index(where) + 1
    assert ledger(tmp_path) == [*WHOLE[:cut], *([] if where in NOT_REPEATED else [where]), *WHOLE[cut:]]
    assert (run.outcome, run.reply, run.turns) == ("completed", "Done.", 3)


@pytest.mark.slow
async def test_running_the_same_program_again_resumes_even_after_a_second_kill(tmp_path):
    await kill_at("look", tmp_path)
    await kill_at("pay", tmp_path)
    async with killed.make_runner(tmp_path, "whole") as runner:
        await runner.run(killed.TEXT)
        messages = await runner.thread().messages()
    assert ledger(tmp_path) == WHOLE
    assert [message.content for message in messages if message.role == "user"] == [killed.TEXT]
    assert messages[2].reason == "outcome_unknown"


@pytest.mark.slow
async def test_new_messages_wait_for_the_run_that_was_left_open(tmp_path):
    await kill_at("child2", tmp_path)
    async with killed.make_runner(tmp_path, "whole") as runner:
        await asyncio.gather(runner.run("And then?"), runner.run("Well?"))
        state = await runner.thread().state()
    assert (state.runs[0].outcome, state.messages[5].content) == ("completed", "Done.")


async def test_a_child_that_was_killed_while_undoing_its_work_finishes_that(tmp_path):
    await kill_at("unbook", tmp_path, "cancelled")
    async with killed.make_runner(tmp_path, "cancelled") as runner:
        await runner.resume()
        assert [run.outcome for run in (await runner.thread().state()).runs] == ["cancelled"]
    assert ledger(tmp_path) == [*WHOLE[: WHOLE.index("pay")], "unbook", "release"]
