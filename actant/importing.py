"""Finds the objects that users name as `module:attribute`."""

import importlib
import sys
from pathlib import Path

from actant.errors import DefinitionError, describe
from actant.suggesting import nearest


def import_object(path: str, *folders: Path) -> object:
    """Look in `folders`, then in the working folder, then wherever Python looks."""
    module_name, _, attribute = path.strip().partition(":")
    if not module_name or not attribute:
        raise DefinitionError(f"'{path}' must be written module:attribute")
    places = [str(folder.resolve()) for folder in (*folders, Path.cwd())]
    sys.path[:] = [*dict.fromkeys(places), *(entry for entry in sys.path if entry not in places)]
    _forget_namesake(module_name.partition(".")[0], places)
    try:
        found: object = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == module_name
        beside = (file.stem for place in places for file in sorted(Path(place).glob("*.py")))
        hint = nearest(module_name, beside) if missing else ""
        raise DefinitionError(f"cannot import '{module_name}': {describe(error)}{hint}") from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            public = (known for known in dir(found) if not known.startswith("_"))
            raise DefinitionError(f"'{module_name}' has no attribute '{name}'{nearest(name, public)}")
        found = getattr(found, name)
    return found


_imported_from: dict[str, Path] = {}


def _forget_namesake(name: str, places: list[str]) -> None:
    """Two folders may each have an `agent.py`; the one imported first must not stand in for the other."""
    files = (Path(place, *parts) for place in places for parts in ([f"{name}.py"], [name, "__init__.py"]))
    wanted = next((file for file in files if file.is_file()), None)
    if wanted is None:
        return
    importlib.invalidate_caches()
    if _imported_from.setdefault(name, wanted) != wanted:
        _imported_from[name] = wanted
        for loaded in [module for module in sys.modules if module.partition(".")[0] == name]:
            del sys.modules[loaded]
