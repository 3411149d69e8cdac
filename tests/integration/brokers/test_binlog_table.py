"""A keyed table, read by pyiceberg, equals MySQL's own `select *`."""

from contextlib import closing
from random import Random

from tests.integration.brokers.mirror import Mirror, Orders, assert_follows


def test_through_a_snapshot_random_changes_and_kills(tmp_path, mysql):
    orders = Orders(mysql, ["n"], Random(1))
    source = mysql.source("snapshot: true, tables: shop.orders")
    # This source gives no types, so these would be a double and text.
    columns = "{amount: 'decimal(12,2)', seen: timestamp}"
    with closing(Mirror(tmp_path, source, ["n"], orders.write, orders.selected, columns)) as mirror:
        assert_follows(mirror, orders)
