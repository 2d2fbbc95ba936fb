"""`@tool`, `TaskTool` and `Agent`: the schemas that they make, and the definitions that they refuse."""

import functools
from datetime import date, timedelta
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from actant import Agent, AgentRunner, Hooks, TaskTool, ToolContext, tool
from actant.durations import format_seconds, to_seconds
from actant.errors import DefinitionError, InvalidArgumentsError

GOOGLE = "Send money back.\n\nOnly for paid orders.\n\nArgs:\n    order: The order's number.\n"
SPHINX = "Send money back.\n\nOnly for paid orders.\n\n:param order: The order's number.\n"
NUMPY = (
    "Send money back.\n\nOnly for paid orders.\n\nParameters\n----------\norder\n    The order's number.\n"
)


def refund(order: str, amount: int = 1):
    return f"{amount} for {order}"


@pytest.mark.parametrize("docstring", [GOOGLE, SPHINX, NUMPY], ids=["google", "sphinx", "numpy"])
def test_the_schema_comes_from_the_annotations_and_the_docstring(docstring):
    async def issue_refund(order: str, ctx: ToolContext, amount: Annotated[int, Field(gt=0)] = 1): ...

    issue_refund.__doc__ = docstring
    made = tool(issue_refund)

    assert (made.name, made.description) == ("issue_refund", "Send money back.\n\nOnly for paid orders.")
    assert made.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["order"],
        "properties": {
            "order": {"type": "string", "description": "The order's number."},
            "amount": {"type": "integer", "default": 1, "exclusiveMinimum": 0},
        },
    }


class Size(Enum):
    SMALL = "small"


class Address(BaseModel):
    city: str


def test_arguments_reach_the_body_as_the_types_that_it_declares():
    @tool
    def ship(
        size: Size, to: Address, on: date, by: Literal["air"], json: list[int], _id: str | None = None
    ): ...

    given = {"size": "small", "to": {"city": "Oslo"}, "on": "2025-01-02", "by": "air", "json": [1, 2.0]}
    assert ship.validate(given) == {
        "size": Size.SMALL,
        "to": Address(city="Oslo"),
        "on": date(2025, 1, 2),
        "by": "air",
        "json": [1, 2],
        "_id": None,
    }


@pytest.mark.parametrize("amount", ["5", True, 1.5, None, [1]])
def test_nothing_but_a_whole_number_passes_for_an_int(amount):
    with pytest.raises(InvalidArgumentsError, match=r"^amount: "):
        tool(refund).validate({"order": "A1", "amount": amount})


@pytest.mark.parametrize(
    "hint", [ToolContext, "ToolContext", ToolContext | None, Annotated[ToolContext, "who calls"]], ids=str
)
def test_the_model_can_never_supply_the_context(hint):
    def whoami(ctx): ...

    whoami.__annotations__ = {"ctx": hint}
    assert tool(whoami).parameters["properties"] == {}
    with pytest.raises(InvalidArgumentsError, match="ctx: no such argument"):
        tool(whoami).validate({"ctx": {"tenant": "other"}})


def test_a_return_type_that_only_the_type_checker_imports_does_no_harm():
    def find(order: "str") -> "Order": ...  # noqa: F821

    assert tool(find).parameters["properties"] == {"order": {"type": "string"}}


def test_a_partial_keeps_what_it_binds_from_the_model():
    def find(order: str, *, database: object):
        """Look an order up."""

    made = tool(functools.partial(find, database=object()))
    assert (made.name, made.description) == ("find", "Look an order up.")
    assert list(made.parameters["properties"]) == ["order"]


class Shop:
    limit: int = 5

    async def find(self, order: str): ...

    async def __call__(self, order: str): ...


@pytest.mark.parametrize("function", [Shop().find, Shop()], ids=["method", "object"])
def test_a_bound_method_or_a_callable_object_makes_a_tool(function):
    made = tool(function, name="find")
    assert made.parameters["properties"] == {"order": {"type": "string"}}
    assert made.interruptible


def test_a_tool_can_still_be_called_as_its_function():
    assert tool(refund, approval=True)("A1", amount=2) == "2 for A1"


