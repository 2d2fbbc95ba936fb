"""Made-up values that are the same on every run."""

import inspect
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from actant.suggesting import nearest
from actant_testing.errors import SetupError

if TYPE_CHECKING:
    from faker import Faker


@cache
def _faker() -> "Faker":
    from faker import Faker

    return Faker()


@cache
def faker_providers() -> list[str]:
    return sorted(
        {
            name
            for provider in _faker().providers
            for name in dir(provider)
            if name[0] != "_" and callable(getattr(provider, name))
        }
    )


def fake(provider: str, seed: int | str = 0) -> Any:
    """A Faker provider's value. The same seed always gives the same value."""
    if provider not in faker_providers():
        raise SetupError(f"Faker has no provider '{provider}'{nearest(provider, faker_providers())}")
    _faker().seed_instance(f"{provider}/{seed}")
    method = getattr(_faker(), provider)
    return method(**_fixed_span(method))


def _fixed_span(method: Any) -> dict[str, Any]:
    """Faker's dates end at the present by default, and would differ from one run to the next."""
    ends = {
        "end_datetime": datetime(2025, 1, 1),
        "start_date": datetime(2000, 1, 1),
        "end_date": datetime(2025, 1, 1),
    }
    wanted = inspect.signature(method).parameters
    relative = any(word in method.__name__ for word in ("past", "future"))
    return {} if relative else {name: value for name, value in ends.items() if name in wanted}


def filler(size: int) -> str:
    return "x" * size
