"""`dataclasses.replace` for frozen records without slots, at a fraction of its cost.

Every step copies several records, and the standard function took a seventh of a simulated run.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # so the type checker, and not each call, checks the names of the fields
    from dataclasses import replace
else:

    def replace(record, /, **changes):
        copy = object.__new__(type(record))
        copy.__dict__.update(record.__dict__, **changes)
        if hasattr(copy, "__post_init__"):
            copy.__post_init__()
        return copy


__all__ = ["replace"]
