"""A throwaway PostgreSQL on a free loopback port, from the programs that are installed."""

import atexit
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import pytest

ABSENT = "PostgreSQL's server programs are not installed (Debian: apt-get install postgresql)"


@cache
def find_programs():
    """The folder with the server's programs, or None."""
    folders = []
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        folders.append(Path(answer.stdout.strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda f: -float(f.parent.name))
    return next((f for f in folders if all((f / p).exists() for p in ("initdb", "postgres", "psql"))), None)


class Postgres:
    """`with Postgres() as server`. A benchmark wants `durable=True`, so that commits wait for the disk."""

    def __init__(self, durable=False):
        self._programs = find_programs()
        if self._programs is None:
            raise FileNotFoundError(ABSENT)
        self._durable = durable
        self._names = itertools.count(1)
        self._process = None
        # The server refuses to run as root.
        self._owner = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        self.password = secrets.token_hex(12)
        self.port = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="actant-postgres-"))
        try:
            self._create_cluster()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://actant:{self.password}@127.0.0.1:{self.port}/{database}"

    def fresh_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._names)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, statement, url=None):
        """What the statement prints, one row a line."""
        return self._run("psql", "-XAtq", "-c", statement, url or self.url()).strip()

    def start(self):
        """After a stop the port is the same, so that clients can reconnect."""
        first = self.port is None
        while True:
            if first:
                self.port = _free_port()
            if self._launch():
                return
            log = (self._folder / "log").read_text()
            if not (first and "could not bind" in log):  # another process may take a port before we do
                raise RuntimeError(f"PostgreSQL did not start:\n{log}")

    def stop(self, crash=False):
        """With `crash` there is no checkpoint, and the next start must recover from the log."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def _create_cluster(self):
        (self._folder / "password").write_text(self.password)
        if self._owner:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, **self._owner)
        login = ("--username=actant", "--pwfile=password", "--auth=password")
        self._run("initdb", "-D", "data", *login, "--encoding=UTF8", "--locale=C", "--no-sync")

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._owner)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done.stdout

    def _launch(self):
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)]
        command += ["-k", "", "-c", f"fsync={self._durable}", "-c", "max_connections=200"]
        log = self._folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdout=output, stderr=output, **self._owner
            )
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            if "ready to accept connections" in log.read_text():
                return True
            time.sleep(0.01)
        return False


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def require_postgres():
    """Skip the calling test unless it can have a server."""
    pytest.importorskip("asyncpg", reason="asyncpg is not installed (the 'postgres' extra)")
    if find_programs() is None:
        pytest.skip(ABSENT)


@cache
def shared_postgres():
    """This process's one server, stopped at exit. A test that restarts it must leave it running."""
    require_postgres()
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server
