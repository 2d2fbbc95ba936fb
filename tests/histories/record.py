"""Records the committed histories: `python -m tests.histories.record [FOLDER]`.

Name a new folder for a new release. The old folders are the promise that its conversations can go on.
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from actant.workflows.run_steps import RunSteps
from actant_testing.replay.recording.recorder import Source, record

HERE = Path(__file__).parent
SCENARIOS = HERE / "scenarios"
RELEASE = HERE / "0.1"
# Not named .json, so that a gate on this whole folder passes it by.
MUST_FAIL = HERE / "unguarded-timer.must-fail"


def loop_that_pauses(*, guarded):
    """Another version of the loop: it waits a second before it closes a group."""
    original = RunSteps.finalize_group

    async def finalize_group(self, group):
        if not guarded or self._host.engine.patched("pause-before-closing"):
            await self.backoff(1)
        return await original(self, group)

    return mock.patch.object(RunSteps, "finalize_group", finalize_group)


async def main(folder):
    held = await record(Source([str(SCENARIOS)]), folder, say=print)
    with TemporaryDirectory() as scratch, loop_that_pauses(guarded=False):
        draft = Path(scratch, "approved.history.json")
        if MUST_FAIL.exists():  # so that it is left alone if nothing changed
            draft.write_bytes(MUST_FAIL.read_bytes())
        held &= await record(Source([str(SCENARIOS / "approved.yaml")]), Path(scratch), say=print)
        MUST_FAIL.write_bytes(draft.read_bytes())
    return held


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(HERE / sys.argv[1] if sys.argv[1:] else RELEASE)))
