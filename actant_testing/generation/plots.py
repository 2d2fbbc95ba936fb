"""Small scenarios around the states that independent draws almost never reach.

A late body that outlasts its undo needs a held tool, an undo, a cancellation, a release and a later message, in that
order. A plot fixes such an order and draws all the rest; `explore` then varies it like any other case.
"""

from collections.abc import Callable

from actant_testing.fakes.tools import POLICIES
from actant_testing.generation.scenarios import GONE, MEDIA, Data, Generator, resolutions, task

_DONE = {"say": "Done.", "repeat": 5}
_STOPS: tuple[Data, ...] = (
    {"cancel": True},
    {"cancel": True},
    {"terminate": True},
    {"cancel_workflow": True},
)
_UNDOS: tuple[Data, ...] = (
    *[{"undo": {"returns": "undone"}}] * 2,
    *[{"undo": {"idempotent": True}}] * 2,
    *[{"undo": {"takes": "35s"}}] * 2,
    {"undo": {"raises": "cannot undo"}},
    {"undo": {"lost": 1}},
    {"undo": {"takes": "1m"}, "timeout": "30s"},
    {"irreversible": True},
)
_SENDERS: tuple[Data, ...] = (
    {},
    {},
    {"user": "u1"},
    {"user": "u1", "grant": "autopilot"},
    {"scopes": ["pay"]},
)


def _calls(*tools: str) -> Data:
    return {"calls": [{"tool": name, "args": {"n": 1}} for name in tools]}


def _send(draw: Generator, number: int) -> Data:
    return {"send": {"text": f"Message {number}", "id": f"m{number}"} | draw.one_of(_SENDERS)}


def _some(draw: Generator, percent: int, *options: Data) -> list[Data]:
    return [draw.one_of(options)] if draw.chance(percent) else []


def _strand(number: int) -> Data:
    return {"crash": "send", "point": f"send:{number}/signal:message/before", "wake": "never"}


def _queue_behind_a_wait(draw: Generator) -> Data:
    sends = [_send(draw, number) for number in range(1, draw.one_of((3, 4, 4, 5)))]
    moves = [*sends[1:], draw.one_of((*_STOPS, {"approve": "pay"}))]
    if draw.chance(50):
        moves.insert(draw.random.randrange(len(moves)), draw.one_of(_STOPS))
    cut = draw.random.randrange(len(moves) + 1)
    return {
        "tools": {"book": draw.one_of(_UNDOS), "pay": {"approval": "Pay?"}},
        "model": [draw.one_of((_calls("pay"), _calls("book", "pay"))), _DONE],
        "steps": [
            sends[0],
            *moves[:cut],
            *([{"together": moves[cut:]}] if moves[cut:] else []),
            *_some(draw, 50, *sends),
            *_some(draw, 50, {"wait": "1m"}, _send(draw, 9)),
        ],
        "faults": [
            *(_strand(number) for number in range(2, len(sends) + 1) if draw.chance(35)),
            *_some(draw, 30, {"crash": "finalize_run", "point": "finalize_run:1/write:close_run/after"}),
        ],
        "on_completion": {},
    }


def _gaps_in_a_queue(draw: Generator) -> Data:
    """Some signals never come, so the loop's queue is not that of the stores."""
    users = [draw.one_of(("u1", "u1", "u2")) for _ in range(5)]
    sends = [
        {"send": {"text": f"Message {n}", "user": user, "trace": f"t{n}"}} for n, user in enumerate(users, 1)
    ]
    lost = {1 + draw.random.randrange(5) for _ in range(2)}
    cancel = _some(draw, 40, {"cancel": "start_run"}, {"cancel": "start_run", "turn": 2})
    return {
        "model": [_DONE],
        "steps": [{"together": sends}],
        "faults": [*map(_strand, sorted(lost)), *cancel],
    }


def _between_two_runs(draw: Generator) -> Data:
    """What is lost with a workflow task is done again, perhaps after a cancellation."""
    step, spot = draw.one_of(
        (
            *[("start_run", "write:open_run/after")] * 3,
            ("start_run", "start"),
            ("finalize_run", "write:close_run/after"),
            ("finalize_run", "start"),
            ("run_turn", "model/after"),
        )
    )
    point = f"{step}:{draw.one_of((1, 2, 2, 3))}/{spot}"
    kinds = draw.one_of(
        (
            ("cancel", "crash"),
            ("cancel", "crash"),
            ("cancel", "pause"),
            ("cancel",),
            ("terminate",),
            ("crash",),
        )
    )
    sends = [_send(draw, number) for number in range(1, draw.one_of((3, 4, 5)))]
    return {
        "model": [_DONE],
        "steps": [
            {"together": [*sends, *_some(draw, 20, *_STOPS)]},
            *_some(draw, 60, *sends, _send(draw, 9)),
        ],
        "faults": [
            *({kind: step, "point": point} for kind in kinds),
            *(_strand(number) for number in range(1, len(sends)) if draw.chance(25)),
        ],
        **draw.one_of(({}, {"on_completion": {}})),
    }


