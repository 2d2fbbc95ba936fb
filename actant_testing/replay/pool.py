"""Checks histories in worker processes, since only killing a process ends a replay that hangs."""

import multiprocessing
import time
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Self

from actant.durations import format_seconds, to_seconds
from actant_testing.errors import SetupError
from actant_testing.processes import cores, starting_workers
from actant_testing.replay.options import GateOptions
from actant_testing.replay.results import Failure, FileResult
from actant_testing.replay.worker import serve

_START_SECONDS = 120.0
_FILES_PER_WORKER = 20  # starting a process costs about as much as checking this many files


class _Worker:
    def __init__(self, options: GateOptions) -> None:
        # A forked child would inherit the SDK's runtime without its threads.
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, options), daemon=True)
        with starting_workers():
            self.process.start()
        theirs.close()
        self.ready = False
        self.task: tuple[int, Path] | None = None
        self.due = time.monotonic() + _START_SECONDS

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class Pool:
    """Workers start on demand and last until `close`, each with one replayer."""

    def __init__(self, options: GateOptions) -> None:
        self._options = options.for_another_process()
        self._seconds = to_seconds(options.deadline)
        if not self._seconds or (options.jobs is not None and options.jobs < 1):
            raise SetupError("the deadline and the number of jobs must be above zero")
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._workers:
            self._workers.pop().kill()

    def check(self, files: Sequence[Path]) -> Iterator[FileResult]:
        """Each file's result, in the order given."""
        size = self._options.jobs or min(cores(), 1 + len(files) // _FILES_PER_WORKER)
        todo = deque(enumerate(files))
        done: dict[int, FileResult] = {}
        try:
            for index in range(len(files)):
                while index not in done:
                    self._hand_out(todo, size)
                    self._collect(done)
                self._hand_out(todo, size)
                yield done.pop(index)
        except BaseException:
            self.close()
            raise

    def _hand_out(self, todo: deque[tuple[int, Path]], size: int) -> None:
        while len(self._workers) < min(size, len(todo)):
            self._workers.append(_Worker(self._options))
        for worker in self._workers:
            if todo and worker.ready and not worker.task:
                worker.task = todo.popleft()
                worker.due = time.monotonic() + self._seconds
                worker.pipe.send(worker.task[1])

    def _collect(self, done: dict[int, FileResult]) -> None:
        busy = [worker for worker in self._workers if worker.task or not worker.ready]
        wait([worker.pipe for worker in busy], min(worker.due for worker in busy) - time.monotonic())
        for worker in busy:
            answer: Any
            if worker.pipe.poll():
                try:
                    answer = worker.pipe.recv()
                except (EOFError, ConnectionError):
                    answer = self._lose(worker, timed_out=False)
            elif time.monotonic() >= worker.due:
                answer = self._lose(worker, timed_out=True)
            else:
                continue
            if isinstance(answer, SetupError):
                raise answer
            if worker.task:
                done[worker.task[0]] = answer
            worker.ready, worker.task = True, None

    def _lose(self, worker: _Worker, *, timed_out: bool) -> FileResult | SetupError:
        self._workers.remove(worker)
        worker.kill()
        if not worker.task:
            how = "hung" if timed_out else f"ended with status {worker.process.exitcode}"
            return SetupError(f"the process that loads the workflows and agents {how}")
        if timed_out:
            summary = f"the check did not end within {format_seconds(self._seconds)}, and was stopped"
            fix = "look for an endless loop or a blocking call (actant-test lint), or raise --deadline"
            failure = Failure("deadline", summary, fix)
        else:
            summary = f"the process that replayed it ended with status {worker.process.exitcode}"
            failure = Failure("replay", summary, "look for code that exits or runs out of memory")
        seconds = time.monotonic() - worker.due + self._seconds
        return FileResult(str(worker.task[1]), seconds=seconds, failures=[failure])
