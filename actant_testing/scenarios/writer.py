"""Writes a scenario as a file that reads back the same."""

from pathlib import Path
from typing import Any

from actant_testing.scenarios.scenario import Scenario, module_folders
from actant_testing.scenarios.schema import ScenarioSpec
from actant_testing.scenarios.writing import folders_from, write_yaml

_KEY_ORDER = (
    "name",
    "description",
    "agent",
    "agent_id",
    "tenant",
    "thread",
    "setup",
    "invariants",
    "http",
    "tools",
    "subagents",
    "model",
    "steps",
)


def to_data(spec: ScenarioSpec) -> dict[str, Any]:
    """What a file would hold, with steps in their short forms."""
    data = spec.model_dump(exclude_unset=True)
    data["steps"] = [_shorten(step) for step in data["steps"]]
    # Where the default is None an empty value says something: a handler, a fallback model, an output.
    optional = {key for key in data if ScenarioSpec.model_fields[key].default is None}
    said = {
        key for key, value in data.items() if value is not None and (value not in ([], {}) or key in optional)
    }
    return {key: data[key] for key in (*_KEY_ORDER, *data) if key in said}


def _shorten(step: dict[str, Any]) -> object:
    if len(step) > 1:
        return step
    ((action, value),) = step.items()
    if action == "together":
        return {action: [_shorten(each) for each in value]}
    if action in ("send", "reject") and list(value) in (["text"], ["call"]):
        return {action: next(iter(value.values()))}
    return action if value is True else step


def save_scenario(scenario: Scenario, file: Path) -> None:
    """Write a scenario so that it plays from its new place as it did from its old one."""
    data = to_data(scenario.spec)
    if scenario.spec.agent or scenario.spec.setup or scenario.spec.invariants or scenario.functions:
        data["import_from"] = folders_from(file, module_folders(scenario.spec, scenario.file))
    write_yaml(data, file)
