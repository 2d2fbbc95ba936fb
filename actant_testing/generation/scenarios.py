"""`Generator`: scenarios from nothing.

Each case uses only some of the features. With all of them at once, an early cancellation or a refused call would
nearly always keep a case from getting as far as an expiry or an undo.
"""

from collections.abc import Collection, Mapping, Sequence
from random import Random
from typing import Any, Self, TypeVar

from actant.workflows.steps import STEPS
from actant_testing.fakes.tools import POLICIES
from actant_testing.faults.spots import CLIENT_CALLS
from actant_testing.generation import values

T = TypeVar("T")
Data = dict[str, Any]

MEDIA = {"uri": "store://photo.png", "media_type": "image/png"}
GONE = {"uri": "store://gone.pdf", "media_type": "application/pdf", "name": "gone.pdf"}
_FAKES = ("name", "email", "address", "sentence", "date_time", "pydecimal", "uuid4", "emoji")
_TOOL_NAMES = ("alpha", "beta", "gamma")
_SIGNALLING = ("finalize_run", "execute_tool", "resolve_tool", "apply_thread_cancellation")
_OTHER_TENANT = "other"

_ERRORS: tuple[Data, ...] = (
    {"raises": "it broke"},
    {"raises": "it broke"},
    {"returns": "declined", "reason": "error"},
    {"returns": "no reply", "reason": "outcome_unknown"},
)

