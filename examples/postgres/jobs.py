"""Loads a day's orders into PostgreSQL, in place of any that an earlier attempt loaded."""

import os

import psycopg

from tidegate import Context

TABLE = """
    create table if not exists orders (
        day date not null,
        id text not null,
        customer text not null,
        amount numeric(18, 2) not null,
        placed_at timestamptz not null,
        primary key (day, id)
    )
"""
COPY = "copy orders (day, id, customer, amount, placed_at) from stdin"


def load(ctx: Context) -> dict[str, int]:
    day = ctx.params["day"]
    # One transaction: readers see the day's old rows or its new ones, and a failure leaves the old.
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection, connection.cursor() as cursor:
        # Runs take turns, so that two of one day cannot both find it empty.
        cursor.execute("select pg_advisory_xact_lock(hashtext('orders'))")
        cursor.execute(TABLE)
        cursor.execute("delete from orders where day = %s", [day])
        with cursor.copy(COPY) as copy:
            for order in ctx.read("orders"):
                # As text, a number has exactly the digits that were stored.
                amount = str(order["amount"])
                copy.write_row((day, order["id"], order["customer"], amount, order["placed_at"]))
        return {"rows": cursor.rowcount}
