"""The life of a worker process. Only here are the SDK and the user's code imported."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection, wait

from actant.errors import ActantError, describe
from actant_testing.errors import SetupError
from actant_testing.replay.options import GateOptions


def serve(pipe: Connection, options: GateOptions) -> None:
    """Answer once when ready, then once for each path."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends us
    os.dup2(2, 1)  # what the user's code prints must not spoil --json
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    asyncio.run(_serve(pipe, options))


async def _serve(pipe: Connection, options: GateOptions) -> None:
    from actant_testing.replay.checker import Checker

    try:
        async with Checker(options) as checker:
            gc.freeze()  # or every full collection walks all that was imported
            pipe.send(None)
            while True:
                pipe.send(await checker.check(pipe.recv()))
    except (SetupError, ActantError) as error:
        pipe.send(SetupError(str(error)))
    except EOFError:
        return
    except Exception as error:
        cause = f" ({describe(error.__cause__)})" if error.__cause__ else ""
        pipe.send(SetupError(f"cannot set up the replayer: {describe(error)}{cause}"))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
