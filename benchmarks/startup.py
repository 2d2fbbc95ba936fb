"""How long every command takes to answer `--help`, against an interpreter that does nothing.

From the repository's root: python -m benchmarks.startup [--rounds 9].
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click

import actant.cli
import actant_testing.cli

BARE = "python -c pass"
TARGET_SECONDS = 0.5


def paths(command, *words):
    yield words
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from paths(command.get_command(context, name), *words, name)


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure(rounds):
    """Each round runs every command once, so that a busy spell weighs on all alike."""
    commands = {BARE: [sys.executable, "-c", "pass"]}
    for program, *words in [
        *paths(actant_testing.cli.main, "actant-test"),
        *paths(actant.cli.main, "actant"),
    ]:
        commands[" ".join([program, *words])] = [Path(sys.executable).with_name(program), *words, "--help"]
    times = [{name: seconds(command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in commands}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    medians = measure(parser.parse_args().rounds)
    for name, median in medians.items():
        print(f"{name:<28}{median * 1000:5.0f} ms  {median / medians[BARE]:4.1f} times the bare interpreter")
    slowest = max(medians, key=medians.get)
    print(f"slowest: {slowest}, {medians[slowest]:.2f} s (target: under {TARGET_SECONDS} s)")
    sys.exit(medians[slowest] >= TARGET_SECONDS)
