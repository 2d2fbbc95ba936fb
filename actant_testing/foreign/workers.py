"""Builds the worker of a case, and replays its histories under the same settings."""

import re
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any

from temporalio import client, worker
from temporalio.plugin import SimplePlugin

from actant_testing.engines.skipping_server import quiet_runtime
from actant_testing.errors import SetupError
from actant_testing.foreign.clock import Clock
from actant_testing.foreign.crashes import Crashes
from actant_testing.foreign.driver import DriverClient
from actant_testing.foreign.failures import Broken, causes
from actant_testing.foreign.histories import replayable
from actant_testing.foreign.names import Names
from actant_testing.foreign.runner import RunnerPlugin
from actant_testing.foreign.subject import Subject

_BUILD = "actant-test"  # the default hashes every loaded module
_SHARED_WITH_REPLAYER = (
    "interceptors",
    "workflow_runner",
    "unsandboxed_workflow_runner",
    "workflow_failure_exception_types",
    "debug_mode",
)


def build_worker(
    subject: Subject, plain: client.Client, clock: Clock, names: Names, crashes: Crashes, threads: Executor
) -> worker.Worker:
    options: dict[str, Any] = {"activity_executor": threads, **subject.worker_options}
    options["interceptors"] = [crashes, *options.get("interceptors", ())]
    if "deployment_config" not in options:
        options.setdefault("build_id", _BUILD)
    # A worker inherits its client's plugins.
    on_client = [plugin for plugin in subject.plugins if isinstance(plugin, client.Plugin)]
    on_worker = [plugin for plugin in subject.plugins if not isinstance(plugin, client.Plugin)]
    try:
        return worker.Worker(
            DriverClient(plain, clock, names, data_converter=subject.data_converter, plugins=on_client),
            task_queue=subject.task_queue,
            workflows=subject.workflows,
            activities=subject.activities,
            plugins=[*on_worker, RunnerPlugin(names)],
            # Every workflow task starts from the history, as it does on a worker that has just started.
            max_cached_workflows=0,
            **options,
        )
    except Exception as error:
        raise SetupError(f"cannot build the worker: {causes(error)}") from None


async def replay(subject: Subject, used: client.Client, histories: Iterable[client.WorkflowHistory]) -> None:
    replayer = worker.Replayer(
        workflows=subject.workflows,
        data_converter=subject.data_converter,
        plugins=[
            *(plugin for plugin in subject.plugins if isinstance(plugin, worker.Plugin)),
            # A plugin for clients alone may have set the converter, and a replayer has no client.
            SimplePlugin("actant-converter", data_converter=used.data_converter),
            RunnerPlugin(Names()),
        ],
        namespace=used.namespace,
        runtime=quiet_runtime(),
        build_id=_BUILD,
        **{name: value for name, value in subject.worker_options.items() if name in _SHARED_WITH_REPLAYER},
    )
    for history in replayable(histories):
        replayed = await replayer.replay_workflow(history, raise_on_replay_failure=False)
        if error := replayed.replay_failure:
            # The SDK's core wraps its sentence in a dump of the whole failure.
            sentence = re.search(r'message: "(.*?)", source', str(error))
            reason = sentence[1] if sentence else causes(error)
            raise Broken("does-not-replay", f"A new worker cannot replay the history:\n{reason}")
