"""The life of a worker process. Only here are the SDK and the user's code imported."""

import asyncio
import gc
import logging
from multiprocessing.connection import Connection

from actant.errors import ActantError, describe
from actant_testing.errors import SetupError
from actant_testing.processes import become_worker
from actant_testing.replay.options import GateOptions


def serve(pipe: Connection, options: GateOptions) -> None:
    """Answer once when ready, then once for each path."""
    become_worker()
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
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
