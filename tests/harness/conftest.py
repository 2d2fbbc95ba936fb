"""Fixtures for the harness's own tests."""

import pytest

from actant_testing import (
    Harness,
)
from actant_testing.plugin import shared_engines


@pytest.fixture(params=["sim", "time-skipping"])
async def bare(request):
    """A harness whose failures the test itself looks at."""
    engines = shared_engines(request.config)
    harness = Harness(request.param, engines=engines)
    yield harness
    await harness.close()
    await engines.leave_loop()
