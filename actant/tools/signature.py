"""Turns a Python function into a JSON Schema, a validator and an awaitable body."""

import asyncio
import contextvars
import inspect
import json
import threading
import typing
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from actant.content import JsonObject
from actant.errors import DefinitionError, InvalidArgumentsError
from actant.tools.context import ToolContext

Body = Callable[[JsonObject, ToolContext], Awaitable[object]]

_MAX_COMPLAINTS = 10


class Signature:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.is_async = inspect.iscoroutinefunction(function)
        try:
            hints = typing.get_type_hints(function, include_extras=True)
        except (NameError, TypeError) as error:
            raise DefinitionError(f"the annotations of {self.name} cannot be read: {error}") from error
        self._contexts: list[str] = []
        self.parameters: dict[str, tuple[Any, Any]] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(
                    f"{self.name} must take its arguments by name, and '{parameter}' does not"
                )
            hint = hints.get(name, Any)
            if hint in (ToolContext, ToolContext | None):
                self._contexts.append(name)
            else:
                self.parameters[name] = (
                    hint,
                    ... if parameter.default is parameter.empty else parameter.default,
                )

    def describe(self) -> tuple[str, dict[str, str]]:
        """The docstring's prose, and what it says of each parameter."""
        doc = docstring_parser.parse(inspect.getdoc(self._function) or "")
        return (doc.description or "").strip(), {
            p.arg_name: p.description for p in doc.params if p.description
        }

    async def call(self, arguments: JsonObject, context: ToolContext) -> object:
        given = {name: arguments[name] for name in self.parameters}
        return await invoke(partial(self._function, **given, **dict.fromkeys(self._contexts, context)))


async def invoke(function: Callable[[], object]) -> object:
    """Call a user's function, async or plain, without blocking the event loop."""
    value = function() if inspect.iscoroutinefunction(function) else await _in_thread(function)
    return await value if inspect.isawaitable(value) else value


async def _in_thread(function: Callable[[], object]) -> object:
    """A thread of its own: in a shared pool, slow calls would hold up their siblings."""
    future: Future[object] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration as error:  # an asyncio future refuses to carry it, and would never finish
            future.set_exception(RuntimeError(f"the tool raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(future)


class Arguments:
    """Checks a call's JSON strictly: `"5"` and `true` are not amounts of money."""

    def __init__(
        self, name: str, parameters: dict[str, tuple[Any, Any]], notes: dict[str, str] | None = None
    ) -> None:
        self._names = list(parameters)
        # Fields are numbered so that a parameter may bear any name, such as `json` or `_id`.
        fields: dict[str, Any] = {
            f"field_{i}": (typing.Annotated[hint, Field(alias=alias)], default)
            for i, (alias, (hint, default)) in enumerate(parameters.items())
        }
        try:
            self._model: type[BaseModel] = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = self._model.model_json_schema()
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise DefinitionError(
                f"a parameter of {name} has a type that JSON cannot carry: {cause}"
            ) from error
        del self.schema["title"]
        for alias, schema in self.schema["properties"].items():
            schema.pop("title", None)
            if notes and alias in notes:
                schema.setdefault("description", notes[alias])

    def __call__(self, arguments: JsonObject) -> JsonObject:
        if unknown := [name for name in arguments if name not in self._names]:
            expected = ", ".join(self._names) or "none"
            raise InvalidArgumentsError(f"{unknown[0]}: no such argument (expected: {expected})")
        try:
            valid = self._model.model_validate_json(json.dumps(arguments), strict=True)
        except ValidationError:
            valid = self._with_whole_numbers(arguments)
        return {name: getattr(valid, f"field_{i}") for i, name in enumerate(self._names)}

    def _with_whole_numbers(self, arguments: JsonObject) -> BaseModel:
        """To JSON Schema, and so to models, 42.0 is an integer."""
        whole = json.loads(
            json.dumps(arguments), parse_float=lambda s: int(f) if (f := float(s)) % 1 == 0 else f
        )
        try:
            return self._model.model_validate_json(json.dumps(whole), strict=True)
        except ValidationError as error:
            complaints = (
                f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:_MAX_COMPLAINTS]
            )
            raise InvalidArgumentsError("; ".join(complaints)) from None
