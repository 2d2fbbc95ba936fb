"""Answers that real servers give and that no model script can."""

import pytest

from actant.errors import ProviderError
from actant.messages import Usage
from actant.providers import ModelRequest
from tests.providers.support import Listener, canned, stored, user

HELLO = ModelRequest((user(),))


def chat_chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def anthropic_stream(*blocks, stop_reason, **usage):
    yield {"type": "message_start", "message": {"usage": {"input_tokens": 1, "output_tokens": 1, **usage}}}
    for index, block in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 9}}


async def answer_and_next_body(adapter, *events, body=None):
    async with canned(adapter, *events, body=body) as (bodies, provider):
        response = await provider.complete(HELLO, Listener() if events else None)
        await provider.complete(
            ModelRequest((user(), *stored(response), user())), Listener() if events else None
        )
    return response, bodies[1]


async def test_chat_calls_that_share_an_index_stay_apart_and_keep_their_signature():
    signed = {"google": {"thought_signature": "c2ln"}}
    first = {
        "index": 0,
        "id": "a",
        "function": {"name": "f", "arguments": '{"n": 1}'},
        "extra_content": signed,
    }
    second = {"index": 0, "id": "b", "function": {"name": "g", "arguments": {"n": 2}}}
    chunks = chat_chunk(tool_calls=[first]), chat_chunk("tool_calls", tool_calls=[second])
    response, body = await answer_and_next_body("OpenAIChat", *chunks)
    assert [(call.name, call.arguments) for call in response.tool_calls] == [("f", {"n": 1}), ("g", {"n": 2})]
    assert [call.get("extra_content") for call in body["messages"][1]["tool_calls"]] == [signed, None]


CUT_OFF = {
    "OpenAIChat": [chat_chunk("length", tool_calls=[{"index": 0, "id": "a", "function": {"name": "wipe"}}])],
    "OpenAIResponses": [
        {
            "type": "response.incomplete",
            "response": {
                "status": "incomplete",
                "output": [{"type": "function_call", "name": "wipe", "arguments": ""}],
            },
        }
    ],
    "Anthropic": [
        *anthropic_stream(
            {"type": "tool_use", "id": "a", "name": "wipe", "input": {}}, stop_reason="max_tokens"
        )
    ],
}


@pytest.mark.parametrize("adapter", CUT_OFF)
async def test_a_call_cut_off_before_its_arguments_is_not_a_call_without_arguments(adapter):
    response, _ = await answer_and_next_body(adapter, *CUT_OFF[adapter])
    assert [call.arguments for call in response.tool_calls] == ["(cut off at the token limit)"]


async def test_anthropic_gets_redacted_thinking_back_but_nothing_blank_or_unsigned():
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    blocks = redacted, {"type": "text", "text": "\n"}, {"type": "thinking", "thinking": "So", "signature": ""}
    events = anthropic_stream(*blocks, stop_reason="max_tokens", cache_read_input_tokens=100)
    response, body = await answer_and_next_body("Anthropic", *events)
    assert body["messages"][1]["content"] == [redacted, {"type": "text", "text": "(empty)"}]
    assert response.usage == Usage(101, 9)


async def test_responses_reasoning_with_nothing_after_it_is_not_sent_back():
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}]
    _, body = await answer_and_next_body("OpenAIResponses", body={"status": "incomplete", "output": output})
    assert body["input"][1] == {"role": "assistant", "content": "(empty)"}


async def test_a_responses_refusal_is_the_answer_and_its_phase_goes_back():
    content = [{"type": "refusal", "refusal": "I cannot."}]
    item = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "phase": "final_answer",
        "content": content,
    }
    response, body = await answer_and_next_body("OpenAIResponses", body={"output": [item]})
    assert (response.content, body["input"][1]) == ("I cannot.", item)


async def test_geminis_thinking_counts_as_output():
    candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "MAX_TOKENS"}
    usage = {"promptTokenCount": 3, "candidatesTokenCount": 4, "thoughtsTokenCount": 50}
    response, _ = await answer_and_next_body(
        "Gemini", body={"candidates": [candidate], "usageMetadata": usage}
    )
    assert (response.content, response.usage) == ("Hi", Usage(3, 54))


@pytest.mark.parametrize(
    ("adapter", "events"),
    [
        ("OpenAIChat", [chat_chunk("content_filter")]),
        (
            "OpenAIResponses",
            [
                {
                    "type": "response.incomplete",
                    "response": {"incomplete_details": {"reason": "content_filter"}},
                }
            ],
        ),
        ("Anthropic", [*anthropic_stream(stop_reason="refusal")]),
        ("Gemini", [{"promptFeedback": {"blockReason": "SAFETY"}}]),
        ("Gemini", [{"candidates": [{"finishReason": "RECITATION"}]}]),
    ],
)
async def test_a_filtered_answer_is_an_error_and_not_an_empty_reply(adapter, events):
    async with canned(adapter, *events) as (_, provider):
        with pytest.raises(ProviderError, match="withheld the answer"):
            await provider.complete(HELLO, Listener())


async def test_a_web_page_in_place_of_an_answer_points_at_the_address():
    async with canned("OpenAIChat", body="<h1>Welcome</h1>") as (_, provider):
        with pytest.raises(ProviderError, match="is base_url right"):
            await provider.complete(HELLO)
