"""The results of a run's finished steps, by step id."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from actant.content import to_json_value
from actant.errors import DefinitionError
from actant.workflows.payloads import StepResult


@dataclass
class _File:
    version: Literal[1]
    steps: dict[str, Annotated[StepResult, Field(discriminator="kind")]]


@cache
def _file_adapter() -> TypeAdapter[_File]:
    return TypeAdapter(_File)


class Journal(Mapping[str, StepResult]):
    """Keeping it across a crash is the caller's job: `on_record` is called after each new entry."""

    def __init__(
        self,
        steps: Mapping[str, StepResult] | None = None,
        *,
        on_record: Callable[["Journal"], object] | None = None,
    ) -> None:
        self._steps = dict(steps or {})
        self._on_record = on_record

    def __getitem__(self, step: str) -> StepResult:
        return self._steps[step]

    def __contains__(self, step: object) -> bool:
        return step in self._steps

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def record(self, step: str, result: StepResult) -> None:
        if step in self._steps:
            raise DefinitionError(f"step {step} is already in the journal")
        self._steps[step] = result
        if self._on_record:
            self._on_record(self)

    def to_json(self) -> str:
        return json.dumps(to_json_value(_File(1, self._steps)))

    @classmethod
    def from_json(
        cls, text: str | bytes, *, on_record: Callable[["Journal"], object] | None = None
    ) -> "Journal":
        try:
            return cls(_file_adapter().validate_json(text).steps, on_record=on_record)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the top"
            raise DefinitionError(f"this is not a whole journal: {first['msg']} (at {place})") from error
