"""Outages, refusals, cancellation and keys."""

import asyncio
import logging
import subprocess
import sys
import time
import traceback
from email.utils import formatdate

import pytest

from actant.errors import DefinitionError, ProviderError, ProviderUnavailableError
from actant.messages import ToolCall
from actant.providers import ModelRequest, ModelResponse, SdkProvider
from actant.providers.failures import http_failure
from actant_testing.fakes.provider_server import ProviderServer
from tests.providers.support import (
    KEY,
    Listener,
    Script,
    canned,
    connect,
    each_adapter,
    serving,
    streamed_or_not,
    user,
)
from tests.support.temporal import refusing_address

HELLO = ModelRequest((user(),))
VARIABLES = {"Anthropic": "ANTHROPIC_API_KEY", "Gemini": "GOOGLE_API_KEY"}


@each_adapter
@streamed_or_not
@pytest.mark.parametrize(("retry_after", "status"), [(None, 503), (1.5, 429)])
async def test_an_outage_is_one_request_and_keeps_its_retry_after(adapter, streamed, retry_after, status):
    script = Script(ProviderUnavailableError("busy", retry_after=retry_after))
    async with serving(adapter, script, reasoning="Hm.") as (server, provider):
        with pytest.raises(ProviderUnavailableError, match=f"HTTP {status}: busy") as caught:
            await provider.complete(HELLO, Listener() if streamed else None)
    assert (caught.value.retry_after, len(server.requests)) == (retry_after, 1)


@each_adapter
@pytest.mark.parametrize("kind", [ProviderUnavailableError, ProviderError])
async def test_an_error_in_the_middle_of_a_stream_keeps_its_kind(adapter, kind):
    listener = Listener()

    async def stumble(speaker):
        speaker.on_text("Half")
        await listener.heard_text.wait()
        raise kind("stumbled")

    async with serving(adapter, Script(stumble)) as (_, provider):
        with pytest.raises(kind, match="stumbled"):
            await provider.complete(HELLO, listener)


@each_adapter
async def test_a_stream_that_ends_early_is_an_outage(adapter):
    async with canned(adapter) as (_, provider):
        with pytest.raises(ProviderUnavailableError, match="ended before"):
            await provider.complete(HELLO, Listener())


class Held:
    def __init__(self, speak=True):
        self.speak = speak
        self.started, self.cancelled = asyncio.Event(), asyncio.Event()

    async def complete(self, request, listener=None):
        if self.speak:
            listener.on_text("Half")
        self.started.set()
        try:
            await asyncio.Future()
        finally:
            self.cancelled.set()


@each_adapter
@streamed_or_not
async def test_cancelling_hangs_up_on_the_provider(adapter, streamed):
    script, listener = Held(speak=streamed), Listener()
    async with serving(adapter, script) as (_, provider), asyncio.timeout(30):
        task = asyncio.create_task(provider.complete(HELLO, listener if streamed else None))
        await (listener.heard_text if streamed else script.started).wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await script.cancelled.wait()


@each_adapter
async def test_a_connection_lost_in_a_stream_is_an_outage(adapter):
    listener = Listener()
    async with ProviderServer(Held()) as server:
        provider = connect(adapter, server.url)
        task = asyncio.create_task(provider.complete(HELLO, listener))
        await listener.heard_text.wait()
    async with provider:
        with pytest.raises(ProviderUnavailableError, match="connection failed"):
            await task


@each_adapter
async def test_silence_past_the_timeout_is_an_outage(adapter):
    async with serving(adapter, Held(speak=False), timeout=0.05) as (_, provider):
        with pytest.raises(ProviderUnavailableError, match="Timeout"):
            await provider.complete(HELLO)


@each_adapter
async def test_a_refused_connection_is_an_outage(adapter):
    with refusing_address() as address:
        async with connect(adapter, f"http://{address}", timeout=2) as provider:
            with pytest.raises(ProviderUnavailableError, match="connection failed"):
                await provider.complete(HELLO)


@each_adapter
async def test_a_gateways_error_page_is_an_outage(adapter):
    async with canned(adapter, body="<h1>Bad gateway</h1>", status=502) as (_, provider):
        with pytest.raises(ProviderUnavailableError, match=r"HTTP 502: .*Bad gateway"):
            await provider.complete(HELLO)


@pytest.mark.parametrize(
    ("adapter", "error"),
    [
        ("OpenAIResponses", {"type": "insufficient_quota", "code": "insufficient_quota"}),
        (
            "Anthropic",
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        ),
        (
            "Gemini",
            {"code": 429, "details": [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]},
        ),
    ],
)
async def test_a_spent_quota_fails_at_once(adapter, error):
    async with canned(adapter, body={"error": {"message": "spent", **error}}, status=429) as (_, provider):
        with pytest.raises(ProviderError, match="HTTP 429: spent"):
            await provider.complete(HELLO)


