"""Colours, progress and pipes."""

import contextlib
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cli.support import GREETING, HISTORY, execute
from tests.support.scenarios import ROOT, write

RUN = ("actant-test", "run", "case.yaml", "--engine", "sim")
COLOUR = re.compile(r"\x1b\[(\d+;)*([349][0-8])(;\d+)*m")


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, GREETING + "name: Café ☕")
    write(tmp_path, '[{"role": "user", "content": "Hi"}]', "chat.json")
    return tmp_path


def on_a_terminal(folder, *streams, **env):
    """What a terminal gets from these streams, and the finished command."""
    screen, device = pty.openpty()

    def read():
        chunks = []
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(screen, 65536):
                chunks.append(chunk)
        os.close(screen)
        return b"".join(chunks).decode()

    with ThreadPoolExecutor(1) as thread:
        shown = thread.submit(read)
        try:
            done = execute(*RUN, cwd=folder, env=env, **dict.fromkeys(streams, device))
        finally:
            os.close(device)
    assert done.returncode == 0
    return shown.result(), done


def test_a_terminal_gets_colour_unless_no_color_is_set(folder):
    coloured, _ = on_a_terminal(folder, "stdout", "stderr")
    plain, _ = on_a_terminal(folder, "stdout", "stderr", NO_COLOR="1")

    assert "\x1b[32mPASS" in coloured and COLOUR.search(coloured)
    assert "PASS Café" in plain and not COLOUR.search(plain)


@pytest.mark.slow
def test_progress_goes_to_the_terminal_and_a_pipe_gets_plain_results(folder):
    shown, done = on_a_terminal(folder, "stderr")

    assert "0/1" in shown and "PASS" not in shown
    assert re.fullmatch(r"PASS Café ☕ \([\d.]+ s\)\n\n1 passed, 0 failed\n", done.stdout)


@pytest.mark.slow
def test_a_pipe_that_cannot_carry_a_character_gets_its_escape_and_no_progress(folder):
    done = execute(*RUN, cwd=folder, env={"PYTHONIOENCODING": "ascii"})

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(r"PASS Caf\xe9 \u2615")


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--help"],
        ["init"],
        ["check", "chat.json"],
        RUN[1:],
        *(
            pytest.param(arguments, marks=pytest.mark.slow)
            for arguments in (
                ["run", "case.yaml", "--json"],
                ["sweep", "case.yaml"],
                ["explore", "--cases", "5"],
                ["record", "case.yaml", "--out", "out"],
                ["replay", HISTORY],
                ["lint", ROOT / "actant/runtime/temporal"],
                ["schema"],
            )
        ),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_closed_pipe_ends_a_command_quietly(folder, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = execute("actant-test", *arguments, cwd=folder, stdout=pipe)

    assert (done.returncode, done.stderr) == (141, "")
    assert arguments != ["init"] or (folder / ".github/workflows/actant.yml").exists()