def starred(*orders: str): ...
def unknown_type(order: "Order"): ...  # noqa: F821
def opaque(shop: Shop): ...
def untyped_context(order: str, ctx): ...
def other_argument(booking: str): ...


def generator(order: str):
    yield order


async def async_generator(order: str):
    yield order


support = Agent(id="support")

BAD = {
    "no option 'aproval'.*approval": lambda: tool(aproval="Sure?"),
    "no parameter 'amont'.*amount": lambda: tool(refund, approval="Refund {amont}?"),
    "malformed": lambda: tool(refund, asks="Which {order?"),
    "both approval and asks": lambda: tool(refund, approval=True, asks="Which?"),
    "approval of refund must be text": lambda: tool(refund, approval=lambda: True),
    "asks of refund must be text": lambda: tool(refund, asks=True),
    "admission of refund must be a function": lambda: tool(refund, admission="admins"),
    "idempotent of refund must be True or False": lambda: tool(refund, idempotent="no"),
    "not a duration": lambda: tool(refund, timeout="soon"),
    "None is not a duration": lambda: tool(refund, timeout=None),
    "longer than zero": lambda: tool(refund, expires=0),
    "cannot name a tool": lambda: tool(refund, name="issue refund"),
    "'<lambda>' cannot name": lambda: tool(lambda: None),
    "needs a function, not 'refund'": lambda: tool("refund"),
    "already a tool": lambda: tool(refund, undo=tool(refund)),
    "no parameter 'booking'": lambda: tool(refund, undo=other_argument),
    "undo and be irreversible": lambda: tool(refund, undo=refund, irreversible=True),
    "by name": lambda: tool(starred),
    "'Order' is not defined": lambda: tool(unknown_type),
    "JSON cannot carry": lambda: tool(opaque),
    "ctx: ToolContext": lambda: tool(untyped_context),
    "bound method": lambda: tool(Shop.find),
    "^generator yields": lambda: tool(generator),
    "async_generator yields": lambda: tool(async_generator),
    "at least one agent": lambda: TaskTool([]),
    "agents of a TaskTool are a list": lambda: TaskTool("support"),
    "are a list, not Agent": lambda: TaskTool(support),
    "scopes of a TaskTool are a list": lambda: TaskTool([support], scopes="read"),
    "a subagent's id": lambda: TaskTool([""]),
    "an agent's id": lambda: Agent(id=" "),
    "decorate it with @tool": lambda: Agent(id="a", tools=[refund]),
    "tools of a are a list": lambda: Agent(id="a", tools=tool(refund)),
    "two tools named refund": lambda: Agent(id="a", tools=[tool(refund)] * 2),
    "provider object": lambda: Agent(id="a", model="gpt-5"),
    "instructions of a must be text": lambda: Agent(id="a", instructions=["Help."]),
    "more than zero": lambda: Agent(id="a", max_turns=0),
    "max_turns of a must be a whole number": lambda: Agent(id="a", max_turns="3"),
    "two different agents": lambda: AgentRunner(Agent(id="support", tools=[TaskTool([support])]), tenant="t"),
    "agent must be of the type Agent": lambda: AgentRunner("support", tenant="t"),
    "approve of a runner must be a function": lambda: AgentRunner(support, tenant="t", approve=True),
    "a method publish": lambda: Hooks(sink=print),
    "on_completion are a list": lambda: Hooks(on_completion=print),
}


@pytest.mark.parametrize("complaint", BAD)
def test_a_bad_definition_is_refused_with_its_cause(complaint):
    with pytest.raises(DefinitionError, match=complaint):
        BAD[complaint]()


@pytest.mark.parametrize(
    "written", ["1h30m", "90 minutes", "1 hour and 30 min", "1.5H", 5400, timedelta(0, 5400)]
)
def test_a_duration_is_read_as_people_write_it(written):
    assert format_seconds(to_seconds(written)) == "1h30m"


@pytest.mark.parametrize("written", ["", "1h30", "3 months", "-1s", True, float("nan"), "300 weeks"])
def test_an_unclear_or_endless_duration_is_refused(written):
    with pytest.raises(DefinitionError):
        to_seconds(written)
