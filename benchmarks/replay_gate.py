"""The whole replay gate on two cores, against the SDK's bare replayer on one.

    python -m benchmarks.replay_gate [--files 1000]

Both read the same files, which are copies of the committed histories, and both start in a fresh process.
The bare replayer is used at its best: one worker for all the files. Needs Linux, to pin the cores.
"""

import argparse
import asyncio
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


async def bare(folder: Path) -> int:
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer

    from actant.runtime.temporal import AgentThreadWorkflow

    files = sorted(folder.iterdir())

    async def histories():
        for file in files:
            yield WorkflowHistory.from_json(file.stem, file.read_text())

    await Replayer(workflows=[AgentThreadWorkflow], build_id="bare").replay_workflows(histories())
    return len(files)


async def gate(folder: Path) -> int:
    from actant_testing.replay import assert_replays

    return len(assert_replays(folder, agents=["tests.histories.shop:support"]).files)


def run_side(side: str, folder: Path) -> None:
    checked = asyncio.run({"bare": bare, "gate": gate}[side](folder))
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    print(json.dumps({"checked": checked, "cpu": cpu, "mib": [usage.ru_maxrss / 1024 for usage in usages]}))


def measure(side: str, files: int, cores: list[int]) -> dict:
    originals = sorted((ROOT / "tests" / "histories").glob("*/*.history.json"))
    with tempfile.TemporaryDirectory() as folder:
        for number, original in zip(range(files), itertools.cycle(originals)):
            Path(folder, f"{number}.json").write_bytes(original.read_bytes())
        os.sched_setaffinity(0, cores)
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, __file__, "--side", side, folder], cwd=ROOT)
        figures = json.loads(output) | {"seconds": time.perf_counter() - began}
    assert figures["checked"] == files
    main, worker = figures["mib"]
    times = f"{figures['seconds']:6.1f} s  {figures['cpu']:6.1f} s CPU"
    memory = f"peak {main:.0f} MiB" + (f", largest worker {worker:.0f} MiB" if side == "gate" else "")
    print(f"{side}  {files:>5} files  {len(cores)} core(s)  {times}  {memory}")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        return run_side(arguments.side[0], Path(arguments.side[1]))
    cores = sorted(os.sched_getaffinity(0))[:2]
    baseline = measure("bare", arguments.files, cores[:1])
    few = measure("gate", arguments.files // 10, cores)
    many = measure("gate", arguments.files, cores)
    print(f"time, gate / bare: {many['seconds'] / baseline['seconds']:.2f} (target: at most 1)")
    print(f"CPU time, gate / bare: {many['cpu'] / baseline['cpu']:.2f}")
    print(f"memory, ten times the files: {sum(many['mib']) / sum(few['mib']):.2f} (target: about 1)")
    return None


if __name__ == "__main__":
    main()
