"""A folder and an environment in which to run the `actant` command as a real process."""

import asyncio
import json
import os
import signal
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.temporal import until

PROGRAM = Path(sys.executable).with_name("actant")
PATIENCE = 90
"""Seconds after which a process that has not started or ended is taken to hang."""


@dataclass
class Ended:
    status: int
    out: str
    err: str


class Process:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    async def says(self, text):
        async def look():
            running = self.process.returncode is None
            assert text in self.log or running, self.log
            return text in self.log

        await until(look, PATIENCE)

    def signal(self, number):
        """To its whole group, as a terminal does."""
        os.killpg(self.process.pid, number)

    def ended(self):
        return asyncio.wait_for(self.process.wait(), PATIENCE)


class Site:
    """`async with Site(folder, address)`. No setting of the machine's reaches the commands."""

    def __init__(self, folder, address, database="actant.db"):
        self.folder, self.name, self._processes = folder, uuid.uuid4().hex, []
        (folder / "temporal.toml").touch()
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "ACTANT_", "PG"))},
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "TEMPORAL_CONFIG_FILE": str(folder / "temporal.toml"),
            "TEMPORAL_ADDRESS": address,
            "ACTANT_DATABASE_URL": database,
            "ACTANT_TASK_QUEUE": self.name,
            "ACTANT_ID_PREFIX": self.name,
            "ACTANT_TENANT": "acme",
        }

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for process in self._processes:
            # Two signals end a worker at once, and unlike a kill let it stop its own server.
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
                with suppress(ProcessLookupError, TimeoutError):
                    process.send_signal(number)
                    await asyncio.wait_for(process.wait(), 15 if number == signal.SIGINT else 0.1)
            await process.wait()

    async def run(self, *arguments, stdin=b"", **environment):
        pipe = asyncio.subprocess.PIPE
        process = await self._spawn(arguments, environment, stdin=pipe, stdout=pipe, stderr=pipe)
        out, err = await asyncio.wait_for(process.communicate(stdin), PATIENCE)
        return Ended(process.returncode, out.decode(), err.decode())

    async def json(self, *arguments, **options):
        ended = await self.run(*arguments, "--json", **options)
        assert ended.err == ""
        document = json.loads(ended.out)
        assert ended.status == (0 if document["ok"] else 1)
        return document

    async def refusal(self, *arguments, **options):
        """The one line with which the command refuses."""
        ended = await self.run(*arguments, **options)
        assert (ended.status, ended.out, ended.err.count("\n")) == (2, "", 1), ended
        return ended.err.removeprefix("error: ").strip()

    async def worker(self, *arguments, **environment):
        log = self.folder / f"worker-{uuid.uuid4().hex}.log"
        with log.open("w") as output:
            process = await self._spawn(("worker", *arguments), environment, stdout=output, stderr=output)
        await (worker := Process(process, log)).says("serving")
        return worker

    async def _spawn(self, arguments, environment, **streams):
        process = await asyncio.create_subprocess_exec(
            PROGRAM,
            *arguments,
            cwd=self.folder,
            env=self.environment | environment,
            start_new_session=True,
            **streams,
        )
        self._processes.append(process)
        return process
