"""The other process of a race: `python -m tests.stores.process JOB URL TENANT`, or `start` from a test."""

import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from actant.errors import StoreUnavailableError
from actant.identity import ThreadKey
from actant.runtime.stores.records import Attempt, ThreadRecord
from actant.runtime.stores.rules import calls
from actant.runtime.stores.sql import SqlStores
from actant_testing.conformance.probe import Probe

THREADS = 10


async def compete(probe):
    """Create the tables, then try every step of each thread. Returns how many races this process won."""
    upgrades, created, started = len(await probe.stores.upgrade()) > 0, 0, 0
    for number in range(THREADS):
        thread = probe.beside(thread_id=str(number))
        created += not (await thread.receive("hello"))[1]
        await thread.receive(f"from {os.getpid()}")
        [call_id] = await thread.requested()
        await thread.write(calls.admit_call, call_id, None)
        call = await thread.write(calls.claim_call, call_id, Attempt(1, str(os.getpid())), False, None)
        started += call.state == "running"
    return f"{upgrades:d} {created} {started}"


async def freeze(probe):
    def rule(rows):
        rows.put_thread(ThreadRecord(rows.key, received=99))
        rows.flush()
        print("holding", flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)

    try:
        await probe.write(rule)
    except StoreUnavailableError:
        return "lost"
    return "landed"


@asynccontextmanager
async def start(job, url, tenant):
    """Yields the process once it is ready. It begins when it is sent a line."""
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-m", "tests.stores.process", job, url, tenant)
    root = Path(__file__).parents[2]
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, cwd=root)
    try:
        assert await process.stdout.readline() == b"ready\n"
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def main(job, url, tenant):
    async with SqlStores(url, timeout=1 if job == "freeze" else 10) as stores:
        print("ready", flush=True)
        sys.stdin.readline()
        print(await globals()[job](Probe(stores, ThreadKey(tenant, "agent", "thread"))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
