"""Turns a Python function into a JSON Schema, a validator and an awaitable body."""

import inspect
import json
import typing
from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from actant.content import JsonObject
from actant.errors import DefinitionError, InvalidArgumentsError
from actant.invoking import invoke, is_async, underlying
from actant.tools.context import ToolContext

Body = Callable[[JsonObject, ToolContext], Awaitable[object]]

_MAX_COMPLAINTS = 10
_NOT_FOR_THE_MODEL = {
    "ctx": "write ctx: ToolContext",
    "self": "make the tool from a bound method, as in tool(shop.find)",
}


class Signature:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._source = function.func if isinstance(function, partial) else function
        self.name: str = getattr(self._source, "__name__", type(self._source).__name__)
        self.is_async = is_async(function)
        target = underlying(function)
        if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
            raise DefinitionError(f"{self.name} yields, but a tool returns one result")
        self._contexts: list[str] = []
        self.parameters: dict[str, tuple[Any, Any]] = {}
        # What a partial binds is the application's to choose, not the model's.
        bound = function.keywords if isinstance(function, partial) else {}
        for name, parameter in inspect.signature(function).parameters.items():
            if name in bound:
                continue
            hint = self._hint(parameter, getattr(inspect.unwrap(target), "__globals__", {}))
            if _is_context(hint):
                self._contexts.append(name)
            else:
                default = ... if parameter.default is parameter.empty else parameter.default
                self.parameters[name] = hint, default

    def _hint(self, parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
        """One at a time, since the return type may be a name that only the type checker imports."""
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise DefinitionError(f"{self.name} must take its arguments by name, and '{parameter}' does not")
        if parameter.annotation is parameter.empty:
            if advice := _NOT_FOR_THE_MODEL.get(parameter.name):
                raise DefinitionError(f"the model would supply '{parameter.name}' to {self.name}; {advice}")
            return Any
        holder: Any = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        try:
            return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise DefinitionError(f"the annotations of {self.name} cannot be read: {error}") from error

    def describe(self) -> tuple[str, dict[str, str]]:
        """The docstring's prose, and what it says of each parameter."""
        doc = docstring_parser.parse(inspect.getdoc(self._source) or "")
        return (doc.description or "").strip(), {
            p.arg_name: p.description for p in doc.params if p.description
        }

    async def call(self, arguments: JsonObject, context: ToolContext) -> object:
        given = {name: arguments[name] for name in self.parameters}
        return await invoke(self._function, **given, **dict.fromkeys(self._contexts, context))


def _is_context(hint: Any) -> bool:
    """Anywhere inside the type too: a context that the model could fill in would be any tenant's."""
    return hint is ToolContext or any(map(_is_context, typing.get_args(hint)))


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
