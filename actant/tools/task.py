"""`TaskTool`: hands work to a subagent, and waits for its last reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Protocol

from actant.checks import listed
from actant.durations import Duration, to_seconds
from actant.errors import DefinitionError
from actant.identity import check_id
from actant.tools.definition import Tool
from actant.tools.signature import Arguments


class Subagent(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def description(self) -> str: ...


@dataclass(frozen=True)
class Delegation:
    agents: tuple[Subagent | str, ...]
    scopes: frozenset[str] | None


class TaskTool(Tool):
    """Each call starts a thread of one of `agents`, given as agents or as ids for the worker to resolve.

    The child acts for the parent's tenant and user. `scopes` narrows the parent's scopes, never widens them.
    """

    delegation: Delegation

    def __init__(
        self,
        agents: Iterable[Subagent | str],
        *,
        name: str = "task",
        expires: Duration | None = None,
        scopes: Iterable[str] | None = None,
    ) -> None:
        allowed = None if scopes is None else frozenset(listed("the scopes of a TaskTool", scopes, str))
        delegation = Delegation(listed("the agents of a TaskTool", agents), allowed)
        described = {}
        for agent in delegation.agents:
            agent_id: Any = getattr(agent, "id", agent)
            check_id("a subagent's id", agent_id)
            described[agent_id] = getattr(agent, "description", "")
        if not described:
            raise DefinitionError("a TaskTool needs at least one agent")
        arguments = _arguments(tuple(described))
        lines = (f"- {agent}: {text}" if text else f"- {agent}" for agent, text in described.items())
        super().__init__(
            name=name,
            description="\n".join(
                ["Give a task to another agent and get its final reply. The agents:", *lines]
            ),
            parameters=arguments.schema,
            validator=arguments,
            expires=None if expires is None else to_seconds(expires),
        )
        object.__setattr__(self, "delegation", delegation)


@lru_cache(maxsize=256)
def _arguments(agent_ids: tuple[str, ...]) -> Arguments:
    choice: Any = Literal[agent_ids]
    notes = {"message": "The whole task: the agent sees nothing else."}
    return Arguments("task", {"agent": (choice, ...), "message": (str, ...)}, notes)
