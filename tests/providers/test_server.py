"""The fake server, as other people's clients see it."""

import copy
import json
import urllib.error
import urllib.request

import pytest

from actant.errors import ProviderUnavailableError
from actant.messages import ToolCall, Usage
from actant.providers import ModelRequest, ModelResponse
from actant_testing.errors import SetupError
from actant_testing.fakes.model import ScriptedModel, ScriptExhausted
from actant_testing.fakes.provider_server import ProviderServer
from actant_testing.fakes.provider_server import server as server_module
from actant_testing.transcripts import assert_valid_transcript
from tests.providers.support import KEY, Script, connect, stored, user

SCRIPT = Script(ModelResponse("Looking.", (ToolCall("c1", "find", {"order": "A1"}),), Usage(5, 2)))
ASK = {"role": "user", "content": "Hello"}
PATHS = {
    "OpenAIChat": "/v1/chat/completions",
    "OpenAIResponses": "/v1/responses",
    "Anthropic": "/v1/messages",
    "Gemini": "/v1beta/models/gemini-3-pro:generateContent",
}


@pytest.fixture
def server():
    with ProviderServer(SCRIPT, reasoning="Let me think.") as running:
        yield running


def post(server, adapter, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(server.url + PATHS[adapter], data)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response), response.headers


def strict(sdk, client, server):
    """A blocking client that checks every answer and event against the SDK's own schema."""
    make = getattr(pytest.importorskip(sdk), client)
    return make(base_url=server.url, api_key=KEY, max_retries=0, _strict_response_validation=True)


def test_openais_chat_stream_helper_completes_a_tool_loop(server):
    with strict("openai", "OpenAI", server) as client:
        with client.chat.completions.stream(model="m", messages=[ASK]) as stream:
            message = stream.get_final_completion().choices[0].message
        messages = [ASK, message, {"role": "tool", "tool_call_id": "c1", "content": "found"}]
        final = client.chat.completions.create(model="m", messages=messages)
    assert message.tool_calls[0].function.arguments == '{"order": "A1"}'
    assert final.choices[0].message.content == "Done."
    assert_valid_transcript(messages, format="openai-chat")


def test_openais_responses_stream_helper_completes_a_loop_by_previous_response_id(server):
    output = {"type": "function_call_output", "call_id": "c1", "output": "found"}
    with strict("openai", "OpenAI", server) as client:
        with client.responses.stream(model="m", input="Hello") as stream:
            first = stream.get_final_response()
        final = client.responses.create(model="m", input=[output], previous_response_id=first.id)
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    assert final.output_text == "Done."
    assert [m.content for m in server.requests[1].request.messages] == ["Hello", "Looking.", "found"]
    assert_valid_transcript([ASK, *first.output, output])
    assert_valid_transcript(server.requests[1].body)


def test_anthropics_stream_helper_completes_a_tool_loop(server):
    results = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "found"}]}
    with strict("anthropic", "Anthropic", server) as client:
        with client.messages.stream(model="m", max_tokens=9, messages=[ASK]) as stream:
            first = stream.get_final_message()
        messages = [ASK, {"role": "assistant", "content": first.content}, results]
        final = client.messages.create(model="m", max_tokens=9, messages=messages)
    assert (first.content[2].input, first.usage.input_tokens) == ({"order": "A1"}, 5)
    assert final.content[1].text == "Done."
    assert_valid_transcript(messages)


def test_geminis_chat_runs_a_function_by_itself(server):
    def find(order: str) -> str:
        return f"found {order}"

    genai = pytest.importorskip("google.genai")
    with genai.Client(vertexai=False, api_key=KEY, http_options={"base_url": server.url}) as client:
        chat = client.chats.create(model="gemini-3-pro", config={"tools": [find]})
        assert chat.send_message("Hello").text == "Done."
    assert "found A1" in server.requests[1].request.messages[-1].content
    assert_valid_transcript(chat.get_history())


