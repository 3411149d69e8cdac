"""Trino and Spark commit to a sink's table, and the sink goes on."""

import pytest

from tests.integration.readers.glue import DATABASE
from tests.integration.readers.lake import LONG_AGO, TABLE, appended, day_after, keyed, timed

DAYS = [day_after(-2), day_after(-1)]
_ALL = "options => map('rewrite-all', 'true')"
# Each ends by expiring snapshots and removing orphans.
UPKEEP = {
    "trino": [
        f"ALTER TABLE {TABLE} EXECUTE {each}"
        for each in ("optimize", "expire_snapshots", "remove_orphan_files")
    ],
    "spark": [
        f"CALL iceberg.system.{procedure}(table => '{DATABASE}.t', {argument})"
        for procedure, argument in (
            ("rewrite_data_files", _ALL),
            ("rewrite_position_delete_files", _ALL),
            ("rewrite_manifests", "use_caching => false"),
            ("expire_snapshots", "retain_last => 1"),
            ("remove_orphan_files", "prefix_listing => true"),
        )
    ],
}
SORT = {"trino": "SET PROPERTIES sorted_by = ARRAY['price']", "spark": "WRITE ORDERED BY price"}
engines = pytest.mark.parametrize("engine", UPKEEP)


def order(n, **more):
    """Java's writers spell the names with a hyphen in another way in their files."""
    item = {"unit-weight": n, "parts": [{"x-size": n}]}
    row = {"id": n, "at": DAYS[n % 2], "price": n, "note": "a", "content-type": "b", "item": item}
    return row | more


class Story:
    """`rows` is the model: by id, what the table must hold."""

    def __init__(self, shop, engine):
        self.shop, self.rows = shop, {}
        self.run, self._engine = getattr(shop, engine).query, engine

    def took(self, *records):
        self.rows |= {each["id"]: each for each in timed(records)}

    def check(self):
        self.shop.assert_rows(self.rows.values())
        assert self.shop.counted() == len(self.rows)

    def upkeep(self):
        shop = self.shop
        orphan = shop.add_orphan()
        first = shop.table().snapshots()[0]
        for statement in UPKEEP[self._engine]:
            self.run(statement)
        assert len(shop.data_files()) == len(DAYS)
        assert shop.stored_files().isdisjoint([orphan, first.manifest_list])
        self.check()

    def edit(self, deleted, updated, inserted):
        self.run(f"DELETE FROM {TABLE} WHERE id = {deleted}")
        del self.rows[deleted]
        self.run(f"UPDATE {TABLE} SET price = -price WHERE id = {updated}")
        self.rows[updated]["price"] *= -1
        time = f"TIMESTAMP '{DAYS[0][:-1].replace('T', ' ')} UTC'"
        self.run(f"INSERT INTO {TABLE} (id, price, _time) VALUES ({inserted}, 7, {time})")
        self.rows[inserted] = {"id": inserted, "price": 7, "_time": DAYS[0]}

    def alter(self, marked):
        self.run(f"ALTER TABLE {TABLE} {SORT[self._engine]}")
        self.run(f"ALTER TABLE {TABLE} ADD COLUMN mark bigint")
        self.run(f"UPDATE {TABLE} SET mark = 1 WHERE id = {marked}")
        self.rows[marked]["mark"] = 1
        self.run(f"ALTER TABLE {TABLE} RENAME COLUMN note TO remark")
        # The sink's records still have `note`, so it adds a column of that name again.
        for row in self.rows.values():
            row["remark"] = row.pop("note", None)
        if self._engine == "spark":
            self.run(f"ALTER TABLE {TABLE} RENAME COLUMN item.parts.element.`x-size` TO width")
            for item in filter(None, (row.get("item") for row in self.rows.values())):
                item["parts"] = [{"width": each["x-size"]} for each in item["parts"]]

    def end(self):
        self.shop.wait("30d")
        assert len(self.shop.data_files()) == len(DAYS)
        self.shop.assert_swept()
        self.check()


@engines
def test_an_appended_table(lake, engine):
    shop = lake(appended(), now=LONG_AGO)
    story = Story(shop, engine)

    def send(*records):
        story.took(*shop.send(*records))
        story.check()

    story.took(*shop.send(*map(order, range(40))))
    story.edit(deleted=1, updated=2, inserted=100)
    send(order(41, coupon="c"))
    story.alter(marked=4)
    send(order(42, price=9.49, item={"unit-weight": 0.5, "parts": [{"x-size": 1.5}]}))
    story.edit(deleted=5, updated=6, inserted=101)
    story.upkeep()
    story.took(*shop.send(order(43, mark=2, item={"unit-weight": 1, "colour": "red"})))
    send(order(44, mark=2.5))  # which widens the column that the other tool added
    story.edit(deleted=7, updated=8, inserted=102)
    story.end()


@engines
def test_a_keyed_table(lake, engine):
    shop = lake(keyed(), now=LONG_AGO)
    story = Story(shop, engine)

    def change(*changes):
        shop.change(*changes)
        for old, _ in changes:
            story.rows.pop(old, None)
        story.took(*(new for _, new in changes if new))

    change(*((None, order(n)) for n in range(100)))
    change((10, None), (11, order(11, note="b")))
    if engine == "spark":
        modes = ", ".join(f"'write.{each}.mode' = 'merge-on-read'" for each in ("delete", "update"))
        shared = "'write.delete.granularity' = 'partition'"  # one delete file for several
        story.run(f"ALTER TABLE {TABLE} SET TBLPROPERTIES ({modes}, {shared})")
    story.edit(deleted=1, updated=2, inserted=200)
    # Of the rows that it has deleted, updated and inserted, and of their neighbours.
    change((1, order(1)), (2, order(2)), (None, order(200)), (12, None), (13, order(300)))
    story.check()
    story.alter(marked=4)
    change((14, order(14, price=9.49, item={"unit-weight": 0.5, "parts": [{"x-size": 1.5}]})))
    change((15, None), (16, order(16, note="c")))
    story.check()
    story.edit(deleted=5, updated=6, inserted=201)
    story.upkeep()
    change((6, None), (17, order(17, note="d")), (18, order(301)))
    story.check()
    story.edit(deleted=7, updated=8, inserted=202)
    story.end()


def test_a_partition_field_of_sparks_holds_back_a_wider_type_until_it_is_gone(lake):
    shop = lake(keyed(), now=LONG_AGO)
    run = shop.spark.query
    shop.change(*((None, order(n)) for n in range(40)))
    run(f"ALTER TABLE {TABLE} ADD PARTITION FIELD bucket(2, price)")
    run(UPKEEP["spark"][0])
    shop.change((1, None), (2, order(2, note="b")))
    rows = timed(shop.source_rows.values())
    with pytest.raises(AssertionError, match=r"has partitioned table lake\.t by price_bucket"):
        shop.change((3, order(3, price=0.5)))
    shop.assert_rows(rows)

    # As the alert says. After one rewrite, a manifest of removed files still has the old spec.
    shop.bench.services.alerts.clear()
    run(f"ALTER TABLE {TABLE} DROP PARTITION FIELD bucket(2, price)")
    for statement in UPKEEP["spark"][:2] * 2:
        run(statement)
    older = "older_than => TIMESTAMP '9999-01-01', clean_expired_metadata => true"
    run(f"CALL iceberg.system.expire_snapshots(table => '{DATABASE}.t', {older})")
    assert len(shop.table().specs()) == 1
    shop.wait("30m")
    shop.assert_rows(timed(shop.source_rows.values()))
