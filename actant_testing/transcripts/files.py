"""Reads the transcripts in a JSON or JSON Lines file."""

import json
import re
from pathlib import Path

from actant_testing.errors import SetupError
from actant_testing.json_syntax import explain_syntax
from actant_testing.transcripts.detection import body_in

MAX_FILE_BYTES = 256 * 1024 * 1024

_NEXT_VALUE = re.compile(r"\S")


def load_transcripts(path: Path) -> dict[int | None, object]:
    """Each transcript by its line, or under None when the whole file is one."""
    values = _parse(_read(path))
    if not values:
        raise SetupError("the file is empty")
    if len(values) == 1:
        only = values[0][1]
        if isinstance(only, list) and only and all(map(body_in, only)):
            raise SetupError("this is a list of request bodies; write them one to a line")
        return {None: only}
    whole = [isinstance(value, list) or body_in(value) is not None for _, value in values]
    if not any(whole):
        return {None: [value for _, value in values]}
    if not all(whole):
        odd_line = values[whole.index(not whole[0])][0]
        raise SetupError(f"line {odd_line}: either every line is a message or every line is a transcript")
    if len(dict(values)) < len(values):
        raise SetupError("two transcripts start on one line; write them one to a line")
    return dict(values)


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            # The size of a pipe is known only by reading it.
            too_large = path.stat().st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
        if too_large or len(data) > MAX_FILE_BYTES:
            raise SetupError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise SetupError(f"cannot read the file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SetupError(f"the file is not UTF-8 (byte {error.start}); save it as UTF-8") from error


def _parse(text: str) -> list[tuple[int, object]]:
    decoder = json.JSONDecoder()
    values = []
    line, counted, position = 1, 0, 0
    while start := _NEXT_VALUE.search(text, position):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise SetupError(f"{place}: not JSON: {explain_syntax(error)}") from error
        except (ValueError, RecursionError) as error:
            raise SetupError(f"line {line}: the JSON is nested too deeply or has a huge number") from error
        values.append((line, value))
    return values
