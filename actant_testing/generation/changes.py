"""`Changes`: makes a case out of another, going by what happened when that one was played."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any

from actant.agents import Agent
from actant.tools.task import TaskTool
from actant_testing.generation.scenarios import FEATURES, Data, Generator, tools_of
from actant_testing.generation.values import fitting
from actant_testing.record import Record

_LONGEST = 14
"""Steps, or turns of a script, that changes may add up to."""
# What would change a user's agent or its callers, rather than what happens to them.
_OF_THE_AGENT = ("media", "authority", "odd values", "bad calls", "views", "output", "tenants")
AROUND_FEATURES = tuple(each for each in FEATURES if each not in _OF_THE_AGENT)


def around(generator: Generator, scenario: Data, tools: Mapping[str, Data], subagents: list[str]) -> Data:
    """The same agent and script, with other steps slipped in or left out, other faults and another order."""
    random = generator.random
    generator = Generator(random, [each for each in AROUND_FEATURES if each in generator.features])
    steps = [step for index, step in enumerate(scenario["steps"]) if index == 0 or not generator.chance(12)]
    for _ in range(random.randrange(4)):
        steps.insert(1 + random.randrange(len(steps)), generator.step(tools, subagents))
    return {
        **scenario,
        **({"rotate_after": 1} if generator.chance(30) else {}),
        "steps": steps,
        "faults": [
            *scenario.get("faults", ()),
            *(generator.fault() for _ in range(generator.one_of((0, 0, 1, 2)))),
        ],
        "seed": generator.ordering(),
    }


def movable(family: Mapping[str, Agent], scenario: Data) -> dict[str, Data]:
    """An agent's tools as `resolutions` reads them."""
    scripted = tools_of(scenario)
    return {
        tool.name: {
            "approval": tool.approval or tool.admission or agent.admission,
            "asks": tool.asks,
            "hold": scripted.get(tool.name, {}).get("hold"),
        }
        for agent in family.values()
        for tool in agent.tools
    }


