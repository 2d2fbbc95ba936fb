"""`Harness`: the Python vocabulary of a test. Scenario files are played through it too."""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, Unpack, cast

from actant.agents import Agent, with_subagents
from actant.durations import Duration, format_seconds, to_seconds
from actant.errors import NotFoundError
from actant.identity import ThreadKey
from actant.limits import ROTATE_AFTER_STEPS
from actant.providers import ModelProvider
from actant.runtime.activities import Services
from actant.runtime.events import EventHub
from actant.runtime.hooks import Hooks
from actant.runtime.stores import MemoryStores, Stores, queries
from actant.runtime.stores.protocols import ListingStores
from actant.suggesting import nearest
from actant.tools.context import point_listener
from actant.tools.definition import Tool
from actant_testing import bodies
from actant_testing.bodies.tasks import unheard_error
from actant_testing.definitions import Declared
from actant_testing.engines import Engines
from actant_testing.engines.protocol import EngineFailure, RemoteSteps
from actant_testing.errors import WARNING_POLICY, HarnessFailure, SetupError
from actant_testing.faults import Fault, FaultKind, Narrowing
from actant_testing.record import Record, Violation
from actant_testing.simulator.choices import Choices
from actant_testing.subjects.agent import invariants
from actant_testing.subjects.agent.awaiting import Actions, action
from actant_testing.subjects.agent.client import HarnessClient
from actant_testing.subjects.agent.client_ports import ClientPorts
from actant_testing.subjects.agent.expectations import ThreadView
from actant_testing.subjects.agent.guard import forbid_real_providers
from actant_testing.subjects.agent.holds import Holds
from actant_testing.subjects.agent.ports import WorkerPorts
from actant_testing.subjects.agent.probes import Probes
from actant_testing.subjects.agent.recovery import Recovery
from actant_testing.subjects.agent.result import Played
from actant_testing.subjects.agent.scheduler import AttemptScheduler
from actant_testing.subjects.agent.thread import HarnessThread
from actant_testing.subjects.agent.writes import warn_of_writes
from actant_testing.verdicts import is_assertion, show_warnings

Invariant = Callable[[Record], object]

_SET_BEFORE_THE_START = ("engine", "seed", "choices", "rotate_after", "patience", "virtual_time", "http")


class _Later:
    """Lets a plain method be awaited as well."""

    def __init__(self, action: Callable[[], Awaitable[None]]) -> None:
        self._action = action

    def __await__(self) -> Generator[Any, None, None]:
        return self._action().__await__()


