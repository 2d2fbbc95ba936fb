"""Stands in for a payment provider. Like a real one, it pays once for each idempotency key."""

import uuid

paid: dict[str, tuple[str, int]] = {}


async def refund(order: str, amount: int, key: str | None = None) -> str:
    paid.setdefault(key or uuid.uuid4().hex, (order, amount))
    return f"refunded {amount} for {order}"


def reset() -> None:
    paid.clear()


def refunded_once(record: object) -> None:
    """An invariant: whatever goes wrong, no order is paid twice."""
    orders = [order for order, _ in paid.values()]
    for order in orders:
        assert orders.count(order) == 1, f"order {order} was refunded {orders.count(order)} times"
