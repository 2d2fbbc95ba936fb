"""Hypothesis strategies for scenarios and their parts. Each gives plain data, as a scenario file would hold it.

Play one with `await play(Scenario.from_data(data), "sim", searching=True)`.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from hypothesis import strategies as st

from actant.workflows.steps import STEPS
from actant_testing.fakes.values import fake
from actant_testing.faults import FAULT_KINDS

Data = dict[str, Any]

_ODD_TEXTS = (
    "",
    " ",
    "\x00",
    "a\x00b",
    "\ud800",
    "null",
    "no",
    "42",
    "{x}",
    "[red]x[/red]",
    "\x1b[2J",
    "שלום 👩‍👩‍👧",
    "a\r\nb",
)
_ODD_IDS = ("", "same", "same", "call:1", "x" * 300, "\x00", "ид", "model", "../..")
_ODD_VALUES: tuple[object, ...] = (
    None,
    0,
    -1.5,
    True,
    float("nan"),
    10**30,
    [],
    {"a": [1, {"b": None}]},
    {"\x00": "\ud800"},
)
_BROKEN_ARGUMENTS = ('{"n": 1', "[]", "null", '{"n": NaN}', "\x00", "")
_PROVIDERS = ("name", "email", "address", "sentence", "date_time", "pydecimal", "uuid4", "emoji")
_MEDIA = {"uri": "store://photo.png", "media_type": "image/png"}
_TOOL_NAMES = ("alpha", "beta", "gamma", "delta")

# How a tool is declared. Whole declarations are drawn, which is quick and makes rare pairings common.
_DECLARATIONS: tuple[Data, ...] = (
    {},
    {"idempotent": True},
    {"approval": "Go ahead with {n}?"},
    {"approval": "Go ahead?", "expires": "1d"},
    {"approval": "Go ahead?", "idempotent": True, "grant": "autopilot"},
    {"asks": "Which?"},
    {"asks": "Which?", "expires": "1h"},
    {"hold": True, "timeout": "7m"},
    {"hold": True, "idempotent": True},
    {"params": {"n": "int"}},
    {"scope": "pay"},
    {"deny": "Not allowed"},
)
_REVERSALS: tuple[Data, ...] = (
    {},
    {},
    {"undo": {"returns": "undone"}},
    {"undo": {"idempotent": True}},
    {"undo": {"raises": "cannot undo"}},
    {"irreversible": True},
)
_SENDERS: tuple[Data, ...] = (
    {},
    {},
    {"id": "resent"},
    {"user": "u1", "scopes": ["pay"]},
    {"user": "u2", "grant": "autopilot"},
    {"media": [_MEDIA]},
)
_TASKS: tuple[Data, ...] = ({}, {}, {"task": {"expires": "2d"}}, {"task": {"approval": "Delegate?"}})
_TURN_TROUBLES: tuple[Data, ...] = (
    *({},) * 7,
    {"unavailable": 1},
    {"unavailable": 3},
    {"hold": True},
    {"repeat": 3},
)
_SETTINGS: tuple[Data, ...] = (
    *({},) * 4,
    {"rotate_after": 1},
    {"rotate_after": 5},
    {"max_turns": 2},
    {"gate": {"refuse_turn": 1}},
    {"gate": {"refuse_turn": 2}},
    {"tenant": "a/b %2F"},
    {"on_completion": {"raises": "the handler is broken"}},
)


@cache
def texts() -> st.SearchStrategy[str]:
    """Faker's prose, and the texts that break things."""
    return st.sampled_from([*(fake("sentence", seed) for seed in range(20)), *_ODD_TEXTS])


@cache
def values() -> st.SearchStrategy[Any]:
    return texts() | st.sampled_from(_ODD_VALUES)


@cache
def provider_ids() -> st.SearchStrategy[str]:
    """Empty, repeated, long and unprintable, as providers have given them."""
    return st.sampled_from(_ODD_IDS)


@cache
def outcomes() -> st.SearchStrategy[Data]:
    fixed: list[Data] = [
        {},
        {"raises": "it broke"},
        {"bytes": 5000},
        {"media": [_MEDIA]},
        *({"fake": name} for name in _PROVIDERS),
    ]
    return st.sampled_from(fixed) | values().map(lambda value: {"returns": value})


@cache
def tools() -> st.SearchStrategy[Data]:
    parts = st.tuples(st.sampled_from(_DECLARATIONS), st.sampled_from(_REVERSALS), outcomes())
    return parts.map(lambda each: each[0] | each[1] | each[2])


@cache
def arguments() -> st.SearchStrategy[Data]:
    """Under `args` or, broken, under `raw_args`."""
    good: list[Data] = [{"args": {"n": n}} for n in range(1, 25)]
    odd = [{"args": {"n": value}} for value in (*_ODD_VALUES, "\ud800", "x" * 3000)]
    return st.sampled_from([*good, *odd, *({"raw_args": text} for text in _BROKEN_ARGUMENTS)])


def _task(agent: str) -> Data:
    return {"tool": "task", "args": {"agent": agent, "message": f"Work, {agent}."}}


@cache
def calls(tool_names: tuple[str, ...], subagents: tuple[str, ...] = ()) -> st.SearchStrategy[Data]:
    tasks = [_task(name) for name in subagents]
    targets = st.sampled_from([*({"tool": name} for name in tool_names * 4), *tasks * 4, {"tool": "missing"}])
    parts = st.tuples(targets, provider_ids(), arguments())
    return parts.map(lambda each: {**each[0], "id": each[1], **({} if "args" in each[0] else each[2])})