class Changes:
    """`family` has the scenario's agents by id, the root first. Only a `generated` one has its definitions changed."""

    def __init__(
        self, random: Random, data: Data, family: Mapping[str, Agent], record: Record, *, generated: bool
    ) -> None:
        self._generator = Generator(random, FEATURES if generated else AROUND_FEATURES)
        self._random, self._family, self._record, self._generated = random, family, record, generated
        self._data = copy.deepcopy(data)
        self._steps: list[Any] = self._data["steps"]
        self._tools = movable(family, data)

    def make(self) -> Data:
        changes: list[Callable[[], None]] = [
            *[self._follow_up] * 5,
            *[self._add_step] * 2,
            self._drop_step,
            self._join_steps,
            self._add_fault,
            self._reorder,
            self._cut_short,
            self._resolve_at_the_last_moment,
            self._vary_calls,
            *[self._change_a_tool, self._change_a_setting, self._repeat_a_call, self._fall_back]
            * self._generated,
        ]
        if not self._generated and self._generator.chance(60):
            self._repeat_a_call()
        if not self._generated and self._generator.chance(60):
            self._vary_calls()
        for _ in range(self._generator.one_of((1, 1, 2, 3))):
            self._random.choice(changes)()
        if self._generated:
            del self._steps[_LONGEST:]
        return self._data

    def _insert(self, step: Any) -> None:
        late = self._generator.chance(65)
        self._steps.insert(len(self._steps) if late else 1 + self._random.randrange(len(self._steps)), step)

    def _follow_up(self) -> None:
        """A step that bears on something that really came to wait or to run."""
        options = [
            *self._steps_that_apply(),
            {self._random.choice(("cancel", "cancel", "terminate")): True},
            self._generator.message(),
        ]
        self._insert(step := self._random.choice(options))
        if self._generator.chance(25, "clients"):
            self._data["faults"] = [*self._data.get("faults", ()), *self._generator.client_faults([step])]

    def _steps_that_apply(self) -> Iterator[Data]:
        first = next(iter(self._record.threads), None)
        for call in self._record.calls:
            if call.wait is None:
                continue
            where = {"tenant": call.thread.tenant} if first and call.thread.tenant != first.tenant else {}
            if call.wait.child:
                yield {"cancel": True, "agent": call.wait.child.agent_id, **where}
            else:
                yes = (
                    {"approve": call.name, "by": "lead"}
                    if call.wait.kind == "approval"
                    else {"answer": {"call": call.name, "value": "Friday"}}
                )
                yield from (yes | where, yes | where, {"reject": call.name, **where})
                runs = self._record.threads[call.thread].runs
                if own := next(run.sender.user for run in runs if run.id == call.run_id):
                    yield from (
                        {"approve": call.name, "by": by, **where} for by in (own, own.upper(), f" {own}")
                    )
            if call.wait.expires_in:
                yield {"wait": f"{call.wait.expires_in * self._random.choice((0.9, 1, 1.5)):.0f}s"}
        for effect in (*self._record.effects, *self._record.undos):
            if effect.script in ("held", "slow"):
                yield {"wait": self._random.choice(("20s", "30s", "50s"))}
            if effect.script == "held":
                yield {"release": effect.tool}

    def _add_step(self) -> None:
        self._insert(self._generator.step(self._tools, list(self._family)[1:]))

    def _drop_step(self) -> None:
        if len(self._steps) > 1:
            del self._steps[1 + self._random.randrange(len(self._steps) - 1)]

    def _join_steps(self) -> None:
        index = self._random.randrange(len(self._steps))
        pair = self._steps[index : index + 2]
        if len(pair) == 2 and not any(isinstance(step, dict) and "wait" in step for step in pair):
            self._steps[index : index + 2] = [{"together": pair}]

    def _add_fault(self) -> None:
        self._data["faults"] = [*self._data.get("faults", ()), self._generator.fault()]

    def _cut_short(self) -> None:
        """Let a run do its work and then be cancelled, so that the work must be undone."""
        turn = self._random.choice(
            [seen.turn for seen in self._record.attempts if seen.step == "run_turn"] or [1]
        )
        self._data["faults"] = [
            *self._data.get("faults", ()),
            {"cancel": "run_turn", "turn": max(turn or 1, 2)},
        ]

    def _resolve_at_the_last_moment(self) -> None:
        """A client stores a resolution and dies, too shortly before the expiry for recovery to signal it."""
        waits = [
            (c.name, c.wait) for c in self._record.calls if c.wait and c.wait.expires_in and not c.wait.child
        ]
        if waits:
            name, wait = self._random.choice(waits)
            action = self._random.choice(("approve", "reject")) if wait.kind == "approval" else "reject"
            self._steps[1:1] = [
                {"wait": f"{max((wait.expires_in or 0) - 5, 1):.0f}s"},
                {action: name},
                {"wait": "1m"},
            ]
            death = {"crash": action, "at": "effect", "wake": "never"}
            self._data["faults"] = [*self._data.get("faults", ()), death]

    def _fall_back(self) -> None:
        """The first turn goes to a fallback model, which may refuse what the agent's own takes."""
        script = self._script_of(next(iter(self._family)))
        if script and isinstance(first := script[0], dict):
            refuses = "media" if any(each.request.media for each in self._record.requests[:1]) else None
            self._data["fallback_model"] = [first | {"refuses": refuses, "repeat": 9}]
            script[0] = first | {"unavailable": 1}

    def _reorder(self) -> None:
        self._data["seed"] = self._random.randrange(10_000)

    def _change_a_tool(self) -> None:
        tools = self._spec_of(self._random.choice(list(self._family))).get("tools", {})
        if names := [name for name in tools if name != "task"]:
            tools[self._random.choice(names)] = Generator.mixed(self._random).tool()

    def _change_a_setting(self) -> None:
        self._data |= self._generator.setting()

    def _spec_of(self, agent_id: str) -> Data:
        specs = [self._data]
        if agent_id == next(iter(self._family)):
            return self._data
        for spec in specs:
            if agent_id in spec.get("subagents", {}):
                found: Data = spec["subagents"][agent_id]
                return found
            specs += spec.get("subagents", {}).values()
        made: Data = self._data.setdefault("subagents", {}).setdefault(agent_id, {})
        return made

    def _script_of(self, agent_id: str) -> list[Any]:
        """A model that is a function, or the agent's own, becomes the script of what it said."""
        spec = self._spec_of(agent_id)
        if not isinstance(given := spec.get("model"), list) or any("function" in each for each in given):
            states = (state for key, state in self._record.threads.items() if key.agent_id == agent_id)
            said = (
                each for each in next((state.messages for state in states), ()) if each.role == "assistant"
            )
            spec["model"] = [
                {
                    "say": each.content,
                    "calls": [_call(c.name, c.arguments, c.provider_id) for c in each.tool_calls],
                }
                for each in said
            ]
        script: list[Any] = spec["model"]
        return script

    def _repeat_a_call(self) -> None:
        """As a model does that has read of an error or an unknown outcome."""
        failed = [
            c for c in self._record.calls if c.result and c.result.reason in ("error", "outcome_unknown")
        ]
        if failed:
            call = self._random.choice(failed)
            run = next(run for run in self._record.threads[call.thread].runs if run.id == call.run_id)
            script = self._script_of(call.thread.agent_id)
            script.insert(run.turns_before + call.turn, {"calls": [_call(call.name, call.arguments)]})
            if call.wait and call.wait.kind == "approval":
                self._steps.append({"approve": call.name})

    def _vary_calls(self) -> None:
        """Another call, made up from its tool's schema, in a turn of its own or beside others."""
        agent = self._random.choice(list(self._family.values()))
        script = self._script_of(agent.id)
        if not agent.tools or len(script) >= _LONGEST:
            return
        tool, known = self._random.choice(agent.tools), defaultdict[str, list[Any]](list)
        for call in self._record.calls if not isinstance(tool, TaskTool) else ():
            for name, value in call.arguments.items() if isinstance(call.arguments, dict) else ():
                known[name].append(value)
        arguments = fitting(tool.parameters, self._random, known)
        made = _call(tool.name, arguments if isinstance(arguments, dict) else {})
        groups = [turn["calls"] for turn in script if isinstance(turn, dict) and turn.get("calls")]
        if groups and self._generator.chance(60):
            group = self._random.choice(groups)
            index = self._random.randrange(len(group))
            group[index : index + self._random.randrange(2)] = [made]
        else:
            script.insert(self._random.randrange(max(1, len(script))), {"calls": [made]})
        if tool.approval:
            self._steps.append({"approve": tool.name})


def _call(tool: str, arguments: Data | str, id: str = "") -> Data:
    return {"tool": tool, "raw_args" if isinstance(arguments, str) else "args": arguments} | (
        {"id": id} if id else {}
    )


def scripts_of(agent: Data) -> list[object]:
    children = agent.get("subagents", {}).values()
    return [
        script
        for script in (agent.get("model"), *(s for each in children for s in scripts_of(each)))
        if script
    ]
