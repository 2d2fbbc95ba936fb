"""The options that say which Temporal server and database a command uses, and connecting to them."""

import asyncio
import functools
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from actant.cli.db import database_option
from actant.errors import DefinitionError, InfrastructureError
from actant.terminal import printable

if TYPE_CHECKING:
    from temporalio.client import Client

    from actant.runtime.runtime import AgentRuntime

_CONNECT_SECONDS = 10.0
_ADDRESS = re.compile(r"(?:\[[0-9A-Fa-f:]+\]|[\w.-]+):(\d{1,5})")


@dataclass(frozen=True)
class Deployment:
    database: str
    address: str | None
    namespace: str | None
    task_queue: str
    id_prefix: str

    def client_options(self) -> dict[str, Any]:
        """Temporal's own settings, from its environment variables and its profile file, under our options."""
        from temporalio.envconfig import ClientConfig

        from actant.runtime.temporal.courier import cause_of

        try:
            options: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
        except RuntimeError as error:
            raise DefinitionError(f"Temporal's settings cannot be read: {cause_of(error)}") from error
        address = (self.address or options.get("target_host") or "localhost:7233").strip()
        if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts[1]) < 65536:
            raise DefinitionError("write Temporal's address as HOST:PORT, such as localhost:7233")
        namespace = self.namespace or options.get("namespace") or "default"
        return options | {"target_host": address, "namespace": namespace}

    @asynccontextmanager
    async def runtime(
        self, client_options: dict[str, Any], *, upgrade: bool = False, **options: Any
    ) -> AsyncIterator["AgentRuntime"]:
        """The server is checked first, so that nothing is stored that it could not be told of."""
        from actant.runtime.runtime import AgentRuntime
        from actant.runtime.stores.sql import SqlStores
        from actant.runtime.temporal import TemporalSettings

        settings = TemporalSettings(task_queue=self.task_queue, id_prefix=self.id_prefix)
        async with SqlStores(self.database) as stores:
            client = await _connect(client_options)
            if upgrade:
                await stores.upgrade()
            await stores.check_schema()
            yield AgentRuntime(client, stores, settings=settings, **options)


def deployment_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them as one `Deployment`, its first argument."""

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        command(Deployment(**{each.name: values.pop(each.name) for each in fields(Deployment)}), **values)

    shared: dict[str, Any] = {"default": "actant", "show_default": True, "show_envvar": True}
    for option in (
        click.option(
            "--id-prefix", envvar="ACTANT_ID_PREFIX", help="The start of every workflow id.", **shared
        ),
        click.option("--task-queue", envvar="ACTANT_TASK_QUEUE", help="Temporal's task queue.", **shared),
        click.option("--namespace", help="Temporal's namespace.  [default: TEMPORAL_NAMESPACE, or default]"),
        click.option(
            "--address", metavar="HOST:PORT", help="Temporal.  [default: TEMPORAL_ADDRESS, or localhost:7233]"
        ),
        database_option,
    ):
        option(gathered)
    return gathered


async def _connect(options: dict[str, Any]) -> "Client":
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client
    from temporalio.service import RPCError, RPCStatusCode

    from actant.runtime.temporal.courier import cause_of

    server, namespace = f"Temporal at {options['target_host']}", options["namespace"]
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await Client.connect(**options)
            if not options.get("lazy"):
                await client.workflow_service.describe_namespace(
                    DescribeNamespaceRequest(namespace=namespace)
                )
    except TimeoutError:
        raise InfrastructureError(f"{server} did not answer in {_CONNECT_SECONDS:g}s") from None
    except (RPCError, RuntimeError, ValueError) as error:
        if isinstance(error, RPCError) and error.status is RPCStatusCode.NOT_FOUND:
            raise DefinitionError(f"{server} has no namespace '{printable(namespace)}'") from error
        raise InfrastructureError(f"cannot connect to {server}: {cause_of(error)}") from error
    return client