@cache
def turns(tool_names: tuple[str, ...], subagents: tuple[str, ...] = ()) -> st.SearchStrategy[Data]:
    group = st.lists(calls(tool_names, subagents), min_size=1, max_size=4).map(lambda each: {"calls": each})
    content = st.one_of(group, group.map(dict), texts().map(lambda text: {"say": text}))
    return st.tuples(content, st.sampled_from(_TURN_TROUBLES)).map(lambda each: each[0] | each[1])


@st.composite
def agents(draw: st.DrawFn, *, depth: int = 2, name: str = "") -> Data:
    """`tools`, `model` and perhaps `subagents`, nested at most `depth` deep."""
    names = tuple(f"{name}{tool}" for tool in _TOOL_NAMES[: draw(st.integers(1, 2 if name else 4))])
    children = [
        f"{name}sub{number}_" for number in range(draw(st.sampled_from((0, 0, 0, 1, 2))) if depth else 0)
    ]
    agent: Data = {
        "tools": {tool: draw(tools()) for tool in names},
        "model": draw(st.lists(turns(names, tuple(children)), min_size=1, max_size=2 if name else 4)),
    }
    if children:
        agent["subagents"] = {child: draw(agents(depth=depth - 1, name=child)) for child in children}
        agent["tools"] |= draw(st.sampled_from(_TASKS))
        if draw(st.booleans()):  # left to chance, few runs would get as far as a subagent's subagent
            agent["model"].insert(0, {"calls": [_task(child) for child in children]})
    return agent


@cache
def messages() -> st.SearchStrategy[Data]:
    return st.tuples(texts(), st.sampled_from(_SENDERS)).map(
        lambda each: {"send": {"text": each[0], **each[1]}}
    )


def resolutions(tools_by_name: Mapping[str, Data]) -> list[Any]:
    """The steps that could move these tools on."""
    found: list[Any] = []
    for name, tool in tools_by_name.items():
        found += [{"approve": name}, {"approve": name}, {"reject": name}] if tool.get("approval") else []
        found += (
            [{"answer": {"call": name, "value": value}} for value in ("Friday", 0)]
            if tool.get("asks")
            else []
        )
        found += [{"release": name}] if tool.get("hold") else []
    return found


def steps(tools_by_name: Mapping[str, Data]) -> st.SearchStrategy[Any]:
    """One step: a message, a resolution, a cancellation, a crash, a wait, or several together."""
    instant = messages() | st.sampled_from(
        [*resolutions(tools_by_name) * 2, "cancel", "crash", {"release": "model"}]
    )
    waits = st.sampled_from([{"wait": span} for span in ("5m", "2h", "3d")])
    together = st.lists(instant, min_size=2, max_size=3).map(lambda each: {"together": each})
    return st.one_of(instant, instant.map(lambda step: step), waits, together)


@cache
def faults() -> st.SearchStrategy[Data]:
    """At the named places. `explore` also strikes the finer points that it finds by playing."""
    placed: list[Data] = [
        {kind: step, "at": at} for kind in FAULT_KINDS for step in STEPS for at in ("start", "effect", "end")
    ]
    extras: st.SearchStrategy[Data] = st.sampled_from(
        ({}, {}, {"times": 2}, {"turn": 2}, {"wake": "end"}, {"wake": "retry"})
    )
    return st.tuples(st.sampled_from(placed), extras).map(lambda each: each[0] | each[1])


@cache
def orderings() -> st.SearchStrategy[int]:
    """A scenario's `seed`. It shrinks to 0, under which events go oldest first."""
    return st.integers(0, 10_000)


def _all_tools(agent: Data) -> dict[str, Data]:
    below = {
        name: tool
        for child in agent.get("subagents", {}).values()
        for name, tool in _all_tools(child).items()
    }
    return below | dict(agent.get("tools", {}))


@st.composite
def scenarios(draw: st.DrawFn) -> Data:
    """A whole scenario, from nothing."""
    agent = draw(agents())
    return {
        **agent,
        **draw(st.sampled_from(_SETTINGS)),
        "steps": [draw(messages()), *draw(st.lists(steps(_all_tools(agent)), max_size=7))],
        "faults": draw(st.lists(faults(), max_size=2)),
        "seed": draw(orderings()),
        "lenient": True,
    }


@st.composite
def scenarios_around(
    draw: st.DrawFn, scenario: Data, tools_by_name: Mapping[str, Data] | None = None
) -> Data:
    """The same agent and script, with other steps slipped in or left out, other faults and another order."""
    given: Sequence[Any] = scenario["steps"]
    changed = [step for index, step in enumerate(given) if index == 0 or draw(st.integers(0, 7)) < 7]
    for step in draw(st.lists(steps(tools_by_name or _all_tools(scenario)), max_size=4)):
        changed.insert(draw(st.integers(1, len(changed))), step)
    return {
        **scenario,
        **draw(st.sampled_from(({}, {}, {"rotate_after": 1}))),
        "steps": changed,
        "faults": [*scenario.get("faults", ()), *draw(st.lists(faults(), max_size=2))],
        "seed": draw(orderings()),
    }
