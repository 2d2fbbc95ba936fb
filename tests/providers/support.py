"""Scripts, listeners and transcripts for the adapters' tests."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web

from actant import providers
from actant.calls import CallState
from actant.identity import mint_call_id
from actant.messages import Message, Role
from actant.providers import ModelResponse
from actant_testing.fakes.provider_server import ProviderServer

KEY = "sk-test-0123456789abcdef"
SDKS = {
    "OpenAIResponses": "openai",
    "OpenAIChat": "openai",
    "Anthropic": "anthropic",
    "Gemini": "google.genai",
}

each_adapter = pytest.mark.parametrize("adapter", SDKS)
streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def connect(adapter, url, **settings):
    pytest.importorskip(SDKS[adapter])
    return getattr(providers, adapter)("some-model", **{"base_url": url, "api_key": KEY, **settings})


@asynccontextmanager
async def serving(adapter, script, reasoning="", **settings):
    async with (
        ProviderServer(script, reasoning=reasoning) as server,
        connect(adapter, server.url, **settings) as provider,
    ):
        yield server, provider


@asynccontextmanager
async def canned(adapter, *events, body=None, status=200, headers=None):
    """A server that gives one fixed reply, for what no model script can say. Yields the bodies it got too."""
    bodies = []

    async def reply(request):
        bodies.append(await request.json())
        if isinstance(body, str):
            return web.Response(text=body, status=status, content_type="text/html")
        if body is not None:
            return web.json_response(body, status=status, headers=headers)
        lines = [f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n" for e in events]
        return web.Response(text="".join(lines), content_type="text/event-stream")

    runner = web.ServerRunner(web.Server(reply))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        async with connect(adapter, f"http://127.0.0.1:{runner.addresses[0][1]}") as provider:
            yield bodies, provider
    finally:
        await runner.cleanup()


class Script:
    """The Nth turn answers a request with N assistant messages. A turn may be an error or a function."""

    def __init__(self, *turns):
        self.turns = turns

    async def complete(self, request, listener=None):
        number = sum(message.role is Role.ASSISTANT for message in request.messages)
        turn = self.turns[number] if number < len(self.turns) else ModelResponse("Done.")
        if isinstance(turn, Exception):
            raise turn
        return await turn(listener) if callable(turn) else turn


class Listener:
    def __init__(self):
        self.text, self.reasoning = [], []
        self.heard_text = asyncio.Event()

    def on_text(self, text):
        self.text.append(text)
        self.heard_text.set()

    def on_reasoning(self, text):
        self.reasoning.append(text)


def user(text="Hello", **fields):
    return Message(Role.USER, text, **fields)


def assistant(text="", *calls):
    return Message(Role.ASSISTANT, text, calls)


def result(call, text="ok", reason=None, **fields):
    status = reason.state if reason else CallState.COMPLETED
    return Message(Role.TOOL, text, tool_call_id=call.id, status=status, reason=reason, **fields)


def stored(response, turn=1):
    """The answer as the runtime stores it, with minted ids, and a result for each call."""
    calls = tuple(
        replace(call, id=mint_call_id("run", turn, index), provider_id=call.id)
        for index, call in enumerate(response.tool_calls)
    )
    data = json.loads(json.dumps(response.provider_data, sort_keys=True))
    return Message(Role.ASSISTANT, response.content, calls, provider_data=data), *map(result, calls)
