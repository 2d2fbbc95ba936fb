"""OpenAI Chat Completions."""

from collections.abc import Iterator

from actant.content import JsonObject
from actant.messages import Usage
from actant.providers import ToolSpec
from actant_testing.fakes.provider_server.dialects.base import Dialect, Event, Failure, is_cut_off, read_tool
from actant_testing.transcripts.formats.openai_chat import FORMAT
from actant_testing.transcripts.model import get, objects


def openai_error(failure: Failure) -> JsonObject:
    kinds = {429: ("requests", "rate_limit_exceeded"), 503: ("server_error", "server_error")}
    kind, code = kinds.get(failure.status, ("invalid_request_error", None))
    return {"message": failure.message, "type": kind, "param": None, "code": code}


class OpenAIChatDialect(Dialect):
    format = FORMAT
    _calls_opened = 0

    def tools(self) -> Iterator[ToolSpec]:
        for tool in objects(self.body, "tools", []):
            if tool.get("type") == "function":
                yield read_tool(get(tool, "function", dict))

    def error(self, failure: Failure) -> JsonObject:
        return {"error": openai_error(failure)}

    def whole(self, usage: Usage) -> JsonObject:
        calls = [self._call(i, part.text) for i, part in enumerate(self.parts) if part.kind == "call"]
        message: JsonObject = {"role": "assistant", "content": self.joined("text"), "refusal": None}
        if calls:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        if reasoning := self.joined("reasoning"):
            message["reasoning_content"] = reasoning
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason()}
        return self._envelope("chat.completion", [choice]) | _usage(usage)

    def begin(self) -> Iterator[Event]:
        yield self._chunk({"role": "assistant", "content": ""})

    def open_part(self) -> Iterator[Event]:
        if self.parts[-1].kind == "call":
            yield self._chunk(
                {"tool_calls": [{"index": self._calls_opened, **self._call(len(self.parts) - 1, "")}]}
            )
            self._calls_opened += 1

    def extend_part(self, text: str) -> Iterator[Event]:
        kind = self.parts[-1].kind
        if kind == "call":
            yield self._chunk(
                {"tool_calls": [{"index": self._calls_opened - 1, "function": {"arguments": text}}]}
            )
        else:
            yield self._chunk({"content" if kind == "text" else "reasoning_content": text})

    def end(self, usage: Usage) -> Iterator[Event]:
        yield self._chunk({}, self._finish_reason())
        match self.body:
            case {"stream_options": {"include_usage": True}}:
                yield self._envelope("chat.completion.chunk", []) | _usage(usage)
        yield "[DONE]"

    def _call(self, index: int, arguments: str) -> JsonObject:
        function = {"name": self.parts[index].name, "arguments": arguments}
        return {"id": self.call_id(index), "type": "function", "function": function}

    def _finish_reason(self) -> str:
        if not self.parts or self.parts[-1].kind != "call":
            return "stop"
        return "length" if is_cut_off(self.parts[-1]) else "tool_calls"

    def _chunk(self, delta: JsonObject, finish_reason: str | None = None) -> JsonObject:
        return self._envelope(
            "chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        )

    def _envelope(self, kind: str, choices: list[JsonObject]) -> JsonObject:
        about = {"id": f"chatcmpl-{self.number}", "object": kind, "created": 1, "model": self.body["model"]}
        return about | {"choices": choices}


def _usage(usage: Usage) -> JsonObject:
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return {"usage": counts | {"total_tokens": sum(counts.values())}}