# What each feature can add to a part of a scenario. One entry is drawn from each group that is in use.
_TOOL: dict[str, tuple[Data, ...]] = {
    "waits": (
        {"approval": "Go ahead with {n}?"},
        {"approval": "Go ahead?", "expires": "1h"},
        {"asks": "Which {n}?"},
        {"asks": "Which?", "expires": "1m"},
    ),
    "policies": tuple({"policy": each} for each in POLICIES),
    "authority": ({"scope": "pay"}, {"grant": "autopilot"}, {"grant": "autopilot"}),
    "slow": (
        {"takes": "25s"},
        {"takes": "25s"},
        {"takes": "1m", "timeout": "30s"},
        {"hold": True, "timeout": "40s"},
    ),
    "idempotent": ({"idempotent": True},),
    "unknowns": (
        {"lost": 1},
        {"lost": 1, "idempotent": True, "retries": 1},
        {"lost": 3, "idempotent": True, "retries": 2},
        {"idempotent": True, "retries": 1, "reconcile": {"returns": "found"}},
        {"lost": 1, "reconcile": {"returns": "found"}},
        {"lost": 1, "reconcile": {"returns": None}},
        {"lost": 1, "reconcile": {"raises": "cannot tell"}},
        {"reconcile": {"returns": None}},
        {"lost": 1, "idempotent": True, "retries": 1, "reconcile": {"returns": None}},
        {"lost": 3, "idempotent": True, "retries": 1, "reconcile": {"returns": None}},
        {"key": "{n}"},
    ),
    "undo": (
        {"undo": {"returns": "undone"}},
        {"undo": {"idempotent": True}},
        {"undo": {"raises": "cannot undo"}},
        {"undo": {"takes": "35s"}},
        {"undo": {"lost": 1}},
        {"undo": {"returns": "undone"}, "hold": True},
        {"undo": {"takes": "1m"}, "timeout": "30s"},
        {"irreversible": True},
    ),
    "bad calls": ({"params": {"n": "int"}}, {"params": {"n": "int"}}, {"deny": "Not allowed"}),
}
_TASK: dict[str, tuple[Data, ...]] = {
    "waits": ({"expires": "1h"}, {"expires": "1m"}, {"approval": "Delegate?"}),
    "authority": ({"scopes": ["read"]}, {"scopes": ["pay", "admin"]}),
}
_TURN: dict[str, tuple[Data, ...]] = {
    "outages": (
        {"unavailable": 1},
        {"unavailable": 2},
        {"unavailable": 3},
        {"unavailable": 3},
        {"outage": "5s"},
        {"outage": "4m"},
        {"discarded": 1},
    ),
    "slow": ({"hold": True}, {}, {}),
    "budgets": ({"repeat": 3}, {"repeat": 3}, {"stop_reason": "length"}, {"stop_reason": "interrupted"}),
    "views": ({"refuses": "media"}, {"refuses": "signature"}, {}),
}
_AGENT: dict[str, tuple[Data, ...]] = {
    "policies": tuple({"policy": each} for each in POLICIES),
    "outages": (
        {"model_attempts": 1},
        {"model_attempts": 2},
        {"model_backoff": {"first": "2s", "longest": "5s", "total": "20s"}},
        {"fallback_model": [{"say": "From the fallback.", "repeat": 9}]},
        {"fallback_model": [{"unavailable": 9, "repeat": 9}]},
    ),
    "slow": ({"model_timeout": "45s"},),
    "budgets": ({"max_turns": 1}, {"max_turns": 2}, {"max_turns": 3}, {"max_repeats": 1}, {"max_repeats": 2}),
    "views": ({"context_window": 250}, {"view": {"last_tokens": 100}}, {"view": {"summary": 100}}),
    "output": ({"output": {"n": "int"}},),
    "odd values": ({"instructions": "Be {brief}."},),
}
_SETTINGS: dict[str, tuple[Data, ...]] = {
    "rotation": ({"rotate_after": 1}, {"rotate_after": 5}),
    "gate": (
        {"gate": {"refuse_turn": 1}},
        {"gate": {"refuse_turn": 2}},
        {"gate": {"refuse_turn": 3}},
        {"gate": {"refuse_turn": 2, "raises": "the gate is broken"}},
    ),
    "handlers": ({"on_completion": {}}, {"on_completion": {}}, {"on_completion": {"raises": "it is broken"}}),
    "odd values": ({"tenant": "a/b %2F"}, {"thread": "ид/" * 60}),
}
_SENDER: dict[str, tuple[Data, ...]] = {
    "authority": (
        {"user": "u1", "scopes": ["pay", "read"]},
        {"user": "u1", "scopes": ["pay", "read"], "grant": "autopilot"},
        {"user": "u2", "scopes": ["pay", "read"], "trace": "t2"},
        {"user": "u1", "scopes": ["read"], "trace": "t1"},
        {"grant": "autopilot"},
    ),
    "queue": (
        {"id": "resent", "text": "Again"},
        {"id": "resent", "text": "Again"},
        {"id": "resent"},
        {},
        {},
        {},
    ),
    "policies": ({"user": "u1"}, {}),
    "media": ({"media": [MEDIA]}, {"media": [GONE, MEDIA]}),
    "views": ({"text": "Long. " * 60}, {"text": "Longer. " * 150}, {"media": [MEDIA]}),
}
# A feature shows most of what it does only when something goes wrong at the right place.
_PROVOCATIONS: dict[str, tuple[Data, ...]] = {
    "undo": (
        {"cancel": "run_turn", "turn": 2},
        {"cancel": "finalize_tool_group"},
        {"cancel": "execute_tool", "at": "effect"},
    ),
    "subagents": (
        {"temporal_error": "finalize_run"},
        {"temporal_error": "execute_tool"},
        {"crash": "finalize_run", "at": "effect"},
        {"cancel": "execute_tool", "at": "effect"},
        {"terminate": "finalize_run", "at": "effect"},
    ),
    "handlers": ({"store_error": "finalize_run"}, {"crash": "finalize_run", "at": "effect"}),
    "slow": ({"pause": "execute_tool"}, {"pause": "run_turn", "at": "effect"}),
    "unknowns": ({"crash": "execute_tool", "at": "effect"},),
    "idempotent": tuple({kind: "execute_tool", "at": "effect"} for kind in ("crash", "pause")),
}
_ONLY_UNDER_FAULTS = ("undo", "unknowns", "idempotent")
_UNSETTLING = ("slow", "outages", "queue", "unknowns")
_COMMON = ("waits", "slow", "undo", "cancel", "queue", "authority", "idempotent")
FEATURES = tuple(
    dict.fromkeys(
        [
            *_COMMON,
            *_TOOL,
            *_TURN,
            *_AGENT,
            *_SETTINGS,
            *_SENDER,
            "subagents",
            "errors",
            "faults",
            "tenants",
            "clients",
            "operators",
        ]
    )
)