TAMPERINGS = [
    ("Anthropic", lambda m: m[1]["content"][0].update(thinking="Other"), "was changed or moved"),
    ("Anthropic", lambda m: m[1]["content"][0].update(signature="AAAA"), "was changed or moved"),
    ("Anthropic", lambda m: m[1]["content"][0].pop("signature"), "lost its signature"),
    ("OpenAIResponses", lambda m: m[1].update(encrypted_content="AAAA"), "could not be verified"),
    ("OpenAIResponses", lambda m: m[1].pop("encrypted_content"), "has no encrypted_content"),
    ("OpenAIResponses", lambda m: m.pop(1), "lacks its reasoning item"),
    ("OpenAIResponses", lambda m: m.pop(2), "lacks the item that followed it"),
    ("Gemini", lambda m: m[1]["parts"][2].update(thoughtSignature="AAAA"), "corrupt"),
    ("Gemini", lambda m: m[1]["parts"][2].pop("thoughtSignature"), "lost its thought signature"),
    (
        "Gemini",
        lambda m: m[1]["parts"][1].update(thoughtSignature=m[1]["parts"][2]["thoughtSignature"]),
        "another part",
    ),
]


@pytest.mark.parametrize(("adapter", "tamper", "problem"), TAMPERINGS)
async def test_altered_reasoning_is_refused(server, adapter, tamper, problem):
    async with connect(adapter, server.url) as provider:
        first = await provider.complete(ModelRequest((user(),)))
        await provider.complete(ModelRequest((user(), *stored(first))))
    body = copy.deepcopy(server.requests[-1].body)
    tamper(body.get("messages") or body.get("input") or body["contents"])

    status, answer, _ = post(server, adapter, body)
    assert status == 400
    assert problem in answer["error"]["message"]
    assert [fault.kind for fault in server.requests[-1].faults] == ["reasoning"]


def test_calls_that_come_back_without_their_thinking_are_refused(server):
    body = {"model": "m", "max_tokens": 9, "messages": [ASK]}
    content = post(server, "Anthropic", body)[1]["content"]
    results = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1"}]}
    body["messages"] += [{"role": "assistant", "content": content[1:]}, results]
    assert "was left out" in post(server, "Anthropic", body)[1]["error"]["message"]


@pytest.mark.parametrize(
    ("adapter", "shape"),
    [
        ("OpenAIChat", {"type": "invalid_request_error", "param": None, "code": None}),
        ("OpenAIResponses", {"type": "invalid_request_error", "param": None, "code": None}),
        ("Anthropic", {"type": "invalid_request_error"}),
        ("Gemini", {"code": 400, "status": "INVALID_ARGUMENT"}),
    ],
)
def test_a_bad_body_gets_the_providers_own_error(server, adapter, shape):
    good = {
        "model": "m",
        "max_tokens": 9,
        "messages": [ASK],
        "input": [ASK],
        "contents": [{"parts": [{"text": "Hi"}]}],
    }
    no_messages = dict.fromkeys(["messages", "input", "contents"], ())
    bodies = [b"{", b"\xff", b"[" * 100_000, [], {}, good | no_messages, good | {"tools": [1]}]
    assert post(server, adapter, good)[0] == 200
    for body in bodies:
        status, answer, _ = post(server, adapter, body)
        assert "malformed" in answer["error"].pop("message")
        assert (status, answer["error"]) == (400, shape)


def test_a_body_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(server_module, "MAX_BODY_BYTES", 100)
    with ProviderServer(SCRIPT) as server:
        status, answer, _ = post(server, "Anthropic", b" " * 101)
    assert (status, answer["error"]["type"]) == (413, "request_too_large")


def test_an_outage_with_a_delay_has_a_retry_after_in_whole_seconds():
    with ProviderServer(Script(ProviderUnavailableError(retry_after=1.2))) as server:
        status, _, headers = post(server, "OpenAIChat", {"model": "m", "messages": [ASK]})
    assert (status, headers["Retry-After"]) == (429, "2")


def test_a_failure_of_the_script_is_raised_even_if_the_client_ignores_it():
    with (
        pytest.raises(ScriptExhausted, match="asked for turn 1"),
        ProviderServer(ScriptedModel()) as server,
    ):
        status, _, _ = post(server, "OpenAIChat", {"model": "m", "messages": [ASK]})
    assert status == 400
    with pytest.raises(SetupError, match="not running"):
        _ = server.url
