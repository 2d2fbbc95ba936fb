"""What the workers did, in a SQLite file that outlives their kills and PostgreSQL's restart."""

import os
import pickle
import sqlite3
import time

from actant_testing.record import AttemptSeen, Effect, RequestSeen

FILE = "witness.db"


def now():
    """Microseconds on the one clock that the test, the workers and PostgreSQL share."""
    return time.time_ns() // 1000


class Witness:
    """One table for each kind of observation. An index counts from 0, as in a `Record`."""

    def __init__(self, path):
        self._file = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._file.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        for kind in (AttemptSeen, RequestSeen, Effect):
            self._file.execute(f"CREATE TABLE IF NOT EXISTS {kind.__name__} (worker, seen)")

    def close(self):
        self._file.close()

    def add(self, seen):
        insert = f"INSERT INTO {type(seen).__name__} VALUES (?, ?)"
        return self._file.execute(insert, (os.getpid(), pickle.dumps(seen))).lastrowid - 1

    def amend(self, index, seen):
        update = f"UPDATE {type(seen).__name__} SET seen = ? WHERE rowid = ?"
        self._file.execute(update, (pickle.dumps(seen), index + 1))

    def all(self, kind):
        rows = self._file.execute(f"SELECT seen FROM {kind.__name__} ORDER BY rowid")
        return [pickle.loads(seen) for (seen,) in rows]

    def workers(self, kind):
        """The process behind each observation."""
        return [pid for (pid,) in self._file.execute(f"SELECT worker FROM {kind.__name__} ORDER BY rowid")]