class Generator:
    """Under Hypothesis every choice shrinks to 0, so 0 always stands for the simplest thing."""

    def __init__(self, random: Random, features: Collection[str] = FEATURES) -> None:
        self.random, self.features = random, features

    @classmethod
    def mixed(cls, random: Random) -> Self:
        """With a random few of the features."""
        return cls(
            random, {each for each in FEATURES if random.randrange(20) >= (11 if each in _COMMON else 16)}
        )

    def chance(self, percent: int, feature: str | None = None) -> bool:
        return (feature is None or feature in self.features) and self.random.randrange(100) >= 100 - percent

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.random.randrange(len(options))]

    def _traits(self, table: Mapping[str, Sequence[Data]], percent: int) -> Data:
        data: Data = {}
        for feature, options in table.items():
            if self.chance(percent, feature):
                data |= self.one_of(options)
        return data

    def text(self) -> str:
        return self.one_of(values.ODD_TEXTS if self.chance(40, "odd values") else values.sentences())

    def value(self) -> object:
        return self.one_of(values.ODD_VALUES) if self.chance(40, "odd values") else self.text()

    def outcome(self) -> Data:
        if self.chance(40, "errors"):
            return self.one_of(_ERRORS)
        if self.chance(30, "media"):
            return {"media": [self.one_of((MEDIA, GONE))]} | self.one_of(({}, {"returns": ""}))
        if self.chance(30, "odd values") or self.chance(30, "views"):
            return self.one_of(({"bytes": 5000}, {"fake": self.one_of(_FAKES)}))
        return {"returns": self.value()}

    def tool(self) -> Data:
        return self._traits(_TOOL, 65) | self.outcome()

    def arguments(self) -> Data:
        """Under `args` or, broken, under `raw_args`."""
        if self.chance(15, "bad calls"):
            return {"raw_args": self.one_of(values.BROKEN_ARGUMENTS)}
        if self.chance(20, "bad calls") or self.chance(30, "odd values"):
            return {"args": {"n": self.one_of((*values.ODD_VALUES, "\ud800", "x" * 3000))}}
        return {"args": {"n": 1 + self.random.randrange(5)}}

    def call(self, tools: Sequence[str], subagents: Sequence[str] = ()) -> Data:
        named = {"id": self.one_of(values.ODD_IDS)} if self.chance(80, "odd values") else {}
        if subagents and self.chance(35):
            return task(self.one_of(subagents)) | named
        return {
            "tool": "missing" if self.chance(10, "bad calls") else self.one_of(tools),
            **named,
            **self.arguments(),
        }

    def turn(self, tools: Sequence[str], subagents: Sequence[str] = ()) -> Data:
        if self.chance(85):
            calls = [self.call(tools, subagents) for _ in range(self.one_of((1, 1, 1, 2, 2, 3)))]
            return {"calls": calls} | self._traits(_TURN, 15)
        return self._reply()

    def _reply(self) -> Data:
        return {"say": '{"n": 1}' if self.chance(60, "output") else self.text()} | self._traits(_TURN, 45)

    def agent(self, depth: int = 2, name: str = "") -> Data:
        """`tools`, `model` and perhaps `subagents`, nested at most `depth` deep."""
        names = [f"{name}{tool}" for tool in _TOOL_NAMES[: 1 + self.random.randrange(1 if name else 3)]]
        delegates = depth > 0 and self.chance(25 if name else 100, "subagents")
        children = [f"{name}sub{number}_" for number in range(self.one_of((1, 1, 2)) if delegates else 0)]
        turns = [self.turn(names, children) for _ in range(1 if name else self.one_of((1, 1, 1, 2, 3)))]
        agent: Data = {"tools": {tool: self.tool() for tool in names}, "model": [*turns, self._reply()]}
        if name and self.chance(50):  # a subagent that ends at once is never cancelled or outwaited
            agent["tools"][names[0]] = {"takes": "25s"} | agent["tools"][names[0]]
        if children:
            agent["subagents"] = {child: self.agent(depth - 1, child) for child in children}
            agent["model"].insert(0, {"calls": [task(child) for child in children]})
            if traits := self._traits(_TASK, 60):
                agent["tools"]["task"] = traits
        return agent | self._traits(_AGENT, 60)

    def _chain(self, levels: int) -> Data:
        """Subagents that go one level past the limit."""
        child = f"level{levels}"
        script = [{"calls": [task(child)]}, {"say": child}]
        return (
            {"subagents": {child: self._chain(levels - 1)}, "model": script}
            if levels
            else {"model": ["Deep."]}
        )

    def message(self) -> Data:
        return {"send": {"text": self.text()} | self._traits(_SENDER, 70)}

    def step(self, tools: Mapping[str, Data], subagents: Sequence[str] = ()) -> Any:
        """A message, a resolution, a cancellation, a crash, a wait, or several together."""
        if self.chance(10, "operators"):  # a queue is cancelled behind a run that has lost its workflow
            return {"together": [{"terminate": True}, self.message(), self.message(), {"cancel": True}]}
        if self.chance(20):
            return {"together": [self.action(tools, subagents) for _ in range(self.one_of((2, 2, 3)))]}
        if self.chance(25, "slow") or self.chance(15, "waits"):
            return self.wait()
        return self.action(tools, subagents)

    def wait(self) -> Data:
        return {"wait": self.one_of(("20s", "30s", "50s", "2m", "6m", "59m", "2h", "3d"))}

    def action(self, tools: Mapping[str, Data], subagents: Sequence[str] = ()) -> Any:
        step: Data
        if self.chance(30, "cancel"):
            step = {"cancel": True} | self._whose(subagents)
        elif self.chance(35, "operators"):
            step = {self.one_of(("terminate", "cancel_workflow")): True} | self._whose(subagents)
        elif self.chance(20, "faults"):
            step = {"crash": True}
        elif (moves := resolutions(tools)) and not self.chance(50 if "queue" in self.features else 15):
            step = self.one_of(moves)
        else:
            step = {"release": "model"} if self.chance(15, "slow") else self.message()
        return step | {"tenant": _OTHER_TENANT} if self.chance(40, "tenants") else step

    def _whose(self, subagents: Sequence[str]) -> Data:
        return {"agent": self.one_of(subagents)} if subagents and self.chance(45) else {}

    def fault(self) -> Data:
        """At a named place. `explore` also strikes the finer points that it finds by playing."""
        moment = {"at": self.one_of(("start", "effect", "end"))}
        if self.chance(15, "clients"):
            return self._client_fault(self.one_of(CLIENT_CALLS))
        if self.chance(25, "outages"):
            return {"store_error": self.one_of((*STEPS,)), "lasts": self.one_of(("1m", "8m", "30m"))} | moment
        if self.chance(15, "operators"):
            return {"wrong_database": self.one_of((*STEPS,)), "times": self.one_of((1, 1, 2, 10))}
        if self.chance(10, "subagents"):
            return {"temporal_error": self.one_of(_SIGNALLING)} | moment
        kind = (
            "terminate"
            if self.chance(25, "operators")
            else self.one_of(("crash", "store_error", "pause", "cancel"))
        )
        extras: tuple[Data, ...] = (
            {},
            {},
            {"times": 2},
            {"times": 11},
            {"turn": 2},
            {"wake": "end"},
            {"wake": "retry"},
            {"wake": "interrupted"},
        )
        step = self.one_of((*STEPS, "execute_tool", "execute_tool"))
        return {kind: step} | moment | self.one_of(extras)

    def client_faults(self, steps: Sequence[Data]) -> list[Data]:
        """One for one of these steps, if any is a client's call."""
        places = [place for step in steps for place in CLIENT_CALLS if place in step]
        return [self._client_fault(self.one_of(places))] if places else []

    def _client_fault(self, place: str) -> Data:
        kind = self.one_of(("crash", "temporal_error", *(("store_error",) if place != "cancel" else ())))
        at, wake = (
            self.one_of(("effect", "effect", "start", "end")),
            self.one_of(("settled", "retry", "never")),
        )
        return {kind: place, "at": at, "wake": wake}

    def ordering(self) -> int:
        """A scenario's `seed`."""
        return self.random.randrange(10_000) if self.chance(60) else 0

    def scenario(self) -> Data:
        agent = self._chain(6) if self.chance(2, "subagents") else self.agent()
        tools, subagents = tools_of(agent), subagents_of(agent)
        steps = [self.message() for _ in range(self.one_of((1, 2, 3, 3)) if "queue" in self.features else 1)]
        if len(steps) > 1 and self.chance(50):
            steps = [{"together": steps}]
        if subagents and self.chance(35):
            how = "terminate" if self.chance(50, "operators") else "cancel"
            steps.append({how: True, "agent": self.one_of(subagents)})
        if "tenants" in self.features:
            steps.append(self.message() | {"tenant": _OTHER_TENANT})
        steps += [self.step(tools, subagents) for _ in range(self.random.randrange(5))]
        faults = [self.fault() for _ in range(self.random.randrange(3) if "faults" in self.features else 0)]
        if "clients" in self.features:
            faults += self.client_faults(steps[1:] if self.chance(60) else steps)
        faults += [
            self.one_of(each)
            for name, each in _PROVOCATIONS.items()
            if self.chance(50 if name in _ONLY_UNDER_FAULTS else 20, name)
        ]
        return self._framed(agent, steps, faults)

    def calm_scenario(self) -> Data:
        """No fault strikes, no time passes and people answer, so that it can be played without the harness too."""
        wanted = {each for each in ("waits", "undo") if self.chance(70)}
        calm = Generator(self.random, {*self.features, *wanted} - {*_UNSETTLING})
        agent = calm.agent()
        answers = [
            {"answer": {"call": name, "value": "Friday"}}
            if tool.get("asks")
            else {"approve": name, "by": "lead"}
            for name, tool in tools_of(agent).items()
            if resolutions({name: tool}) or "policy" in agent
        ]
        for tool in tools_of(agent).values():
            tool.pop("takes", None)
            tool.pop("hold", None)
        moves = resolutions(tools_of(agent))
        steps = [calm.message(), *([calm.one_of(moves)] if moves else []), *answers * 3]
        steps += [calm.message() for _ in range(calm.one_of((0, 1, 1, 2)))]
        return calm._framed(agent, steps, [])

    def _framed(self, agent: Data, steps: list[Data], faults: list[Data]) -> Data:
        return {
            **agent,
            **self._traits(_SETTINGS, 100),
            **({"missing_media": [GONE["uri"]]} if "media" in self.features else {}),
            "steps": steps,
            "faults": faults,
            "seed": self.ordering(),
            "lenient": True,
            "unharnessed": True,
        }

    def setting(self) -> Data:
        """Something to lay over a scenario's top level."""
        return self.one_of(self.one_of([*_AGENT.values(), *_SETTINGS.values()]))


