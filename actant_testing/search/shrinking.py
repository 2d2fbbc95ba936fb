"""Makes a failing scenario as small as it can be while it fails for the same cause."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from actant.errors import ActantError
from actant_testing.engines import Engines
from actant_testing.errors import SetupError
from actant_testing.faults import spots
from actant_testing.scenarios import Played, Scenario, play
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.search.reach import shape_of
from actant_testing.search.tally import Cause, Data, causes_of

_SECONDS = 60.0
_OTHER_PLACES = 6
_KEPT = ("agent", "setup", "invariants", "import_from")
_AT = {spots.START: "start", spots.END: "end", spots.MODEL_AFTER: "effect", spots.BODY_AFTER: "effect"}


def _smaller(value: Any, key: str = "") -> Iterator[Any]:
    """Copies of `value` with one part taken out or simplified, big parts first."""
    if isinstance(value, dict):
        removable = [name for name in value if name not in _KEPT or key]
        yield from ({k: v for k, v in value.items() if k != name} for name in removable if key != "faults")
        for name in removable:
            yield from (value | {name: item} for item in _smaller(value[name], name))
    elif isinstance(value, list):
        yield from (value[:index] + value[index + 1 :] for index in reversed(range(len(value))))
        for index, item in enumerate(value):
            if isinstance(item, dict) and isinstance(item.get("together"), list):
                yield [*value[:index], *item["together"], *value[index + 1 :]]
            yield from ([*value[:index], each, *value[index + 1 :]] for each in _smaller(item, key))
    elif key in ("repeat", "times", "unavailable") and value > 1:
        yield from dict.fromkeys((1, value // 2, value - 1))
    elif (
        key in ("send", "say", "text")
        and isinstance(value, str)
        and not (value.isascii() and value.isprintable())
    ):
        yield "Text"


def _named(fault: Data) -> Iterator[Data]:
    """A point as people would write it, where they could."""
    if (
        "point" in fault
        and (at := _AT.get(shape_of(fault["point"]).partition("/")[2]))
        and "store_error" not in fault
    ):
        yield {key: value for key, value in fault.items() if key != "point"} | {"at": at}


class Shrinker:
    def __init__(self, origin: Scenario, cause: Cause, engine: str, engines: Engines) -> None:
        self._origin, self._cause, self._engine, self._engines = origin, cause, engine, engines
        self._needs_faults = False

    async def shrink(self, data: Data) -> Data | None:
        """None if the case does not fail a second time."""
        data = {key: value for key, value in data.items() if key not in ("expect", "name", "description")}
        if not self.shows_cause(await self._play(data)):
            return None
        # Otherwise "the refund is made once" would shrink to a scenario that makes none.
        self._needs_faults = not self.shows_cause(await self._play(data | {"faults": []}))
        deadline, skip, idle = time.monotonic() + _SECONDS, 0, False
        while time.monotonic() < deadline:
            for index, candidate in enumerate(self._candidates(data)):
                if index >= skip and time.monotonic() < deadline and (found := await self._try(candidate)):
                    data, skip, idle = found, index, False
                    break
            else:
                if idle or skip == 0:
                    break
                skip, idle = 0, True
        return await self._as_ordinary(data)

    def shows_cause(self, played: Played | None) -> bool:
        return played is not None and self._cause in causes_of(played)

    def _candidates(self, data: Data) -> Iterator[Data]:
        yield from _smaller(data)
        faults = data.get("faults", [])
        for index, fault in enumerate(faults):
            yield from (
                data | {"faults": [*faults[:index], each, *faults[index + 1 :]]} for each in _named(fault)
            )

    async def _try(self, data: Data) -> Data | None:
        """Taking out a call or a turn renumbers the points after it, so look for a fault's place anew."""
        if (played := await self._play(data)) is None:
            return None
        for candidate in (data, *self._moved(data, played)):
            if self.shows_cause(played if candidate is data else await self._play(candidate)):
                slipped = self._needs_faults and self.shows_cause(
                    await self._play(candidate | {"faults": []})
                )
                return None if slipped else candidate
        return None

    @staticmethod
    def _moved(data: Data, played: Played) -> Iterator[Data]:
        faults, points = data.get("faults", []), played.record.points
        for index, fault in enumerate(faults):
            if "point" in fault and fault["point"] not in points:
                alike = [point for point in points if shape_of(point) == shape_of(fault["point"])]
                for point in alike[-_OTHER_PLACES:]:
                    yield data | {"faults": [*faults[:index], fault | {"point": point}, *faults[index + 1 :]]}

    async def _as_ordinary(self, data: Data) -> Data:
        """Prefer a file that needs no leniency, and that passes as it stands once the bug is fixed."""
        strict = {key: value for key, value in data.items() if key != "lenient"}
        for closing in range(3):
            candidate = strict | {"model": [*strict.get("model", []), *[{"say": "Done."}] * closing]}
            with contextlib.suppress(SetupError):
                scenario = Scenario.prepare(ScenarioSpec.model_validate(candidate), self._origin.file)
                played = await play(scenario, self._engine, engines=self._engines)
                wrong = ("script-exhausted", "no-such-call", "step-refused")
                if self.shows_cause(played) and not any(
                    each.invariant in wrong for each in played.violations
                ):
                    return candidate
        return data | {"lenient": True}

    async def _play(self, data: Data) -> Played | None:
        try:
            scenario = self._origin.varied(ScenarioSpec.model_validate(data))
            return await play(scenario, self._engine, engines=self._engines, searching=True)
        except (ValidationError, SetupError, ActantError):
            return None
