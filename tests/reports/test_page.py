"""The page of `--html`, in a browser."""

import itertools
import json

import pytest

from tests.cli.support import GREETING, HISTORY, REFUND
from tests.support.scenarios import ROOT, SCENARIOS, write

DOUBLE_REFUND = ROOT / "examples/double_refund/refund.yaml"
SIM = ("--engine", "sim")
LONG = """
    tools: {search: {returns: found}}
    max_turns: 101
    model: [{calls: [search], repeat: 100}, Done]
    steps: [send: Go]
    faults: [{crash: execute_tool, turn: 50, at: effect}]
"""
MARKUP = """"'></title></style><img src=x.png class=injected><script>document.title='ran'</script>{{ 7*7 }}"""

# The lowest ratio of a text's colour to the first opaque colour behind it, as WCAG defines it.
CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const pixel = colour => {
    pen.clearRect(0, 0, 1, 1); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data];
  };
  const light = rgb => [.2126, .7152, .0722].reduce((sum, weight, i) =>
    sum + weight * (rgb[i] <= 10 ? rgb[i] / 3294 : ((rgb[i] / 255 + .055) / 1.055) ** 2.4), .05);
  const behind = node => {
    const colour = pixel(getComputedStyle(node).backgroundColor);
    return colour[3] == 255 ? colour : behind(node.parentElement);
  };
  return Math.min(...[...document.querySelectorAll("body *")].filter(node => !node.children.length && node.textContent)
    .map(node => light(pixel(getComputedStyle(node).color)) / light(behind(node)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


def lanes(page):
    return dict(
        page.eval_on_selector_all(
            ".lane",
            "all => all.map(lane => [lane.firstElementChild.innerText,"
            " [...lane.querySelectorAll('.mark')].map(mark => mark.innerText).join(' ')])",
        )
    )


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def span(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"], box["x"] + box["width"]


def in_sight(page, selector):
    return page.locator(selector).evaluate(
        "node => { const box = node.getBoundingClientRect();"
        " return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === node }"
    )


def test_each_call_and_worker_has_a_lane_with_its_waits_effects_and_crashes(report):
    page = report("run", REFUND, *SIM, status=0)

    assert lanes(page) == {
        "user": "sends approve",
        "model": "calls says",
        "refund": "waits starts returns outcome_unknown",
        "mail": "starts returns completed",
        "worker 1": "start turn admit admit execute resolve execute CRASH",
        "worker 2": "execute collect turn finish",
        "thread": "completed",
    }
    assert texts(page, ".break") == ["+3d"]
    wait, days = span(page, ".bar.wait"), span(page, ".break")
    assert wait[0] < days[0] < days[1] < wait[1] < span(page, ".strike")[0]
    assert span(page, ".scroll")[1] < span(page, "aside")[0]
    assert texts(page, ".transcript .bad") == ["outcome_unknown"]
    assert texts(page, ".violation, .chart .suspect") == []


@pytest.mark.slow
def test_marks_stand_in_the_order_of_events_and_never_cover_each_other(report):
    page = report("run", SCENARIOS / "subagents-finish-together.yaml", *SIM, status=0)

    marks = page.eval_on_selector_all(
        "a.mark", "all => all.map(a => [document.querySelector(a.hash).rowIndex, a.getBoundingClientRect()])"
    )
    boxes = [box for _, box in sorted(marks, key=lambda mark: mark[0])]
    assert len(boxes) == page.locator(".moments tr").count()
    for before, after in itertools.combinations(boxes, 2):
        assert before["left"] < after["left"]
        assert before["top"] != after["top"] or before["right"] < after["left"]


@pytest.mark.slow
def test_subagents_have_their_own_lanes_and_transcripts(report):
    page = report("run", SCENARIOS / "subagents-finish-together.yaml", *SIM, status=0)

    assert lanes(page).keys() >= {"fly", "stay", "flights: model", "hotels: model"}
    assert texts(page, "aside h3") == ["Transcript", "Transcript of flights", "Transcript of hotels"]


@pytest.mark.slow
def test_a_sweep_shows_the_points_that_broke_and_highlights_the_violation(report):
    page = report("sweep", DOUBLE_REFUND, "--jobs", 1, status=1)

    assert texts(page, ".violation strong") == ["order A1 was refunded 2 times"]
    assert texts(page, ".chart .suspect") == ["starts", "returns", "starts", "returns", "completed"]
    assert texts(page, ".transcript code.suspect") == ['issue_refund(order="A1", amount=42)']
    broke = page.eval_on_selector_all(".cells .broke", "all => all.map(cell => cell.title)")
    assert "crash at execute_tool:1.1/body/after" in broke
    assert all(title.startswith(("crash at execute_tool", "pause at execute_tool")) for title in broke)
    for fault in ("crash", "store_error", "pause", "cancel"):
        cell = page.locator(f".cells [title^='{fault} at']").first.bounding_box()
        name = page.locator(".faults span", has_text=fault.replace("_", " ")).first.bounding_box()
        assert cell["y"] == name["y"]
    assert page.evaluate(CONTRAST) >= 4.5
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(CONTRAST) >= 4.5


@pytest.mark.slow
def test_every_row_of_a_grid_that_wraps_is_named(report, tmp_path):
    page = report("sweep", write(tmp_path, GREETING), status=0, viewport={"width": 360, "height": 700})

    tops = "all => [...new Set(all.map(node => node.getBoundingClientRect().top))]"
    rows = page.eval_on_selector_all(".cells", tops)
    assert len(rows) > 1 and page.eval_on_selector_all(".faults", tops) == rows
    assert texts(page, ".map .facts b") == ["each single fault survived"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_an_exploration_shows_what_it_reached_and_missed(report):
    page = report("explore", "--cases", 10, status=0)

    assert page.inner_text("h1").startswith("10 cases")
    reached, missed = texts(page, ".states th"), page.inner_text(".reach .note")
    assert reached and missed.startswith("Not reached: ")
    assert set(reached).isdisjoint(missed.removeprefix("Not reached: ").rstrip(".").split(", "))


@pytest.mark.slow
def test_a_replay_shows_what_was_recorded_and_what_no_longer_fits(report, tmp_path):
    write(tmp_path, "from actant import Agent\nagent = Agent(id='support')", "toolless.py")
    write(tmp_path, "{", "cut.json")
    page = report("replay", HISTORY, "cut.json", "--agent", "toolless:agent", "--jobs", 1, status=1)

    assert texts(page, ".violation p > code")[0] == "agent"
    assert "the file is cut off" in texts(page, ".violation strong")[-1]
    assert texts(page, ".repeat code")[0] == f"actant-test replay {HISTORY} --agent toolless:agent"
    assert "waiting" in lanes(page)["issue_refund"]
    assert texts(page, ".chart .suspect") and texts(page, ".transcript code.suspect")


@pytest.mark.slow
def test_a_long_run_is_abridged_around_its_crash(report, tmp_path):
    page = report("run", write(tmp_path, LONG), *SIM, status=0)

    shown = lanes(page)
    assert shown["search #50"] == "starts returns outcome_unknown" and "search #30" not in shown
    assert list(shown)[:4] == ["user", "model", "worker 1", "worker 2"]
    left_out = [int(text.removesuffix(" more")) for text in texts(page, ".break")]
    # Eight moments to a round, six to begin and end the run, the crash and the second attempt.
    assert page.locator("a.mark").count() + sum(left_out) == 100 * 8 + 6 + 2
    assert texts(page, ".transcript .gap p") == ["82 more messages"]
    assert not in_sight(page, "a.mark.fault")
    page.click("text=go to the first fault")
    assert in_sight(page, "a.mark.fault")


def test_failures_come_first_and_open(report, tmp_path):
    write(tmp_path, GREETING, "a.yaml")
    write(tmp_path, GREETING + "expect: {reply: Bye}", "b.yaml")
    page = report("run", tmp_path, *SIM, status=1)

    assert page.inner_text("h1") == "1 passed, 1 failed"
    assert (texts(page, ".case h2"), texts(page, ".case[open] h2")) == (["b", "a"], ["b"])


@pytest.mark.parametrize("width", [360, 1400])
def test_users_text_stays_text_and_inside_the_window(report, tmp_path, width):
    text = f"{MARKUP}\x00\x1b[2J\u202e{'W' * 6000}"
    case = {
        "name": text,
        "tools": {"t": {"approval": MARKUP.partition("{")[0], "returns": text}},
        "model": [
            {"say": text, "calls": [{"tool": "t", "id": MARKUP, "args": {MARKUP: text}}, {"tool": MARKUP}]}
        ],
        "steps": [{"send": text}, {"approve": "t"}],
        "expect": {"reply": MARKUP + "?"},
    }
    file = write(tmp_path, json.dumps(case, indent=1), "<i class=injected>.yaml")
    page = report("run", file, *SIM, status=1, viewport={"width": width, "height": 800})

    assert page.locator(".injected, script, img").count() == 0
    for selector in (".case h2", ".transcript .user p", ".transcript .assistant p", ".transcript .tool p"):
        assert texts(page, selector)[0].startswith(MARKUP + r"\x00\x1b[2J\u202eWWW")
    assert f"{MARKUP} #1" in lanes(page)
    assert texts(page, ".transcript .user p")[0].endswith(f"… ({len(text):,} characters)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
