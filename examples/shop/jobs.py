"""The shop's own code."""

from typing import Any

from tidegate import Context


def date_order(event: dict[str, Any]) -> dict[str, Any]:
    """An order that does not say when it was placed is dated by its arrival."""
    event["data"].setdefault("placed_at", event["time"])
    return event


def notify(ctx: Context) -> dict[str, list[str]]:
    """Called with a batch of large orders. What it prints is the node's log."""
    names = [order.get("order_id", "with no id") for order in ctx.input]
    for name, order in zip(names, ctx.input, strict=True):
        print(f"Order {name} is for {order['amount']}: please review it")
    return {"reviewed": names}
