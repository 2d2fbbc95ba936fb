"""Checks where a command will write before it starts, so that no long run ends with nowhere to put its report."""

import errno
import os
import stat
from pathlib import Path

from actant_testing.errors import SetupError

# `--html scenarios/*.yaml` takes the first scenario for the page's name.
_INPUT_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".py")


def check_destinations(
    *, junit: Path | None = None, html: Path | None = None, out: Path | None = None
) -> None:
    """Writes nothing."""
    taken: dict[str, str] = {}
    for flag, path in {"--out": out, "--junit": junit, "--html": html}.items():
        if path is None:
            continue
        try:
            _check_writable(path, folder=flag == "--out")
        except OSError as error:
            raise SetupError(f"{flag}: cannot write to {path}: {error.strerror}") from error
        if path.suffix.lower() in _INPUT_SUFFIXES and path.is_file():
            raise SetupError(f"{flag} would overwrite {path}, which is no report")
        if (other := taken.setdefault(os.path.realpath(path), flag)) != flag:
            raise SetupError(f"{other} and {flag} both name {path}")


def _check_writable(path: Path, *, folder: bool) -> None:
    import tempfile

    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except FileNotFoundError:
        above = Path(os.path.realpath(path)).parent
        _check_writable(above, folder=True)
        return
    if is_folder != folder:
        raise _error(errno.EISDIR if is_folder else errno.ENOTDIR)
    if is_folder:
        tempfile.TemporaryFile(dir=path).close()  # permission bits do not tell of a read-only disk
    elif not os.access(path, os.W_OK):
        raise _error(errno.EACCES)


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
