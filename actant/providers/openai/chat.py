"""Chat Completions, which OpenAI and most compatible servers speak."""

from actant.content import JsonObject, to_text
from actant.messages import Message, Role, ToolCall, Usage
from actant.providers import wire
from actant.providers.failures import unfinished_stream, withheld
from actant.providers.openai.client import Client, OpenAIProvider, failure_in_answer
from actant.providers.protocol import ModelRequest, ModelResponse, StreamListener

_KEY = "openai-chat"
# OpenAI has none of these; compatible servers that send one want it back under the same name.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


class OpenAIChat(OpenAIProvider):
    """Give `base_url` for a compatible server."""

    _own_options = frozenset({"model", "messages", "tools", "stream", "n"})

    async def _request(
        self, client: Client, request: ModelRequest, listener: StreamListener | None
    ) -> ModelResponse:
        system = [{"role": "system", "content": request.instructions}] if request.instructions else []
        messages = [_write(message, request) for message in wire.with_media_after_results(request.messages)]
        body = {"model": self.model, "messages": [*system, *messages], **self._options}
        if request.tools:
            body["tools"] = [{"type": "function", "function": wire.declaration(t)} for t in request.tools]
        answer = _Answer(listener)
        if listener is None:
            answer.add(wire.plain(await client.chat.completions.create(**body)))
            return answer.response()
        body.setdefault("stream_options", {"include_usage": True})
        async with await client.chat.completions.create(**body, stream=True) as chunks:
            async for chunk in chunks:
                answer.add(wire.plain(chunk))
        return answer.response()


def _write(message: Message, request: ModelRequest) -> JsonObject:
    if message.role is Role.TOOL:
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": wire.text_of(message)}
    if message.role is Role.USER:
        pieces = wire.pieces_of(message, request, wire.IMAGES_AND_PDF)
        return {"role": "user", "content": [_write_piece(p) for p in pieces] if message.media else pieces[0]}
    reasoning, *call_extras = wire.kept_parts(message, _KEY) or [{}]
    if not message.tool_calls:
        return {"role": "assistant", "content": wire.text_of(message), **reasoning}
    calls = wire.with_calls(call_extras, message.tool_calls, lambda _: True, _write_call)
    return {"role": "assistant", "content": message.content or None, "tool_calls": calls, **reasoning}


def _write_piece(piece: wire.Piece) -> JsonObject:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.media_type == wire.PDF:
        return {"type": "file", "file": {"filename": piece.name, "file_data": piece.url}}
    return {"type": "image_url", "image_url": {"url": piece.url}}


def _write_call(call: ToolCall) -> JsonObject:
    function = {"name": wire.name_of(call), "arguments": wire.argument_text_of(call)}
    return {"id": call.id, "type": "function", "function": function}


class _Answer:
    """Adds up the chunks of a stream. A whole completion counts as one chunk."""

    def __init__(self, listener: StreamListener | None) -> None:
        self._listener = listener
        self._text: list[str] = []
        self._reasoning: JsonObject = {}
        self._calls: list[JsonObject] = []
        self._call_at: dict[int, JsonObject] = {}
        self._usage: JsonObject = {}
        self._finish_reason: str | None = None

    def add(self, chunk: JsonObject) -> None:
        if chunk.get("error"):
            raise failure_in_answer(chunk["error"])
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices", [])[:1]:
            whole = self._listener is None
            self._finish_reason = choice.get("finish_reason") or ("stop" if whole else self._finish_reason)
            delta = choice["message"] if whole else choice.get("delta", {})
            self._add_words(delta)
            for position, piece in enumerate(delta.get("tool_calls", [])):
                self._add_to_call(position if whole else piece.get("index", position), piece)

    def _add_words(self, delta: JsonObject) -> None:
        for name in _REASONING_FIELDS:
            if more := delta.get(name):
                self._reasoning[name] = self._reasoning[name] + more if name in self._reasoning else more
        text = delta.get("content") or delta.get("refusal") or ""
        self._text.append(text)
        if self._listener and (thought := delta.get("reasoning_content") or delta.get("reasoning")):
            self._listener.on_reasoning(thought)
        if self._listener and text:
            self._listener.on_text(text)

    def _add_to_call(self, index: int, piece: JsonObject) -> None:
        function = piece.get("function", {})
        call = self._call_at.get(index)
        # Some servers give every call the index 0; a new id with a name is then what starts the next.
        if call is None or (function.get("name") and piece.get("id") and piece["id"] != call["id"]):
            call = self._call_at[index] = {"id": piece.get("id"), "name": "", "arguments": [], "extra": {}}
            self._calls.append(call)
        call["name"] = call["name"] or function.get("name")
        call["arguments"].append(to_text(function.get("arguments", "")))
        if "extra_content" in piece:  # where Gemini's compatible endpoint puts a thought signature
            call["extra"] = {"extra_content": piece["extra_content"]}

    def response(self) -> ModelResponse:
        if self._finish_reason is None:
            raise unfinished_stream()
        if self._finish_reason == "content_filter":
            raise withheld("content_filter")
        cut_off = self._calls[-1] if self._calls and self._finish_reason == "length" else None
        calls = tuple(
            wire.read_call(call["id"], call["name"], "".join(call["arguments"]), cut_off=call is cut_off)
            for call in self._calls
        )
        usage = Usage(self._usage.get("prompt_tokens", 0), self._usage.get("completion_tokens", 0))
        kept = [self._reasoning, *(call["extra"] for call in self._calls)]
        return ModelResponse("".join(self._text), calls, usage, {_KEY: kept} if any(kept) else None)
