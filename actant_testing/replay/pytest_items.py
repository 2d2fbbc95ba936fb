"""Collects history files as pytest tests. Nothing heavy is imported until one of them runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from actant_testing.errors import HarnessFailure, SetupError

if TYPE_CHECKING:
    from actant_testing.replay.pool import Pool

_POOL: "pytest.StashKey[Pool]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("actant_histories", "history files to collect as tests", "args", ["*.history.json"])
    parser.addini("actant_replay", "options of `actant-test replay` for those tests", "args", [])


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if file_path.suffix == ".json" and any(map(file_path.match, parent.config.getini("actant_histories"))):
        return HistoryFile.from_parent(parent, path=file_path)
    return None


class HistoryFile(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return [HistoryItem.from_parent(self, name="replays")]


class HistoryItem(pytest.Item):
    def runtest(self) -> None:
        [result] = _pool(self.config).check([self.path])
        self.add_report_section("call", "replay gate", str(result) if result.ok else "")
        if not result.ok:
            raise HarnessFailure(str(result))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, HarnessFailure | SetupError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


def _pool(config: pytest.Config) -> "Pool":
    """One worker process serves the whole session."""
    if _POOL not in config.stash:
        from actant_testing.cli.replay import parse_options
        from actant_testing.replay.pool import Pool

        config.stash[_POOL] = pool = Pool(parse_options(config.getini("actant_replay")))
        config.add_cleanup(pool.close)
    return config.stash[_POOL]
