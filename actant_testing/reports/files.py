"""Puts a finished report on the disk."""

from pathlib import Path

from actant_testing.errors import SetupError


def write_report(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise SetupError(f"cannot write to {path}: {error.strerror}") from error
