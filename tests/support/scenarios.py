"""Scenarios for tests: the committed ones, and ones written on the spot."""

import textwrap
from pathlib import Path

from actant_testing import load_scenario

ROOT = Path(__file__).parents[2]
SCENARIOS = ROOT / "scenarios"


def write(folder, text, name="case.yaml"):
    file = folder / name
    file.write_text(textwrap.dedent(text))
    return file


def scenario(folder, text):
    return load_scenario(write(folder, text))


def broken(played):
    return [violation.invariant for violation in played.violations]
