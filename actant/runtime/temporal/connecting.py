"""Connects a command to the Temporal server that its options and environment name, or says why it cannot."""

import asyncio
import re
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from actant.errors import DefinitionError, InfrastructureError
from actant.terminal import printable

_CONNECT_SECONDS = 10.0
_ADDRESS = re.compile(r"(?:\[[0-9A-Fa-f:]+\]|[\w.-]+):(\d{1,5})")
_QUOTED_CAUSE = re.compile(r'(?:message: |error: |Error\()"((?:[^"\\]|\\.)+)"')


def client_options(address: str | None, namespace: str | None) -> dict[str, Any]:
    """Temporal's own settings, from its environment variables and its profile file, under these two."""
    try:
        options: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except RuntimeError as error:
        raise DefinitionError(f"Temporal's settings cannot be read: {cause_of(error)}") from error
    address = (address or options.get("target_host") or "localhost:7233").strip()
    if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts[1]) < 65536:
        raise DefinitionError("write Temporal's address as HOST:PORT, such as localhost:7233")
    return options | {"target_host": address, "namespace": namespace or options.get("namespace") or "default"}


async def connect(options: dict[str, Any]) -> Client:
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


def cause_of(error: Exception) -> str:
    """The SDK gives a dump of nested Rust errors, of which the innermost says what happened."""
    quoted = _QUOTED_CAUSE.findall(str(error))
    return printable(quoted[-1] if quoted else " ".join(str(error).split()), 300)
