"""Scripted models, tools and values."""

import pytest

from actant import Agent, Hooks, Media
from actant_testing import (
    Outcome,
    ScriptedModel,
    SetupError,
    Turn,
    fake,
    scripted_tool,
)
from tests.harness.support import open_with


@pytest.mark.parametrize(("approval", "status"), [(True, "waiting"), (False, "completed")])
async def test_a_scripted_tool_takes_approval_as_a_flag_too(bare, approval, status):
    thread = await open_with(bare, scripted_tool("pay", approval=approval))
    await thread.send("Go")
    assert thread.status("pay") == status


def test_a_scripted_tool_ignores_none_of_its_options():
    with pytest.raises(SetupError, match="hold belongs inside an Outcome"):
        scripted_tool("pay", Outcome(returns="paid"), hold=True)
    with pytest.raises(SetupError, match="no option 'aproval'; did you mean 'approval'"):
        scripted_tool("pay", aproval="Pay?")


async def test_a_scripted_value_is_json_beside_media_too(bare):
    scan = scripted_tool("scan", returns={"ok": True}, media=[Media("store://a.png", "image/png")])
    thread = await open_with(bare, scan, hooks=Hooks(media=lambda media, context: b"png"))
    await thread.send("Go")
    assert thread.call("scan").result.content == '{"ok": true}'


async def test_a_scripted_model_records_requests_and_streams(bare):
    heard = []

    class Sink:
        async def publish(self, event):
            heard.append(event)

    model = ScriptedModel(Turn("One two three.", unavailable=1))
    thread = await bare.thread(Agent(id="a", instructions="Count."), model=model, hooks=Hooks(sink=Sink()))
    await thread.send("Go")
    await bare.close()
    assert [request.instructions for request in model.requests] == ["Count.", "Count."]
    assert [event.text for event in heard if event.type == "text_delta"] == ["One ", "two ", "three."]


@pytest.mark.parametrize("provider", ["name", "date_time", "date_of_birth", "iso8601", "date_time_this_year"])
def test_faker_values_depend_on_the_seed_alone(provider):
    assert fake(provider, 1) == fake(provider, 1) != fake(provider, 2)
