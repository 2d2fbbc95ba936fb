"""Each adapter, on its real SDK, holds conversations with the fake server."""

import json
import random
from dataclasses import replace

import pytest

from actant.calls import CallState, Reason
from actant.errors import ProviderError
from actant.messages import Media, Role, ToolCall, Usage
from actant.providers import ModelRequest, ModelResponse, ToolSpec
from actant_testing.fakes.provider_server import ProviderServer
from actant_testing.transcripts import assert_valid_transcript
from tests.providers.support import (
    SDKS,
    Listener,
    Script,
    assistant,
    connect,
    each_adapter,
    result,
    serving,
    stored,
    streamed_or_not,
    user,
)

SCHEMA = {
    "type": "object",
    "properties": {"order_id": {"$ref": "#/$defs/order_id"}, "note": {"type": ["string", "null"]}},
    "$defs": {"order_id": {"type": "string"}},
    "additionalProperties": False,
}
TOOL = ToolSpec("refund", "Send money back.", SCHEMA)
ARGUMENTS = {"order_id": 'Ä"1\u2028\x00😀', "note": None, "lines": [[], {"unit_price": 1.5}]}
CALLS = (ToolCall("a", "refund", ARGUMENTS), ToolCall("b", "ping", {}))
A, B = ToolCall("call_a", "refund", {"order_id": "A1"}), ToolCall("call_b", "refund", {})

PNG, PDF = Media("s3://b/1", "image/png"), Media("s3://b/2", "application/pdf", "bill.pdf")
CSV, ZIP = (
    Media("s3://b/3", "text/csv; charset=utf-8", "a.csv"),
    Media("s3://b/4", "application/zip", "a.zip"),
)
CONTENT = {PNG: b"\x89PNG\xfb\xff\xfe", PDF: b"%PDF-1.7", CSV: "größe,1".encode(), ZIP: b"PK"}


def sent(server):
    body = server.requests[-1].body
    return body.get("messages") or body.get("input") or body["contents"]


@each_adapter
@streamed_or_not
async def test_text_calls_and_usage_arrive_as_scripted(adapter, streamed):
    listener = Listener() if streamed else None
    script = Script(ModelResponse("One moment 😀.", CALLS, Usage(11, 7)))
    async with serving(adapter, script, reasoning="They want a refund.") as (server, provider):
        response = await provider.complete(ModelRequest((user(),), "Be brief.", (TOOL,)), listener)

    assert [received.request for received in server.requests] == [
        ModelRequest((user(),), "Be brief.", (TOOL,))
    ]
    assert (response.content, response.usage) == ("One moment 😀.", Usage(11, 7))
    assert response.tool_calls == tuple(replace(call, provider_id=call.id) for call in CALLS)
    if streamed:
        assert len(listener.text) > 1
        assert ("".join(listener.text), "".join(listener.reasoning)) == (
            "One moment 😀.",
            "They want a refund.",
        )


@each_adapter
@streamed_or_not
async def test_reasoning_goes_back_intact_beside_minted_ids(adapter, streamed):
    twins = (ToolCall("search:1", "refund", ARGUMENTS), ToolCall("search:1", "ping"), ToolCall("", "ping"))
    script = Script(ModelResponse("Looking.", twins), ModelResponse("", twins), ModelResponse("Done."))
    messages = (user(),)
    async with serving(adapter, script, reasoning="Hm, a refund.") as (server, provider):
        for turn in range(3):
            response = await provider.complete(ModelRequest(messages), Listener() if streamed else None)
            messages += stored(response, turn)
        await provider.complete(ModelRequest((*messages, user("Thanks"))))

    seen = server.requests[-1].request.messages[:-1]
    assert [m.to_dict() for m in seen] == [
        replace(m, tool_calls=tuple(replace(c, provider_id=c.id) for c in m.tool_calls)).to_dict()
        for m in messages
    ]
    wire = json.dumps(sent(server))
    assert wire.count("Hm, a refund.") == 3
    assert wire.count("Looking.") == 1
    proof = {"OpenAIResponses": "encrypted_content", "Anthropic": '"signature"', "Gemini": "thoughtSignature"}
    assert wire.count(proof.get(adapter, "reasoning_content")) == 3
    assert "c2tpcF90aG91Z2h0" not in wire  # the stand-in for a signature
    assert_valid_transcript(server.requests[-1].body)


