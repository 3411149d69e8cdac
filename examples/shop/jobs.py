"""The shop's own code."""

from tidegate import Context


def notify(ctx: Context) -> dict[str, list[str]]:
    """Called with a batch of large orders. What it prints is the node's log."""
    for order in ctx.input:
        print(f"Order {order['order_id']} is for {order['amount']}: please review it")
    return {"reviewed": [order["order_id"] for order in ctx.input]}
