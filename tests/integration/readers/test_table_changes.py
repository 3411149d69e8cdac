"""pyiceberg, Trino and Spark read the same right rows as a table changes and is looked after."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from trino.exceptions import TrinoQueryError

from tests.integration.readers.lake import ENGINES, appended, keyed, timed
from tests.integration.readers.spark import SparkError
from tests.support.flows import manifest

DAYS = ["2025-12-30T10:00:00Z", "2025-12-31T10:00:00Z"]


def order(n, **more):
    item = {"weight": n, "code": 100 + n, "parts": [{"size": n}]}
    return {"id": n, "at": DAYS[n % 2], "price": n, "code": n, "item": item} | more


def with_codes_as_text(row):
    item = row["item"] and row["item"] | {"code": str(row["item"]["code"])}
    return row | {"code": str(row["code"]), "item": item}


def widen(shop, send, text):
    """Gives the table new columns and wider types. `send` adds rows, and returns all so far."""
    shop.assert_rows(timed(send(order(20, note="new"), order(21, item=None))))
    grown = {"weight": 1, "code": 1, "colour": "red", "parts": [{"size": 2, "unit": "cm"}, None]}
    shop.assert_rows(timed(send(order(22, item=grown))))

    halves = {"weight": 0.5, "code": 2, "parts": [{"size": 2.5}]}
    shop.assert_rows(timed(send(order(23, price=9.49, item=halves))))

    rows = send(order(24, code="A7", item={"code": "B8"}))
    shop.assert_rows(timed(map(with_codes_as_text, rows)))

    shop.bench.redeploy(text('columns: {fee: "decimal(12,4)"}'))
    rows = timed(map(with_codes_as_text, send(order(25, fee=0.0625))))
    shop.assert_rows(rows)
    assert shop.types() == {
        "id": "bigint",
        "at": "string",
        "price": "double",
        "code": "string",
        "fee": "decimal(12,4)",
        "note": "string",
        "item": "struct<weight:double,code:string,"
        "parts:array<struct<size:double,unit:string>>,colour:string>",
        "_time": "timestamp",
    }
    return rows


def tidy(shop, rows):
    assert len(shop.data_files()) > len(DAYS)
    shop.wait("2d")
    assert len(shop.data_files()) == len(DAYS)
    shop.assert_rows(rows)
    shop.wait("6d")
    shop.assert_swept()
    shop.assert_rows(rows)


def test_an_appended_table(lake):
    shop, sent = lake(appended('columns: {fee: "decimal(6,2)"}')), []

    def send(*records):
        sent.extend(shop.send(*records))
        return sent

    shop.assert_rows(timed(send(*(order(n, fee=n / 4) for n in range(10)))))
    rows = widen(shop, send, appended)
    shop.wait("6d")
    assert len(shop.data_files()) == len(DAYS)
    shop.assert_swept()
    shop.assert_rows(rows)


def test_a_keyed_table(lake):
    shop, random = lake(keyed('columns: {fee: "decimal(6,2)"}')), Random(1)
    source = shop.source_rows

    def scramble():
        """Each kind of change, and few enough of them that no file is written again."""
        updated, deleted, moved = random.sample([key for key in source if key >= 100], 3)
        other_day = DAYS[1 - DAYS.index(source[updated]["at"])]
        return [
            (updated, source[updated] | {"price": -1, "at": other_day}),
            (deleted, None),
            (moved, source[moved] | {"id": moved + 1000}),
        ]

    def send(*rows):
        shop.change(*((None, each) for each in rows), *scramble())
        return source.values()

    shop.change(*((None, order(n)) for n in range(500, 600)))
    shop.assert_rows(timed(send()))
    shop.change((None, None))
    shop.assert_rows([])
    inserts = [(None, order(n, fee=n / 4)) for n in range(100, 300)]
    shop.change((None, order(1)), (None, None), *inserts)
    shop.assert_rows(timed(send()))
    rows = widen(shop, send, keyed)
    assert any(task.delete_files for task in shop.table().scan().plan_files())
    assert shop.operations().keys() == {"append", "overwrite", "delete", "replace"}
    tidy(shop, rows)


def test_blanks_that_are_filled_later(lake):
    shop = lake(appended())
    blank = {"id": 1, "at": DAYS[0], "note": None, "tags": [], "box": {"n": 1, "lid": {}}}
    shop.send(blank | {"extra": {}})
    [file] = shop.data_files()
    with shop.table().io.new_input(file.file_path).open() as content:
        assert b"__tidegate_patches" in content.read()
    shop.assert_rows(timed([{"id": 1, "at": DAYS[0], "box": {"n": 1}}]))
    filled = {"note": "x", "tags": ["a"], "extra": {"k": 1}, "box": {"lid": {"shut": True}}}
    later = shop.send({"id": 2, "at": DAYS[0]} | filled)
    shop.assert_rows(timed([blank | {"extra": {}}, *later]))


@pytest.mark.parametrize(("period", "hours"), [("hour", 1), ("day", 24)])
def test_periods_that_are_half_an_hour_off_the_partitions(lake, period, hours):
    shop = lake(appended(f"period: {period}", "timezone: Asia/Kolkata"))
    length = timedelta(hours=hours)
    start = datetime(2025, 12, 27, 18, 30, tzinfo=UTC)  # midnight there
    edges = [start + n * length for n in range(4)]
    minutes = (0, 29, 30, 60 * hours - 1)
    times = [edge + timedelta(minutes=each) for edge in edges[:-1] for each in minutes]
    rows = [{"id": n, "at": f"{time:%FT%TZ}"} for n, time in enumerate(times)]
    shop.send(*rows)
    shop.wait("5m")
    assert len(shop.data_files()) == 6  # each period has a part of two partitions

    lower, upper = edges[1:3]
    wanted = f"_time >= '{lower.isoformat()}' AND _time < '{upper.isoformat()}'"
    in_sql = f"_time >= TIMESTAMP '{lower:%F %T} UTC' AND _time < TIMESTAMP '{upper:%F %T} UTC'"
    needed = {task.file.file_path for task in shop.table().scan(wanted).plan_files()}
    assert len(needed) == 2
    with shop.without([each for each in shop.data_files() if each.file_path not in needed]):
        for engine in ENGINES:
            condition = wanted if engine == "pyiceberg" else in_sql
            assert shop.ids(engine, [condition]) == [[4, 5, 6, 7]], engine
            with pytest.raises((FileNotFoundError, TrinoQueryError, SparkError), match="parquet"):
                shop.ids(engine, ["id >= 0"])

    sealed = manifest(shop.bench, f"{lower:%Y%m%dT%H%M%SZ}", "t")
    assert sealed["records"] == 4
    late = shop.send({"id": 0.5, "at": rows[5]["at"], "note": "late"})
    shop.assert_rows(timed(rows + late))
    shop.assert_rows_at(sealed["snapshot"], timed(rows))
