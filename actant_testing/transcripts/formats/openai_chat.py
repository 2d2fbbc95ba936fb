"""OpenAI Chat Completions."""

from actant.content import JsonObject
from actant_testing.transcripts.model import (
    Format,
    Malformed,
    Part,
    Placement,
    Side,
    Turn,
    blocks_in,
    content_parts,
    get,
    length_problem,
    objects,
    quoted,
    side_of,
)

_SIDES: dict[str, Side] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "user",
}


def _is_own(message: JsonObject) -> bool:
    return (
        any(call.get("function") or call.get("custom") for call in blocks_in(message, "tool_calls"))
        or (message.get("role") == "tool" and "tool_call_id" in message)
        or any(block.get("type") == "image_url" for block in blocks_in(message, "content"))
    )


def _read(message: JsonObject) -> Turn:
    side = side_of(message, _SIDES)
    if side != "assistant":
        content = content_parts(message, "content", _read_block)
        if message["role"] != "tool":
            return Turn(side, content)
        return Turn(side, [Part("result", id=get(message, "tool_call_id", str, ""), content=content)])
    if message.get("tool_calls") == []:
        raise Malformed("'tool_calls' is an empty list; leave it out")
    calls = [_read_call(call) for call in objects(message, "tool_calls", [])]
    may_be_silent = calls or message.get("refusal") or message.get("audio")
    return Turn(side, [*content_parts(message, "content", _read_block, [] if may_be_silent else ...), *calls])


def _read_block(block: JsonObject) -> Part:
    match get(block, "type", str):
        case "text" | "refusal" as kind:
            return Part("text", get(block, kind, str))
        case "image_url":
            return Part("media", get(get(block, "image_url", dict), "url", str))
        case "file":
            file = get(block, "file", dict)
            return Part("media", get(file, "file_data", str, ""), name=get(file, "filename", str, ""))
        case "input_audio":
            return Part("other")
        case kind:
            raise Malformed(f"{quoted(kind)} is not a type of content")


def _read_call(call: JsonObject) -> Part:
    kind, arguments = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
    tool = get(call, kind, dict)
    return Part(
        "call", id=get(call, "id", str, ""), name=get(tool, "name", str), arguments=get(tool, arguments, str)
    )


FORMAT = Format(
    name="openai-chat",
    title="OpenAI Chat",
    key="messages",
    is_own=_is_own,
    read=_read,
    placement=Placement.FIRST,
    id_problem=lambda call_id: length_problem(call_id, 40),
    unique_ids=True,
)
