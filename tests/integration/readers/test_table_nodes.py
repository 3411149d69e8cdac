"""pyiceberg, Trino and Spark read the same right rows from the tables that sql nodes write."""

import json
import math
from decimal import Decimal

from tests.integration.readers.glue import DATABASE
from tests.integration.readers.lake import ENGINES, LONG_AGO, TABLE, day_after
from tests.support.bench import at
from tidegate.operations import runs

TIMES = [day_after(-2), day_after(-1), day_after(-1).replace("T10", "T11")]
MODES = {"t": {}, "whole": {"replace": "all"}, "merged": {"key": "id"}}


def project_text(sql, tables):
    nodes = {
        name: {"sql": sql, "write": {"table": f"{DATABASE}.{name}"} | MODES[name]}
        for name in tables
    }
    return json.dumps({"name": "shop", "workflows": {"w": {"nodes": nodes}}})


class Nodes:
    """A node for each way to write. `rows` is the model: by table, what it must hold."""

    def __init__(self, lake, *tables):
        self.shop = lake(project_text("select 1", tables), now=LONG_AGO)
        self.rows = {name: [] for name in tables}

    def write(self, time, sql, rows):
        """`rows` are what `sql` gives."""
        bench = self.shop.bench
        bench.redeploy(project_text(sql, self.rows))
        run = runs.start_run(bench.rt, "w", at_ms=at(time))
        bench.advance("1m")
        shown = runs.show_run(bench.rt, run["id"])
        assert shown["status"] == "succeeded", shown
        new = [each | {"_run_time": time} for each in rows]
        for name, old in self.rows.items():
            newer = [each for each in old if each["_run_time"] > time]
            if name == "t":
                self.rows[name] = [each for each in old if each["_run_time"] != time] + new
            elif name == "whole":
                self.rows[name] = newer or new
            else:
                self.rows[name] = list({each["id"]: each for each in old + new + newer}.values())

    def check(self):
        for name, rows in self.rows.items():
            self.shop.assert_rows(rows, name)

    def tidy(self):
        self.shop.bench.advance("30d")
        for name in self.rows:
            self.shop.assert_swept(name)
        self.check()


def test_each_way_to_write_through_reruns_new_columns_and_wider_types(lake):
    nodes = Nodes(lake, *MODES)

    def write(time, ids, columns, values):
        sql = f"select n as id, {columns} from range({ids.start}, {ids.stop}) as t(n)"
        nodes.write(time, sql, [{"id": n} | values(n) for n in ids])

    narrow = "n::int as price, 1.5 as fee, {size: n, parts: [{n: 1}]} as item"
    for time, ids in ((TIMES[0], range(40)), (TIMES[1], range(100, 140))):
        write(
            time,
            ids,
            narrow,
            lambda n: {"price": n, "fee": 1.5, "item": {"size": n, "parts": [{"n": 1}]}},
        )
    # A rerun of the older time, with some of its own keys and some of the newer one's.
    write(
        TIMES[0],
        range(37, 43),
        "'new' as note, {colour: 'red'} as item",
        lambda _: {"note": "new", "item": {"colour": "red"}},
    )
    assert any(task.delete_files for task in nodes.shop.table("merged").scan().plan_files())
    nodes.check()
    write(
        TIMES[2],
        range(140, 145),
        "n / 2 as price, 0.0625 as fee, {size: 0.5::double, parts: [{n: 2.5::double}]} as item",
        lambda n: {"price": n / 2, "fee": 0.0625, "item": {"size": 0.5, "parts": [{"n": 2.5}]}},
    )
    nodes.check()
    types = nodes.shop.types()
    assert (types["price"], types["fee"]) == ("double", "decimal(38,4)")
    assert types["item"] == "struct<size:double,parts:array<struct<n:double>>,colour:string>"
    nodes.tidy()
    assert len(nodes.shop.data_files()) == 2


def test_the_types_and_names_that_only_sql_gives(lake):
    nodes = Nodes(lake, "t")
    columns = {
        "total": (f"sum({10**30}::hugeint)", 10**30),
        "tiny": ("200::utinyint", 200),
        "money": ("-12345678901234567.89", Decimal("-12345678901234567.89")),
        "mood": ("'b'::enum('a', 'b')", "b"),
        "opens": ("time '01:02:03'", "01:02:03"),
        "ref": (f"'{'a' * 32}'::uuid", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
        "wall": ("timestamp_ms '1969-12-31 23:59:59.5'", "1969-12-31T23:59:59.500000Z"),
        "pair": ("[1, 2]::int[2]", [1, 2]),
        "counts": ("map {'a': {n: 1}, 'b': {n: 2}}", {"a": {"n": 1}, "b": {"n": 2}}),
        "nothing": ("null", None),
        "count_star()": ("count(*)", 1),
        "Größe in cm": ("{'x-y': 1}", {"x-y": 1}),
    }
    picked = ", ".join(f'{sql} as "{name}"' for name, (sql, _) in columns.items())
    row = {"id": 1} | {name: value for name, (_, value) in columns.items()}
    nodes.write(TIMES[0], f"select 1 as id, {picked}", [row])
    nodes.check()


def test_filters_find_nan_infinity_and_their_neighbours(lake):
    nodes = Nodes(lake, "t")
    files = [[math.nan, 1.5, -7.0], [math.inf, -math.inf], [-0.0], [math.nan], [None]]
    for day, values in enumerate(files):
        rows = [{"id": 10 * day + n, "x": x} for n, x in enumerate(values)]
        listed = ", ".join(f"({each['id']}, try_cast('{each['x']}' as double))" for each in rows)
        nodes.write(day_after(day - 9), f"from (values {listed}) as t(id, x)", rows)
    nodes.check()
    is_nan = {"pyiceberg": "x IS NAN", "trino": "is_nan(x)", "spark": "x = double('NaN')"}
    for engine in ENGINES:
        conditions = [is_nan[engine], "x < 0.0", "x = 1.5", "x > 9.0", "x >= 0.0 AND x < 1.0"]
        large = [0, 10, 30] if engine == "spark" else [10]  # to Spark, NaN is the greatest
        assert nodes.shop.ids(engine, conditions) == [[0, 30], [2, 11], [1], large, [20]], engine


def test_a_rerun_finds_its_rows_after_other_tools_have_moved_them(lake):
    nodes = Nodes(lake, "t")

    def write(time, ids):
        sql = f'select n as id, 1 as "a-b" from range({ids.start}, {ids.stop}) as t(n)'
        nodes.write(time, sql, [{"id": n, "a-b": 1} for n in ids])

    write(TIMES[1], range(20))
    write(TIMES[2], range(20, 40))
    nodes.shop.trino.query(f"ALTER TABLE {TABLE} EXECUTE optimize")
    nodes.shop.spark.query(f"UPDATE {TABLE} SET id = -id WHERE id = 1")
    nodes.shop.trino.query(f"DELETE FROM {TABLE} WHERE id = 21")
    nodes.rows["t"].pop(21)
    assert len(nodes.shop.data_files()) == 1
    write(TIMES[1], range(5))
    nodes.check()
    nodes.tidy()
