import pytest

from tests.replay.support import recorded_orders


@pytest.fixture(scope="session")
def orders():
    """Histories of the `Order` workflow as JSON: plain, patched and salted."""
    return recorded_orders()
