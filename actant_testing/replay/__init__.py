"""The replay gate: whether today's code can take over the conversations that histories record."""

from typing import TYPE_CHECKING

from actant.lazy import lazy_exports

if TYPE_CHECKING:
    from actant_testing.replay.gate import assert_replays, check_histories
    from actant_testing.replay.options import GateOptions
    from actant_testing.replay.results import Failure, FileResult, GateReport, OpenCall
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "gate": "assert_replays check_histories",
            "options": "GateOptions",
            "results": "Failure FileResult GateReport OpenCall",
        },
    )

__all__ = [
    "Failure",
    "FileResult",
    "GateOptions",
    "GateReport",
    "OpenCall",
    "assert_replays",
    "check_histories",
]
