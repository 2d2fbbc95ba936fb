"""Media travel as references. Only the model's request holds their bytes."""

import base64
from pathlib import Path

import pytest

from actant import AgentRunner, Hooks, Media, ToolResult, tool
from actant.errors import DefinitionError
from actant.runtime.events import event_to_json
from actant_testing import call, say
from tests.agents.support import agent, result_of

PHOTO, INVOICE = (
    Media("store://parcel.png", "image/png", "parcel"),
    Media("store://a1.pdf", "application/pdf"),
)
CONTENT = b"PIXELS" * 500_000


async def test_bytes_reach_the_model_and_neither_history_nor_stores_nor_events(harness):
    asked = []

    async def resolve(media, context):
        asked.append((media, context.tenant, context.user))
        return CONTENT + media.uri.encode()

    invoice = tool(lambda: ToolResult("Attached.", [INVOICE, PHOTO]), name="invoice")
    caller = agent("a", call("invoice"), say("They match."), tools=[invoice])
    thread = await harness.thread(caller, hooks=Hooks(media=resolve), tenant="acme")
    await thread.send("Is this it?", media=[PHOTO], user="u1")
    await harness.finish()

    assert caller.model.requests[-1].media == {each: CONTENT + each.uri.encode() for each in (PHOTO, INVOICE)}
    assert asked == [(each, "acme", "u1") for each in (PHOTO, PHOTO, INVOICE)]
    record = harness.record
    history = b"".join(event.SerializeToString() for each in record.histories for event in each.events)
    kept = history + repr(record.threads).encode() + b"".join(map(event_to_json, record.events))
    assert b"run_turn" in history and INVOICE.uri.encode() in kept
    assert CONTENT[:12] not in kept and base64.b64encode(CONTENT[:12]) not in kept


async def test_a_tool_may_return_a_reference_alone():
    result = await result_of(tool(lambda: PHOTO, name="shoot"), hooks=Hooks(media=lambda *_: b"x"))
    assert (result.status, result.media) == ("completed", (PHOTO,))


async def test_a_file_that_is_gone_becomes_a_note_for_the_model_and_stays_in_the_transcript():
    files = {PHOTO: b"photo", INVOICE: b"invoice"}
    caller = agent("a", say("Seen."), say("Still here."))
    runner = AgentRunner(caller, tenant="t", hooks=Hooks(media=lambda media, context: files.get(media)))
    await runner.run("Look", media=[PHOTO, INVOICE])
    del files[PHOTO]
    assert (await runner.run("And now?")).reply == "Still here."

    request = caller.model.requests[-1]
    assert (request.messages[0].content, request.messages[0].media) == (
        "Look\n[parcel is not available]",
        (INVOICE,),
    )
    assert request.media == files
    assert (await runner.thread().messages())[0].media == (PHOTO, INVOICE)


async def test_a_resolver_whose_storage_is_down_is_asked_again():
    outages = [ConnectionError()]

    async def resolve(media, context):
        if outages:
            raise outages.pop()
        return b"photo"

    caller = agent("a", say("Seen."))
    await AgentRunner(caller, tenant="t", hooks=Hooks(media=resolve)).run("Look", media=[PHOTO])
    assert [request.media for request in caller.model.requests] == [{PHOTO: b"photo"}]


@pytest.mark.parametrize(
    ("resolve", "cause"),
    [
        (None, "no resolver"),
        (lambda *_: "text", "bytes or None, not str"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
)
async def test_a_missing_or_broken_resolver_fails_the_run_before_the_model_is_paid(resolve, cause):
    caller = agent("a", say("Seen."))
    run = await AgentRunner(caller, tenant="t", hooks=Hooks(media=resolve)).run("Look", media=[PHOTO])
    assert (run.outcome, caller.model.requests) == ("failed", [])
    assert cause in run.error


@pytest.mark.parametrize(
    "uri",
    ["data:image/png;base64,AAAA", "x" * 9000, b"\x89PNG", Path("a.png")],
    ids=["data", "long", "bytes", "path"],
)
def test_content_cannot_pass_for_a_reference(uri):
    with pytest.raises(DefinitionError):
        Media(uri, "image/png")


async def test_a_message_or_result_with_anything_but_references_is_refused():
    runner = AgentRunner(agent(), tenant="t")
    with pytest.raises(DefinitionError, match="must be of the type Media"):
        await runner.run("Look", media=[b"\x89PNG"])
    assert await runner.thread().messages() == []
    with pytest.raises(DefinitionError, match="are a list, not Media"):
        ToolResult("Attached.", PHOTO)


async def test_a_file_name_that_is_not_unicode_can_be_stored(tmp_path):
    hooks = Hooks(media=lambda *_: b"x")
    shoot = tool(lambda: Media("store://1", "image/png", "caf\udce9.png"), name="shoot")
    result = await result_of(shoot, hooks=hooks, checkpoint=tmp_path / "run.db")
    assert result.media[0].name == "caf\ufffd.png"
