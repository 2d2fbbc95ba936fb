"""Scenario files: their schema, how they are read, and how they are played."""

from actant_testing.scenarios.loader import find_scenarios, load_scenario
from actant_testing.scenarios.player import Played, play
from actant_testing.scenarios.scenario import Scenario
from actant_testing.scenarios.writer import save_scenario

__all__ = ["Played", "Scenario", "find_scenarios", "load_scenario", "play", "save_scenario"]
