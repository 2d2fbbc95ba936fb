"""Says what a misspelt name may have meant."""

import difflib
from collections.abc import Iterable


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of an error message: the closest valid name, or else the valid names."""
    names = list(dict.fromkeys(valid))
    if close := difflib.get_close_matches(name.lower()[:200], names, n=1, cutoff=0.5):
        return f"; did you mean '{close[0]}'?"
    return f"; valid here: {', '.join(names[:20])}" if names else ""
