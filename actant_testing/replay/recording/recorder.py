"""`record`: from a source of histories to a folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from temporalio.converter import DataConverter

from actant.runtime.temporal.connecting import client_options, connect
from actant_testing.errors import SetupError
from actant_testing.replay.recording.live import pull
from actant_testing.replay.recording.saving import Folder
from actant_testing.replay.recording.scenarios import record_scenarios
from actant_testing.replay.references import resolve


@dataclass(frozen=True)
class Source:
    scenarios: Sequence[str] = ()
    engine: str = "time-skipping"
    workflow_ids: Sequence[str] = ()
    query: str | None = None
    address: str | None = None
    namespace: str | None = None
    data_converter: object = None


async def record(source: Source, out: Path, *, redacted: bool = False, say: Callable[[str], None]) -> bool:
    """Returns False if a scenario failed. Its histories are then not saved."""
    live = bool(source.workflow_ids) or source.query is not None
    if live == bool(source.scenarios):
        raise SetupError("give either scenario files, or --workflow-id or --query for a live server")
    if not live:
        return await record_scenarios(source.scenarios, source.engine, Folder(out, redacted), say)
    converter = resolve([source.data_converter or DataConverter.default], DataConverter)[0]
    folder, saved = Folder(out, redacted, converter), 0
    client = await connect(client_options(source.address, source.namespace) | {"data_converter": converter})
    async for name, history in pull(client, source.workflow_ids, source.query, say):
        file, outcome = await folder.save(name, history.workflow_id, history.events)
        say(f"{outcome:<9} {file}")
        saved += 1
    if not saved:
        raise SetupError("there was no history to save")
    return True