class Harness:
    """Under pytest, use the `harness` fixture. Elsewhere, `async with Harness()` checks the invariants at its end.

    `seed` orders concurrent events; with 0 they go oldest first. `patience` is how many real seconds a tool or
    the engine may take over one move. Set any option before the first `thread`.
    """

    def __init__(
        self,
        engine: str = "time-skipping",
        *,
        seed: int = 0,
        rotate_after: int = ROTATE_AFTER_STEPS,
        patience: float = 30.0,
        engines: Engines | None = None,
        strict: bool | None = None,
        virtual_time: bool = False,
    ) -> None:
        self.engine, self.seed, self.rotate_after, self.patience = engine, seed, rotate_after, patience
        self.strict = WARNING_POLICY.strict if strict is None else strict
        """Whether warnings are failures."""
        self.virtual_time = virtual_time
        """Whether users' code sleeps, times out and reads the time on the virtual clock."""
        self.http: Mapping[str, bodies.Route] = {}
        """Scripted services, by route."""
        self.safe_to_repeat: list[str] = []
        """Routes and commits that the warnings about writes leave alone."""
        self.clean_run: Record | None = None
        """The record of the same test with no fault, against which a missing write shows."""
        self.choices: Sequence[int] | None = None
        """The order of concurrent events, as `record.choices` had it. It overrides the seed's."""
        self.allow_real_model = False
        self.invariants: list[Invariant] = []
        """The test's own: each gets the record and raises `AssertionError`."""
        self.lenient = False
        """For searches: a script may run out, and an action that no longer applies is skipped."""
        self.check_expectations = True
        self.repeat_command = ""
        self.holds = Holds()
        self._engines, self._owns_engines = engines or Engines(), engines is None
        self._actions = Actions()
        self._started_with: dict[str, object] = {}
        self._faults: list[Fault] = []
        self._scheduler: AttemptScheduler | None = None
        self._stores: Stores = MemoryStores()
        self._hubs: dict[ThreadKey, EventHub] = {}
        self._clients: list[HarnessClient] = []
        self._tool_names: set[str] = set()
        self._published = 0
        self._together = 0
        self._broken = False
        self._finished = False
        self._cleanup = contextlib.ExitStack()

    @property
    def scheduler(self) -> AttemptScheduler:
        if self._scheduler is None:
            raise SetupError("start with `thread = await harness.thread(agent, model=...)`")
        return self._scheduler

    world = scheduler
    """The released name."""

    @property
    def closed(self) -> bool:
        return self._scheduler is None or self._scheduler.closed

    @property
    def record(self) -> Record:
        return self._scheduler.observer.record if self._scheduler else Record(self.engine)

    async def thread(
        self,
        agent: Agent,
        *,
        model: ModelProvider | None = None,
        models: Mapping[str, ModelProvider] | None = None,
        tools: Sequence[Tool] = (),
        hooks: Hooks | None = None,
        tenant: str = "test",
        thread_id: str | None = None,
        allow_real_model: bool = False,
    ) -> HarnessThread:
        """Open a thread of `agent`, whose model is replaced by `model` and whose subagents' by `models`.

        Each of `tools` replaces the agent's tool of that name, or is added.
        """
        if not isinstance(agent, Agent):
            raise SetupError(f"a thread needs an Agent, not {agent!r}")
        scheduler = self._scheduler or await self._start()
        self.allow_real_model |= allow_real_model
        key = ThreadKey(tenant, agent.id, thread_id or f"thread-{len(self._hubs) + 1}")
        if key in self._hubs:
            raise SetupError(f"this test already has the thread {key}")
        if tools:
            tools = replace(agent, tools=tools).tools  # an agent says what is wrong with a tool
            scheduler.suspicions.overridden(agent, (tool.name for tool in tools))
            agent = replace(agent, tools=list({tool.name: tool for tool in (*agent.tools, *tools)}.values()))
        family = _with_models(
            with_subagents([agent]), {**(models or {}), **({agent.id: model} if model else {})}
        )
        scheduler.suspicions.scripted(family)
        probed = {name: self._probes.agent(member) for name, member in family.items()}

        async def resolve(thread: ThreadKey) -> Agent:
            if thread.agent_id not in probed:
                raise NotFoundError(
                    f"the test has no agent '{thread.agent_id}'; give the TaskTool the Agent itself"
                )
            return probed[thread.agent_id]

        hooks, ports = hooks or Hooks(), WorkerPorts(self._stores, scheduler)
        scheduler.services[key] = Services(ports, resolve, ports, ports, self._probes.hooks(hooks), ports)
        hub = self._hubs[key] = EventHub(scheduler.suspicions.sink(hooks.sink))
        names = [tool.name for member in family.values() for tool in member.tools]
        self._tool_names.update(names)
        client = HarnessClient(self, key, ClientPorts(self._stores, scheduler), hub)
        self._clients.append(client)
        self.record.declared[key] = Declared.of(probed, hooks)
        return HarnessThread(
            self,
            client,
            ThreadView(key, scheduler.observer.mirror, self.record, names, scheduler.suspicions.errors),
        )

    def crash(self, step: str | None = None, **narrowing: Unpack[Narrowing]) -> Awaitable[None]:
        """Kill the worker at a step or point when it comes; with neither, `await harness.crash()` kills it now."""
        if step is None and not narrowing:
            self.scheduler.crash()
            return _Later(self.settle)
        self._arm("crash", step, narrowing)
        return _Later(_nothing)

    def store_error(self, step: str | None = None, **narrowing: Unpack[Narrowing]) -> None:
        """The step's first store write fails as if the connection had dropped; `at="end"`, after it has landed."""
        self._arm("store_error", step, narrowing)

    def pause(self, step: str | None = None, **narrowing: Unpack[Narrowing]) -> None:
        """The attempt stalls past its timeout and is retried, then wakes and goes on as a zombie."""
        self._arm("pause", step, narrowing)

    def cancel(self, step: str | None = None, **narrowing: Unpack[Narrowing]) -> None:
        """The run is cancelled just as the attempt reaches this place."""
        self._arm("cancel", step, narrowing)

    def temporal_error(self, step: str | None = None, **narrowing: Unpack[Narrowing]) -> None:
        """Temporal refuses the first signal of a step or a client's call; `at="end"`, after it has taken it."""
        self._arm("temporal_error", step, narrowing)

    def terminate(self, step: str | None = None, **narrowing: Unpack[Narrowing]) -> None:
        """The thread's workflow is terminated just as the attempt reaches this place."""
        self._arm("terminate", step, narrowing)

    def fault(self, kind: FaultKind, step: str | None = None, **narrowing: Unpack[Narrowing]) -> None:
        """A fault of any kind: `harness.fault("lost_response", route="POST /refunds")`."""
        self._arm(kind, step, narrowing)

    def inject(self, fault: Fault) -> None:
        if self._scheduler is None:
            self._faults.append(fault)
        else:
            self._scheduler.observer.faults.arm(fault)

    def hold(self, call: str) -> None:
        """Bodies of this call or tool start and then block until `release`, ignoring cancellation."""
        self.holds.wanted.add(call)

    @action
    async def wait(self, duration: Duration) -> None:
        seconds = to_seconds(duration)
        async with self.acting():
            await self.scheduler.settle()
            self.scheduler.observer.incident("wait", format_seconds(seconds))
            end = self.scheduler.engine.now + seconds
            while self._recovery.due <= end:
                await self.scheduler.wait(self._recovery.due - self.scheduler.engine.now)
                await self._recovery.run()
            await self.scheduler.wait(end - self.scheduler.engine.now)
            await self._recovery.look_again(after=seconds)

    @action
    async def settle(self) -> None:
        async with self.acting():
            pass

    @contextlib.asynccontextmanager
    async def together(self) -> AsyncIterator[None]:
        """Issue several actions without letting the system settle between them."""
        async with self.acting():
            self._together += 1
            try:
                yield
            finally:
                self._together -= 1

    @contextlib.asynccontextmanager
    async def acting(self, *, settling: bool = True) -> AsyncIterator[None]:
        """Surrounds each action: afterwards the system settles, and whatever is wrong with the test is raised."""
        if self._finished or self._broken:
            raise SetupError("this test has ended, or its engine has failed")
        for name, value in self._started_with.items():
            if getattr(self, name) != value:
                raise SetupError(f"set harness.{name} before the first thread; after it, it has no effect")
        try:
            with bodies.outside():
                yield
            # A tool or hook that acts is part of a settling that is under way, and would wait for itself.
            if settling and not self._together and point_listener.get() is None:
                await self.scheduler.settle()
        except EngineFailure as failure:
            self._break(failure)
        self._publish()
        if self.record.problems:
            raise self.failure([])

    def failure(self, violations: Sequence[Violation]) -> HarnessFailure:
        found = list(dict.fromkeys([*self.record.problems, *violations]))
        return HarnessFailure(Played("", "", self.record, found, 0.0).report(self.repeat_command), found)

    async def finish(self, *, complete: bool = True) -> list[Violation]:
        """Let every zombie finish, then check every invariant. `complete`: the test ran to its end."""
        if self._scheduler is None:
            return [
                Violation("fault-never-fired", f"{fault} never fired: the test opened no thread")
                for fault in self._faults
            ]
        if not self._finished:
            self._finished = True
            await self._wind_down(self._scheduler, complete)
            for hub in self._hubs.values():
                await hub.flush()
            self._note_loose_ends(self._scheduler)
            self.record.problems += self._scheduler.suspicions.judge(
                complete=complete and not (self.lenient or self._broken)
            )
            warn_of_writes(self.record, self.clean_run)
        own = [] if self._broken else self.invariants
        found = invariants.check(self.record, own, settled=not self._broken)
        warnings = self.record.warnings if self.strict else []
        return list(dict.fromkeys([*self.record.problems, *found, *warnings]))

    async def close(self) -> None:
        try:
            if self._scheduler is not None and not self._scheduler.closed:
                await self._scheduler.close()
                for hub in self._hubs.values():
                    await hub.flush()
        finally:
            self._cleanup.close()
            if self._owns_engines:
                await self._engines.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None and (violations := await self.finish()):
                raise self.failure(violations)
            show_warnings(self.record.warnings)
        finally:
            await self.close()

    async def _start(self) -> AttemptScheduler:
        self._started_with = {name: getattr(self, name) for name in _SET_BEFORE_THE_START}
        engine = await self._engines.open(self.engine, rotate_after=self.rotate_after, patience=self.patience)
        choices = Choices(self.seed) if self.choices is None else Choices(prefix=self.choices)
        scheduler = self._scheduler = AttemptScheduler(
            engine,
            choices=choices,
            patience=self.patience,
            virtual_time=self.virtual_time,
            http=bodies.Services(self.http, self.safe_to_repeat),
        )
        if isinstance(engine, RemoteSteps):
            self._stores = engine.stores
        self._recovery = Recovery(cast(ListingStores, self._stores), scheduler)
        self._probes = Probes(scheduler, self.holds, self)
        self._cleanup.enter_context(forbid_real_providers(self._probes.check_real_model))
        for fault in self._faults:
            scheduler.observer.faults.arm(fault)
        return scheduler

    def _arm(self, kind: FaultKind, step: str | None, narrowing: Narrowing) -> None:
        for key in narrowing:
            if key not in Narrowing.__annotations__:
                raise SetupError(f"a fault has no option '{key}'{nearest(key, Narrowing.__annotations__)}")
        self.inject(Fault(kind=kind, step=step, **narrowing))

    def _break(self, failure: EngineFailure) -> None:
        self._broken = True
        self.scheduler.observer.problem(failure.invariant, str(failure))

    def _publish(self) -> None:
        for name, message in self.scheduler.user_code.bodies.problems:
            self.scheduler.observer.problem(name, message)
        events = self.record.events
        for event in events[self._published :]:
            if hub := self._hubs.get(event.origin.root):
                hub.post(event)
        self._published = len(events)

    async def _wind_down(self, scheduler: AttemptScheduler, complete: bool) -> None:
        observer, record = scheduler.observer, scheduler.observer.record
        record.problems += self._actions.forgotten()
        try:
            if not self._broken:
                await scheduler.settle()
                await self._heal(scheduler)
                found = await scheduler.engine.inspect()
                record.open_workflows, record.replay_errors = found.open_workflows, found.replay_errors
                record.histories, record.rotations = found.histories, found.rotations
        except EngineFailure as failure:
            self._break(failure)
        self._publish()
        for fault, left in observer.faults.disarm():
            if complete and not self._broken:
                fired = (
                    "never fired"
                    if left == fault.times
                    else f"fired {fault.times - left} of {fault.times} times"
                )
                observer.problem("fault-never-fired", f"the {fault} {fired}")
        if complete and not self._broken:
            self._check_holds(scheduler)
        for key in dict.fromkeys([*self._hubs, *observer.mirror.threads]):
            record.threads[key] = await self._stores.read(key, queries.thread_state)
        for client in self._clients:
            await client.take_last_look()

    def _note_loose_ends(self, scheduler: AttemptScheduler) -> None:
        for each in scheduler.user_code.bodies.unawaited:
            self.record.warn(each.invariant, each.message)
        for body, task in scheduler.user_code.bodies.failed_tasks:
            if error := unheard_error(task):
                attempt = None if is_assertion(error) else self.record.attempts[body.attempt]
                scheduler.suspicions.note(f"a task that {body.what} started", attempt, error)

    def _check_holds(self, scheduler: AttemptScheduler) -> None:
        """Or a test with a misspelt hold would pass with nothing held."""
        mirror = scheduler.observer.mirror
        known = self._tool_names.union(*map(mirror.names, mirror.calls))
        for name in sorted(self.holds.wanted - known):
            why = f"there was no tool or call '{name}' to hold{nearest(name, sorted(filter(None, known)))}"
            scheduler.observer.problem("no-such-call", why)

    async def _heal(self, scheduler: AttemptScheduler) -> None:
        self._probes.winding_down = True
        moved = True
        while True:
            while scheduler.wake("end") | self.holds.release_all():
                await scheduler.settle()
                moved = True
            if self._recovery.due == math.inf and not (moved and self._recovery.has_run):
                return
            await self._recovery.run()
            moved = False


def _with_models(family: dict[str, Agent], models: Mapping[str, ModelProvider]) -> dict[str, Agent]:
    for name, model in models.items():
        if name not in family:
            raise SetupError(f"there is no subagent '{name}'{nearest(name, family)}")
        family[name] = replace(family[name], model=model)
    return family


async def _nothing() -> None:
    pass
