"""The sweep finds the double refund and writes a file that repeats it. The fix sweeps clean."""

import subprocess
import sys
from pathlib import Path

from actant_testing import load_scenario, play, sweep

HERE = Path(__file__).parent


async def test_the_bug_does_not_show_without_a_fault():
    played = await play(load_scenario(HERE / "refund.yaml"), "sim")
    assert played.ok


async def test_the_sweep_finds_the_bug_and_writes_a_file_that_repeats_it(tmp_path):
    result = await sweep(load_scenario(HERE / "refund.yaml"), out=tmp_path, check=False)

    (failure,) = result.failures
    assert failure.confirmed  # on Temporal's time-skipping server too
    command = [Path(sys.executable).with_name("actant-test"), "run", failure.played.file]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "refunded_once: order A1 was refunded 2 times" in done.stdout
    assert "CRASH at execute_tool:1.1/body/after" in done.stdout


async def test_the_fix_survives_every_fault_at_every_point(tmp_path):
    result = await sweep(load_scenario(HERE / "fixed.yaml"), out=tmp_path)

    assert result.ok
    assert result.grids[0].cells["execute_tool:1.1/body/after"]["crash"]
