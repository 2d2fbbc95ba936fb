"""Runs `actant-test`: in this process for speed, or as the installed program where that is the point."""

import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from actant_testing.cli import main
from tests.support.scenarios import ROOT, SCENARIOS

PROGRAMS = Path(sys.executable).parent
COMMANDS = main.names
DEADLINE = 120
"""Seconds after which a wait is a hang."""

REFUND = SCENARIOS / "refund-survives-crash.yaml"
HISTORY = ROOT / "tests/histories/0.1/approved.history.json"
GREETING = "model: [Hello]\nsteps: [send: Hi]\n"

_OF_THE_CALLER = ("PYTEST_", "NO_COLOR", "FORCE_COLOR", "TTY_", "GITHUB_ACTIONS", "ACTANT_TEST_TEMPORAL")


def invoke(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_CALLER)}
    path = os.pathsep.join([str(PROGRAMS), os.environ["PATH"]])
    return inherited | {"PATH": path, "TERM": "xterm"} | settings


def execute(*command, cwd, env=None, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(
        command, cwd=cwd, env=environment(**env or {}), text=True, timeout=DEADLINE, **streams
    )