async def test_geminis_delay_is_read_from_the_body():
    body = {"error": {"code": 429, "message": "slow", "details": [{"retryDelay": "37s"}]}}
    async with canned("Gemini", body=body, status=429) as (_, provider):
        with pytest.raises(ProviderUnavailableError) as caught:
            await provider.complete(HELLO)
    assert caught.value.retry_after == 37


async def test_a_call_that_gemini_botched_is_worth_another_attempt():
    async with serving("Gemini", Script(ModelResponse("", (ToolCall("a", "f", "{"),)))) as (_, provider):
        with pytest.raises(ProviderUnavailableError, match="MALFORMED_FUNCTION_CALL"):
            await provider.complete(HELLO)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("0.5", 0.5), ("-3", 0), ("nan", None), ("soon", None), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)],
)
def test_retry_after_is_read_in_each_form(header, seconds):
    assert http_failure(429, "", {"retry-after": header}, out_of_quota=False).retry_after == seconds


def test_a_retry_after_date_becomes_seconds_from_now(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000.0)
    headers = {"retry-after": formatdate(1_000_090, usegmt=True)}
    assert http_failure(503, "", headers, out_of_quota=False).retry_after == 90


@each_adapter
async def test_the_key_is_in_no_error_repr_or_log(adapter, caplog):
    caplog.set_level(logging.DEBUG)
    body = {"error": {"code": 401, "message": f"Wrong key {KEY}, or sk-test-****cdef."}}
    async with canned(adapter, body=body, status=401) as (_, provider):
        with pytest.raises(ProviderError, match=r"HTTP 401: Wrong key \[key\], or \[key\]\.") as caught:
            await provider.complete(HELLO)
    inside = caught.tb.tb_next
    report = traceback.TracebackException(caught.type, caught.value, inside, capture_locals=True).format()
    assert caught.value.__context__ is None
    assert "HTTP" in caplog.text
    assert KEY not in "".join(report) + repr(provider) + caplog.text


@each_adapter
async def test_a_key_that_cannot_be_a_header_is_refused_unshown(adapter, caplog):
    caplog.set_level(logging.DEBUG)
    async with serving(adapter, Script(), api_key="first-half\nsecond-half") as (server, provider):
        with pytest.raises(ProviderError, match="line break") as caught:
            await provider.complete(HELLO)
    assert "-half" not in str(caught.value) + caplog.text
    assert server.requests == []


@each_adapter
async def test_a_key_is_needed_only_for_a_request_to_the_providers_own_address(adapter, monkeypatch):
    variable = VARIABLES.get(adapter, "OPENAI_API_KEY")
    for name in (variable, "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    async with serving(adapter, Script(), api_key=None) as (server, provider):
        assert (await provider.complete(HELLO)).content == "Done."
        monkeypatch.setattr(type(provider), "_default_url", server.url)
        await provider.aclose()
        with pytest.raises(ProviderError, match=f"no API key: set {variable}"):
            await provider.complete(HELLO)
        monkeypatch.setenv(variable, f"{KEY}\n")
        assert (await provider.complete(HELLO)).content == "Done."


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://me:secret@127.0.0.1", "http://127.0.0.1/?key=secret"])
def test_a_bad_address_is_refused_unshown(url):
    with pytest.raises(DefinitionError, match="base_url") as caught:
        connect("OpenAIChat", url)
    assert "secret" not in str(caught.value)


def test_an_option_that_the_adapter_sets_is_refused():
    with pytest.raises(DefinitionError, match="sets 'tools' itself"):
        connect("OpenAIChat", "http://127.0.0.1", options={"tools": []})


@each_adapter
def test_one_adapter_serves_one_event_loop_after_another(adapter):
    with ProviderServer(Script()) as server:
        provider = connect(adapter, server.url)
        assert [asyncio.run(provider.complete(HELLO)).content for _ in range(2)] == ["Done."] * 2
        assert type(provider).complete is SdkProvider.complete
        assert provider.base_url == server.url


def test_the_package_loads_no_sdk_and_names_the_extra_of_a_missing_one():
    program = """
import sys
import actant.providers.base
from actant.errors import MissingExtraError
assert not {"openai", "anthropic", "google.genai", "httpx2"} & set(sys.modules)
sys.modules.update(dict.fromkeys(["openai", "anthropic", "google", "httpx2"]))
for name in ("OpenAIChat", "Anthropic", "Gemini"):
    try:
        getattr(actant.providers, name)
    except MissingExtraError as error:
        print(str(error).split()[-1])
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert output.split() == [f"'actant-harness[{extra}]'" for extra in ("openai", "anthropic", "gemini")]