def _undo_of_a_late_body(draw: Generator) -> Data:
    body: Data = draw.one_of(
        ({"hold": True}, {"hold": True}, {"takes": "25s"}, {"hold": True, "raises": "it broke"})
    )
    afterwards = [{"release": "pay"}, *_some(draw, 60, {"wait": "2m"})]
    draw.random.shuffle(afterwards)
    loss = {draw.one_of(("crash", "pause")): "compensate_tool", "at": "effect"}
    return {
        "tools": {"book": draw.one_of(_UNDOS), "pay": body | draw.one_of(_UNDOS)},
        "model": [*draw.one_of(([_calls("book", "pay")], [_calls("book"), _calls("pay")])), _DONE],
        "steps": [_send(draw, 1), draw.one_of(_STOPS), *afterwards, _send(draw, 2)],
        "faults": _some(draw, 50, loss, loss, loss | {"times": 11}),
        **draw.one_of(({}, {}, {"rotate_after": 1})),
    }


def _two_policies(draw: Generator) -> Data:
    verdicts = (*POLICIES, *["require_approval", "another_person", "waive"] * 5)
    own = draw.one_of(({}, {"approval": "Pay {n}?"}, {"approval": "Pay?"}, {"asks": "Which?"}))
    approvers = [
        {"approve": "pay"} | draw.one_of(({}, {"by": " "}, {"by": "u1"}, {"by": " U1"})) for _ in "ab"
    ]
    return {
        "policy": draw.one_of(verdicts),
        "tools": {"pay": own | {"policy": draw.one_of(verdicts)}},
        "model": [_calls("pay"), _DONE],
        "steps": [{"send": {"text": "Pay", "user": "u1"}}, *approvers, {"approve": "pay", "by": "lead"}],
    }


def _rival_resolutions(draw: Generator) -> Data:
    wait = draw.one_of(({"approval": "Pay?"}, {"asks": "Which?"}))
    moves = resolutions({"pay": wait}) + [
        {"reject": {"call": "pay", "reason": why}} for why in ("No", "Never")
    ]
    rivals = [draw.one_of(moves) for _ in range(3)]
    return {
        "tools": {"pay": wait | {"expires": "1m"}},
        "model": [_calls("pay"), _DONE],
        "steps": [_send(draw, 1), *_some(draw, 40, {"wait": "55s"}), {"together": rivals}, {"wait": "1m"}],
        "faults": draw.client_faults(rivals) if draw.chance(50) else [],
    }


def _retries_and_a_zombie(draw: Generator) -> Data:
    retries = draw.one_of((0, 1, 2, 2))
    tool: Data = {"retries": retries, "idempotent": bool(retries), "lost": draw.random.randrange(5)}
    tool |= draw.one_of(({}, {}, {"raises": "it broke"}, {"takes": "25s"}, {"takes": "1m", "timeout": "30s"}))
    tool |= draw.one_of(({}, {"reconcile": {"returns": draw.one_of(("found", None, None, False))}}))
    spot = draw.one_of(("body/after", "body/after#2", "write:restart_call/before", "reconcile/after"))
    loss = {draw.one_of(("pause", "pause", "crash")): "execute_tool", "point": f"execute_tool:1.1/{spot}"}
    return {
        "tools": {"pay": tool},
        "model": [_calls("pay"), _DONE],
        "steps": [_send(draw, 1), {"wait": "6m"}],
        "faults": _some(draw, 80, loss, loss | {"wake": "retry"}, loss | {"times": 11}),
    }


def _subagent_cut_off(draw: Generator) -> Data:
    child = {
        "tools": {
            "book": draw.one_of(_UNDOS),
            "insure": draw.one_of(_UNDOS),
            "pay": draw.one_of(({"approval": "Pay?"}, {"takes": "25s"})),
        },
        "model": [_calls("book", "insure", "pay"), _DONE],
    }
    spot = draw.one_of(("write:receive_message/before", "signal:message/before", "signal:message/after"))
    early = {
        draw.one_of(("cancel", "terminate", "pause")): "execute_tool",
        "point": f"execute_tool:1.1/{spot}",
    }
    closed = "helper@1.1/finalize_run:1/write:close_run/after"
    late = [{kind: "finalize_run", "point": closed} for kind in ("terminate", "crash")]
    approvals = _some(draw, 40, {"together": [{"approve": "task"}] * 2})
    stop = draw.one_of(_STOPS) | draw.one_of(({}, {"agent": "helper"}))
    return {
        "subagents": {"helper": child},
        "tools": {"task": draw.one_of(({}, {"expires": "1m"})) | ({"approval": "Go?"} if approvals else {})},
        "model": [{"calls": [task("helper")]}, _DONE],
        "steps": [_send(draw, 1), *approvals, draw.one_of((stop, stop, {"approve": "pay"})), {"wait": "2m"}],
        "faults": draw.one_of(([], [early], [early], late)),
    }


