"""OpenAI Responses."""

from collections.abc import Iterator

from actant.content import JsonObject
from actant_testing.transcripts.model import (
    Format,
    Malformed,
    Part,
    Placement,
    Side,
    TranscriptFault,
    Turn,
    blocks_in,
    content_parts,
    get,
    length_problem,
    quoted,
    side_of,
)

_SIDES: dict[str, Side] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
# The calls that the client answers. OpenAI's hosted tools carry their own results.
_CALLS = ("function_call", "custom_tool_call", "computer_call", "shell_call", "apply_patch_call")
_OUTPUTS = tuple(f"{call}_output" for call in _CALLS)
_BLOCKS = ("input_text", "output_text", "input_image", "input_file")


def _is_own(item: JsonObject) -> bool:
    return (
        (item.get("type") in (*_CALLS, *_OUTPUTS) and "call_id" in item)
        or (item.get("type") == "reasoning" and "summary" in item)
        or any(block.get("type") in _BLOCKS for block in blocks_in(item, "content"))
    )


def _read(item: JsonObject) -> Turn:
    kind = get(item, "type", str, "message")
    if kind == "message":
        turn = Turn(side_of(item, _SIDES), content_parts(item, "content", _read_block) or [Part("text")])
    elif kind in _OUTPUTS:
        content = content_parts(item, "output", _read_block) if kind == _OUTPUTS[0] else []
        turn = Turn("user", [Part("result", id=get(item, "call_id", str, ""), content=content)])
    elif kind in _CALLS:
        name, arguments = (
            get(item, "name", str, kind),
            get(item, "arguments", str, ... if kind == _CALLS[0] else ""),
        )
        turn = Turn(
            "assistant", [Part("call", id=get(item, "call_id", str, ""), name=name, arguments=arguments)]
        )
    elif kind == "reasoning":
        turn = Turn("assistant", [Part("reasoning", id=get(item, "id", str, ""))])
    else:
        turn = Turn("user" if kind.endswith(("_output", "_response")) else "assistant", [Part("other")])
    for part in turn.parts:
        part.raw = item
    return turn


def _read_block(block: JsonObject) -> Part:
    match get(block, "type", str):
        case "input_text" | "output_text":
            return Part("text", get(block, "text", str))
        case "refusal":
            return Part("text", get(block, "refusal", str))
        case "input_image":
            return Part("media", get(block, "image_url", str, ""))
        case "input_file":
            address = get(block, "file_data", str, "") or get(block, "file_url", str, "")
            return Part("media", address, name=get(block, "filename", str, ""))
        case "input_audio":
            return Part("other")
        case kind:
            raise Malformed(f"{quoted(kind)} is not a type of content")


def _own_rules(turns: list[Turn], body: JsonObject) -> Iterator[TranscriptFault]:
    for turn in turns:
        if (last := turn.parts[-1]).kind == "reasoning":
            problem = f"reasoning item {quoted(last.id)} lacks the item that followed it"
            yield TranscriptFault("reasoning", last.where, problem)
        for part in turn.of("reasoning") if body.get("store") is False else ():
            if not part.raw.get("encrypted_content"):
                problem = f"reasoning item {quoted(part.id)} has no encrypted_content, and 'store' is false"
                yield TranscriptFault("reasoning", part.where, problem)


FORMAT = Format(
    name="openai-responses",
    title="OpenAI Responses",
    key="input",
    is_own=_is_own,
    read=_read,
    placement=Placement.ANYWHERE_LATER,
    joined_sides=("assistant",),
    id_problem=lambda call_id: length_problem(call_id, 64),
    own_rules=_own_rules,
)
