"""Temporal's development server on a loopback port, as a child process."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from actant.errors import InfrastructureError
from actant.terminal import printable

NOT_INSTALLED = "the `temporal` program is not on PATH: install Temporal's CLI"

_START_SECONDS = 60.0
_STOP_SECONDS = 10.0


class DevServer:
    """`with DevServer(port) as server`. Without a `file`, its workflows end with it.

    The SDK can start one too, but in the terminal's process group: there Ctrl-C would stop the server
    under a worker that is still draining.
    """

    process: subprocess.Popen[bytes]

    def __init__(
        self,
        port: int,
        *,
        namespace: str = "default",
        file: Path | None = None,
        ui_port: int | None = None,
        options: Sequence[str] = (),
    ) -> None:
        self.address = f"127.0.0.1:{port}"
        self._arguments = [
            *("server", "start-dev", "--ip=127.0.0.1", f"--port={port}", f"--namespace={namespace}"),
            *("--log-level=error", "--dynamic-config-value=frontend.enableServerVersionCheck=false"),
            f"--ui-port={ui_port}" if ui_port else "--headless",
            *([f"--db-filename={file}"] if file else []),
            *options,
        ]

    def __enter__(self) -> Self:
        if (program := shutil.which("temporal")) is None:
            raise InfrastructureError(NOT_INSTALLED)
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            self.process = subprocess.Popen(
                [program, *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # These name the server that clients use, which need not be this one.
                env={name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")},
                start_new_session=True,
            )
            try:
                deadline, said = time.monotonic() + _START_SECONDS, ""
                while "Server:  " not in said:
                    over = self.process.poll() is not None or time.monotonic() > deadline
                    time.sleep(0.02)
                    log.seek(0)
                    said = log.read()
                    if over:
                        cause = printable(said.strip().rpartition("\n")[2], 300) or "it gave no reason"
                        raise InfrastructureError(f"Temporal did not start at {self.address}: {cause}")
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.process.kill()
            self.process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def on_free_port(options: Sequence[str] = ()) -> Iterator[DevServer]:
    with ExitStack() as stack:
        while True:
            try:
                server = stack.enter_context(DevServer(free_port(), options=options))
                break
            except InfrastructureError as error:
                if "address already in use" not in str(error):  # another process may take a port before we do
                    raise
        yield server
