"""Reads YAML into plain data that remembers its lines and what was typed, within limits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 50
MAX_VALUES = 50_000
"""With every alias counted as all that it stands for."""

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_FLOATS = {".nan": "nan", ".inf": "inf", "+.inf": "inf", "-.inf": "-inf"}
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?\d){0,100}|0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100})")
_DECIMAL = re.compile(r"[-+]?(\.\d+|(0|[1-9]\d*)(\.\d*)?)([eE][-+]?\d+)?")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
# Text copied from a web page has these where YAML needs a space, and they turn keys into text.
_NO_BREAK = re.compile(" *(- +)*(-|\\w+:)?\xa0")
_NO_BREAK_ADVICE = "a no-break space is no space in YAML; use a plain one, or put this text in quotes"


class DocumentError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Bare(str):
    """A scalar without quotes. Where text is wanted it is what was typed; where a value is, see `value`."""

    __slots__ = ()

    @property
    def value(self) -> object:
        """Dates, `no` and `007` stay text."""
        word = self.lower()
        if word in _WORDS:
            return _WORDS[word]
        if _INTEGER.fullmatch(self):
            return int(self, 0)
        return float(_FLOATS.get(word, self)) if word in _FLOATS or _DECIMAL.fullmatch(self) else str(self)


def to_value(data: object) -> Any:
    if isinstance(data, dict):
        return {str(key): to_value(item) for key, item in data.items()}
    if isinstance(data, list):
        return [to_value(item) for item in data]
    return data.value if isinstance(data, Bare) else data


@dataclass
class Document:
    data: Any = None
    _lines: dict[tuple[int, object], int] = field(default_factory=dict)

    def line_of(self, path: Sequence[object]) -> int:
        """The line of the deepest part of `path` that the file has."""
        line, data = 1, self.data
        for part in path:
            if (id(data), part) in self._lines:
                line, data = self._lines[id(data), part], data[part]
        return line


def read_document(content: bytes) -> Document:
    try:
        return _Builder(YAML(typ="safe", pure=True).parse(content)).build()
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise DocumentError(
            line, f"this is not UTF-8 text ({error.reason}); save the file as UTF-8"
        ) from error
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        raise _explain(error, content.decode("utf-8-sig", "replace").split("\n")[:line], line) from error
    except (YAMLError, AssertionError) as error:  # the library asserts on an unknown %YAML version
        raise DocumentError(1, f"this is not valid YAML: {error}") from error


def missing_space(text: str) -> str:
    return f"'{text}' needs a space after its colon, or quotes if it is text"


def _explain(error: MarkedYAMLError, lines: list[str], line: int) -> DocumentError:
    if "\t" in lines[-1]:
        return DocumentError(line, "a tab is not allowed here in YAML; use spaces")
    for number, text in list(enumerate(lines, 1))[-2:]:  # the parser may notice one line late
        if text.startswith("```"):
            return DocumentError(number, "this is a Markdown fence; remove it")
        if _NO_BREAK.match(text):
            return DocumentError(number, _NO_BREAK_ADVICE)
    advice = "; put text that holds ': ' in quotes" if "mapping values" in str(error.problem) else ""
    began = (
        f" ({error.context}, from line {error.context_mark.line + 1})"
        if error.context and error.context_mark
        else ""
    )
    return DocumentError(line, f"this is not valid YAML: {error.problem}{began}{advice}")


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self._events = stream
        self._document = Document()
        self._anchors: dict[str, tuple[object, int, int]] = {}
        self._kept: list[object] = []  # lines are filed by id(), which must not be used again
        self._values = 0
        self._deepest = 0

    def build(self) -> Document:
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                data = self._node(next(self._events), 1)
                if data != "" and self._document.data is not None:
                    raise DocumentError(
                        _line(event), "a file holds one scenario, and a second one starts here"
                    )
                self._document.data = self._document.data if data == "" else data
        return self._document

    def _node(self, event: Any, depth: int) -> object:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise DocumentError(
                    _line(event), f"*{event.anchor} comes before any finished &{event.anchor}"
                )
            data, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return data
        before, deepest, self._deepest = self._values, self._deepest, depth
        self._count(event, 1, depth)
        tag = str(event.tag) if event.tag else None
        if tag not in (None, "!", "tag:yaml.org,2002:str", *_PLAIN_TAGS):
            raise DocumentError(
                _line(event), f"the tag {tag} is not allowed; put text that starts with ! in quotes"
            )
        if isinstance(event, events.ScalarEvent):
            data = Bare(event.value) if tag in _PLAIN_TAGS or not (event.style or tag) else event.value
            if isinstance(data, Bare) and _NO_BREAK.match(data):
                raise DocumentError(_line(event), _NO_BREAK_ADVICE)
        else:
            data = (
                self._mapping(depth) if isinstance(event, events.MappingStartEvent) else self._sequence(depth)
            )
            self._kept.append(data)
        if event.anchor:
            self._anchors[event.anchor] = data, self._values - before, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return data

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise DocumentError(_line(event), f"the nesting is deeper than the limit of {MAX_DEPTH} levels")
        if self._values > MAX_VALUES:
            raise DocumentError(
                _line(event), f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values"
            )

    def _sequence(self, depth: int) -> list[object]:
        items: list[object] = []
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            self._document._lines[id(items), len(items)] = _line(event)
            items.append(self._node(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, object]:
        items: dict[str, object] = {}
        lines, merged = self._document._lines, list[object]()
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            key, value = self._node(event, depth + 1), self._node(next(self._events), depth + 1)
            if not isinstance(key, str):
                raise DocumentError(
                    _line(event), "a key must be text; put text that starts with { or [ in quotes"
                )
            if isinstance(key, Bare) and ":" in key and isinstance(value, Bare) and not value:
                raise DocumentError(_line(event), missing_space(key))
            if isinstance(key, Bare) and key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in items:
                raise DocumentError(
                    _line(event), f"duplicate key '{key}', first given on line {lines[id(items), key]}"
                )
            else:
                items[str(key)], lines[id(items), str(key)] = value, _line(event)
        for source in merged:
            if not isinstance(source, dict):
                raise DocumentError(_line(event), "<< can merge only keys and values")
            for key in source.keys() - items.keys():
                lines[id(items), key] = lines[id(source), key]
            items.update({key: value for key, value in source.items() if key not in items})
        return items


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