def _long_transcript(draw: Generator) -> Data:
    def message(number: int) -> Data:
        media = draw.one_of(([], [], [], [MEDIA], [MEDIA, GONE]))
        return {"send": {"text": f"Part {number}. " * draw.one_of((1, 30, 100, 200)), "media": media}}

    view = draw.one_of(
        ({}, {"last_tokens": 100}, {"summary": 100}, {"summary": 100}, *[{"summary": 400}] * 2)
    )
    reply = {"say": "Noted. " * draw.one_of((1, 20))}
    return {
        "tools": {"read": {"bytes": draw.one_of((200, 2000))}},
        "model": [
            draw.one_of((reply, _calls("read")))
            | {"refuses": draw.one_of((None, None, "media", "signature"))}
            for _ in range(4)
        ],
        "steps": [message(number) for number in range(draw.one_of((2, 3, 3)))],
        "faults": _some(draw, 40, *({"pause": "run_turn", "at": "effect", "turn": turn} for turn in (2, 3))),
        **({"view": view} if view else {}),
        **draw.one_of(({}, *({"context_window": tokens} for tokens in (60, 150, 250)))),
    }


def _unfit_answers(draw: Generator) -> Data:
    answers = ({"say": "No JSON."}, {"say": '{"n": "one"}'}, {"say": '{"n": 1}'}, _calls("look"))
    cut_off = {"say": '{"n": 1}', "stop_reason": "length"}
    return {
        "output": {"n": "int"},
        "tools": {"look": {}},
        "model": [draw.one_of((*answers, *answers, cut_off)) for _ in range(5)],
        "steps": [_send(draw, 1), *_some(draw, 50, _send(draw, 2))],
    }


def _provider_down(draw: Generator) -> Data:
    trouble: tuple[Data, ...] = (
        {"outage": "5s"},
        {"outage": "4m"},
        {"unavailable": 1},
        {"unavailable": 3},
        {"hold": True},
    )
    fallback: Data = {"say": "From the fallback.", "repeat": 5} | draw.one_of(
        ({}, {"refuses": "media"}, *trouble)
    )
    backoff = {"first": draw.one_of(("2s", "0.2s")), "longest": "5s", "total": "20s"}
    return {
        "model": [{"say": "Back."} | draw.one_of(trouble), _DONE],
        "model_timeout": "45s",
        "steps": [{"send": {"text": "Look", "media": [MEDIA]}}, {"wait": "6m"}, _send(draw, 2)],
        **draw.one_of(({}, {"fallback_model": [fallback]}, {"fallback_model": [fallback]})),
        **draw.one_of(({"model_backoff": backoff}, {"model_backoff": backoff}, {"model_attempts": 2})),
    }


def _work_of_hours(draw: Generator) -> Data:
    """It outlasts every default, so each timeout must reach Temporal."""
    tool: Data = {"takes": "50m", "timeout": "1h", "undo": {"takes": "50m"}}
    tool |= draw.one_of(({}, {"approval": "Go?"}, {"idempotent": True, "retries": 1, "lost": 1}))
    slow = draw.chance(30)
    return {
        "tools": {"build": tool},
        "model": [_calls("build"), {"hold": True} if slow else _calls("build")],
        "model_timeout": "1h",
        "steps": [_send(draw, 1), {"approve": "build"}, {"wait": "105m"}, {"cancel": True}, {"wait": "2h"}],
    }


_PLOTS: tuple[Callable[[Generator], Data], ...] = (
    *[_queue_behind_a_wait, _between_two_runs, _undo_of_a_late_body, _two_policies, _subagent_cut_off] * 2,
    _gaps_in_a_queue,
    _rival_resolutions,
    _retries_and_a_zombie,
    _long_transcript,
    _unfit_answers,
    _provider_down,
    _work_of_hours,
)


def plot(draw: Generator) -> Data:
    common = {"missing_media": [GONE["uri"]], "seed": draw.ordering(), "lenient": True}
    return common | draw.one_of(_PLOTS)(draw)