@pytest.mark.parametrize("adapter", ["OpenAIResponses", "Anthropic"])
async def test_reasoning_between_texts_keeps_its_place(adapter):
    async def interleaved(listener):
        listener.on_reasoning("first")
        listener.on_text("one ")
        listener.on_reasoning("second")
        return ModelResponse("one two", (A,))

    async with serving(adapter, Script(interleaved)) as (server, provider):
        response = await provider.complete(ModelRequest((user(),)), Listener())
        await provider.complete(ModelRequest((user(), *stored(response))))

    places = [
        json.dumps(sent(server)).index(f'"{word}"') for word in ("first", "one ", "second", "two", "refund")
    ]
    assert places == sorted(places)


async def test_a_transcript_moves_between_providers_in_the_middle_of_its_calls():
    messages = (user(),)
    script = Script(*[ModelResponse("", (A, B))] * 8)
    async with ProviderServer(script, reasoning="Thinking.") as server:
        for turn, adapter in enumerate([*SDKS, *SDKS]):
            async with connect(adapter, server.url) as provider:
                messages += stored(await provider.complete(ModelRequest(messages)), turn)
            assert json.dumps(sent(server)).count("Thinking.") == turn // 4
    assert [len(received.request.messages) for received in server.requests] == list(range(1, 25, 3))


async def test_anthropic_thinking_waits_for_a_foreign_loop_of_calls_to_end():
    options = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    foreign = (user(), assistant("", A), result(A))
    script = Script(ModelResponse("", (B,)))
    async with serving("Anthropic", script, reasoning="Hm.", options=options) as (server, provider):
        own = stored(await provider.complete(ModelRequest((user(),))))
        for messages in (foreign, (*foreign, assistant("Done."), user()), (user(), *own)):
            await provider.complete(ModelRequest(messages))
    assert ["thinking" in received.body for received in server.requests] == [True, False, True, True]


BROKEN = replace(A, arguments='{"order_id": "A')
AWKWARD = {
    "broken arguments": (user(), assistant("", BROKEN), result(A, "Bad JSON", Reason.INVALID_ARGUMENTS)),
    "an invented name": (
        user(),
        assistant("", replace(A, name=""), replace(B, name="a b")),
        result(A),
        result(B),
    ),
    "blank messages": (user(""), assistant(""), user(" \n"), assistant("\n", A), result(A)),
    "users in a row": (user("a"), user("b"), user("c")),
    "a user after results": (user(), assistant("", A, B), result(A), result(B), user("And?")),
    "empty results": (user(), assistant("", A, B), result(A, ""), result(B, "", Reason.ERROR)),
}


@each_adapter
async def test_awkward_transcripts_are_accepted_with_every_turn_and_result(adapter):
    def outline(messages):
        return [(m.role, m.tool_call_id) for m in messages if m.role is not Role.USER]

    async with serving(adapter, Script()) as (server, provider):
        for name, messages in AWKWARD.items():
            await provider.complete(ModelRequest(messages))
            assert outline(server.requests[-1].request.messages) == outline(messages), name
    assert server.requests[0].request.messages[1].tool_calls[0].arguments == {
        "invalid_json": BROKEN.arguments
    }
    assert "\n\n".join(m.content for m in server.requests[3].request.messages) == "a\n\nb\n\nc"