def task(agent: str) -> Data:
    return {"tool": "task", "args": {"agent": agent, "message": f"Work, {agent}."}}


def resolutions(tools_by_name: Mapping[str, Data]) -> list[Any]:
    """The steps that could move these tools on."""
    found: list[Any] = []
    for name, tool in tools_by_name.items():
        if tool.get("approval") or tool.get("policy") in ("require_approval", "another_person"):
            found += [{"approve": name, "by": by} for by in ("lead", "U1")]
            found += [{"approve": name}, {"reject": {"call": name, "reason": "Too much"}}]
            found += [{"approve": name, "by": "lead"}, {"answer": {"call": name, "value": "Yes"}}]
        if tool.get("asks"):
            found += [
                {"answer": {"call": name, "value": value}} for value in ("Friday", "Friday", "Monday", 0)
            ]
            found += [{"reject": name}, {"approve": name}]
        if tool.get("hold"):
            found.append({"release": name})
    return found


def tools_of(agent: Data) -> dict[str, Data]:
    """Its subagents' too."""
    below = {
        name: tool for child in agent.get("subagents", {}).values() for name, tool in tools_of(child).items()
    }
    return below | dict(agent.get("tools", {}))


def subagents_of(agent: Data) -> list[str]:
    children = agent.get("subagents", {})
    return [each for name, child in children.items() for each in (name, *subagents_of(child))]