@each_adapter
async def test_any_transcript_is_accepted_and_what_was_sent_once_is_sent_the_same_again(adapter):
    """Prompt caches need that, and Anthropic binds thinking to the messages before it."""
    draw = random.Random(7)
    messages, before = (user(),), []

    def words():
        return {
            "text": draw.choice(["", " ", "text"]),
            "media": tuple(draw.sample([*CONTENT], draw.randint(0, 2))),
        }

    turns = [ModelResponse(words()["text"], (A,) * draw.randint(0, 2)) for _ in range(12)]
    async with serving(adapter, Script(*turns), reasoning="Hm.") as (server, provider):
        for turn in range(len(turns)):
            response = await provider.complete(
                ModelRequest(messages, media=CONTENT), draw.choice([None, Listener()])
            )
            assert sent(server)[: len(before)] == before
            before = sent(server)
            answer = stored(response, turn)[0]
            results = [
                result(c, reason=draw.choice([None, Reason.ERROR]), **words()) for c in answer.tool_calls
            ]
            users = [user(**words()) for _ in range(draw.randint(0 if results else 1, 2))]
            messages += (answer, *results, *users)
    assert sum(m.role is Role.ASSISTANT for m in server.requests[-1].request.messages) == 11


@each_adapter
async def test_a_missing_or_doubled_result_is_sent_as_it_is_and_refused(adapter):
    start = (user(), assistant("", A, B), result(A))
    async with serving(adapter, Script()) as (_, provider):
        with pytest.raises(ProviderError, match=r"HTTP 400: .*missing: call 'call_b'"):
            await provider.complete(ModelRequest((*start, user())))
        with pytest.raises(ProviderError, match=r"HTTP 400: .*doubled: call 'call_a'"):
            await provider.complete(ModelRequest((*start, result(A), result(B))))


@each_adapter
async def test_media_reach_the_model_from_users_and_from_tools(adapter):
    messages = (
        user("See", media=(PDF, CSV, ZIP)),
        assistant("", A, B),
        result(A, "", media=(PNG,)),
        result(B),
    )
    async with serving(adapter, Script()) as (server, provider):
        await provider.complete(ModelRequest(messages, media=CONTENT))
        with pytest.raises(ProviderError, match=r"no content for the media 'bill\.pdf'"):
            await provider.complete(ModelRequest(messages))

    [seen] = [received.request for received in server.requests]
    media = [(item.media_type, seen.media[item]) for message in seen.messages for item in message.media]
    assert media == [("application/pdf", CONTENT[PDF]), ("image/png", CONTENT[PNG])]
    assert "a.csv (text/csv):\ngröße,1" in seen.messages[0].content
    assert "a.zip (application/zip, 2 bytes) is attached, but" in seen.messages[0].content


@pytest.mark.parametrize("adapter", ["Anthropic", "Gemini"])
async def test_a_failed_result_is_marked_where_the_protocol_can(adapter):
    messages = (user(), assistant("", A, B), result(A, "no", Reason.REJECTED), result(B))
    async with serving(adapter, Script()) as (server, provider):
        await provider.complete(ModelRequest(messages))
    results = server.requests[0].request.messages[2:]
    assert [(m.content, m.status) for m in results] == [("no", CallState.FAILED), ("ok", CallState.COMPLETED)]


@pytest.mark.parametrize("adapter", ["OpenAIResponses", "OpenAIChat", "Anthropic"])
@streamed_or_not
async def test_arguments_cut_off_at_the_token_limit_stay_broken(adapter, streamed):
    script = Script(ModelResponse("", (B, replace(A, arguments='{"amount": 10'))))
    async with serving(adapter, script) as (_, provider):
        response = await provider.complete(ModelRequest((user(),)), Listener() if streamed else None)
    assert [call.arguments for call in response.tool_calls] == [{}, '{"amount": 10']


@each_adapter
async def test_options_reach_the_provider(adapter):
    name = "max_tokens" if adapter in ("Anthropic", "OpenAIChat") else "max_output_tokens"
    async with serving(adapter, Script(), options={name: 64_000}) as (server, provider):
        await provider.complete(ModelRequest((user(),)))
    body = server.requests[0].body
    assert (body.get(name) or body["generationConfig"]["maxOutputTokens"]) == 64_000
