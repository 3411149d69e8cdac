"""Trino, which Athena runs on, reads what the aws backend writes."""

import io
import re
import struct
import zlib
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
import zstandard

from tests.integration.readers.glue import create_hive_table, hive_columns
from tests.support.flows import KAFKA, keys, send_kafka, target_counts
from tidegate.lake.codecs import CODECS
from tidegate.lake.formats import FORMATS

LAKE = f"""
    name: shop
    pipes: {{p: {{source: {KAFKA}, to: [{{sink: s}}]}}}}
    sinks:
      s:
        path: out/
        content: $.data.value
        roll: {{window: 1m}}
"""
ORDERS, OBJECTS, BATCH = 20_000, 4, 1000
REGIONS = ("north", "Zürich", "東京", 'a "quoted"\nline')


def lake(**settings):
    return LAKE + "".join(f"        {name}: {value}\n" for name, value in settings.items())


def publish(bench, groups):
    """Makes an object of each group of records, and gives the objects' contents in order."""
    offset = 0
    for records in groups:
        for start in range(0, len(records), BATCH):
            send_kafka(bench, records[start : start + BATCH], offset=offset + start)
        offset += len(records)
        bench.advance("2m")
    assert target_counts(bench) == {"routed": offset, "delivered": offset}
    objects = [bench.rt.objects.bucket().get(key) for key in keys(bench)]
    assert len(objects) == len(groups)
    return objects


def location(bench):
    return f"s3://{bench.resources.lake_bucket}/out/"


def order(n):
    """Its id is beyond 2^53, so a reader that goes through a double gets the sum wrong."""
    return {
        "id": 2**53 + n,
        "region": REGIONS[n % 7 % len(REGIONS)],
        "amount": (n * 7919 % 1_000_000 - 5000) / 100,
        "item": {"quantity": n % 13},
        "coupon": None if n % 3 else f"c{n}",
    }


def totals(orders):
    return {
        "orders": len(orders),
        "ids": len({each["id"] for each in orders}),
        "coupons": sum(each["coupon"] is not None for each in orders),
        "id_sum": sum(each["id"] for each in orders),
        "amount": sum(Decimal(str(each["amount"])) for each in orders),
        "quantity": sum(each["item"]["quantity"] for each in orders),
    }


def after_first_member(data, compression):
    if compression == "snappy":
        _, packed_bytes = struct.unpack_from(">II", data)
        return data[8 + packed_bytes :]
    readers = {"gzip": zlib.decompressobj(31), "zstd": zstandard.ZstdDecompressor().decompressobj()}
    readers[compression].decompress(data)
    return readers[compression].unused_data


@pytest.mark.parametrize("compression", CODECS)
@pytest.mark.parametrize("format_", FORMATS)
def test_each_format_and_codec_gives_the_same_counts_and_sums(
    trino, aws_project, format_, compression
):
    declared = '{amount: "decimal(18,2)"}'
    bench = aws_project(lake(format=format_, compression=compression, columns=declared))
    orders = [order(n) for n in range(ORDERS)]
    for data in publish(bench, [orders[start::OBJECTS] for start in range(OBJECTS)]):
        if format_ == "parquet":
            codec = pq.read_metadata(io.BytesIO(data)).row_group(0).column(0).compression
            assert codec == ("UNCOMPRESSED" if compression == "none" else compression.upper())
        elif compression != "none":
            # Some readers stop after the first member, and say nothing.
            assert after_first_member(data, compression)

    columns = {
        "id": "bigint",
        "region": "string",
        "amount": "decimal(18,2)",
        "item": "struct<quantity:bigint>",
        "coupon": "string",
    }
    create_hive_table("s", columns, location(bench), format_)
    found = trino.query("""
        SELECT region, count(*) AS orders, count(DISTINCT id) AS ids, count(coupon) AS coupons,
            sum(CAST(id AS decimal(38))) AS id_sum, sum(amount) AS amount,
            sum(item.quantity) AS quantity
        FROM s GROUP BY region
    """)
    assert {row.pop("region"): row for row in found} == {
        region: totals([each for each in orders if each["region"] == region]) for region in REGIONS
    }


def test_parquet_whose_fields_drift_reads_right_by_the_newest_schema(trino, aws_project):
    # Each field's value in three records, an object each. The third is narrow again, so only a
    # stored schema gives the newest object the right types.
    sent = {
        "id": [1, 2, 3],
        "price": [5, 9.49, 7],
        "note": [None, "gift", "rush"],
        "item": [{"code": 7, "count": 2}, {"code": "A7", "count": 3}, {"code": 8, "count": 4}],
        "buyer": [{"name": "Ann"}, {"name": "Bo", "age": 30}, {"name": "Cy"}],
        "extra": [{}, {"colour": "red"}, {"colour": "blue"}],
        "tags": [[], ["new", "sale"], ["old"]],
        "reference": [2**53 + 1, 1.5, 2**53 + 3],
    }
    first, second, third = ({name: sent[name][n] for name in sent} for n in range(3))
    bench = aws_project(lake(format="parquet"))
    # In the third record `Id` comes before `id`, and each must still keep its own column.
    objects = publish(bench, [[first], [second | {"Id": 20}], [{"Id": 30} | third]])

    columns = hive_columns(objects[-1])
    create_hive_table("s", columns, location(bench), "parquet")
    rows = trino.query("SELECT * FROM s ORDER BY id")
    assert {name: [row[name] for row in rows] for name in rows[0]} == {
        "id": [1, 2, 3],
        "id_1": [None, 20, 30],
        "price": [5, 9.49, 7],
        "note": [None, "gift", "rush"],
        "item": [("7", 2), ("A7", 3), ("8", 4)],
        "buyer": [("Ann", None), ("Bo", 30), ("Cy", None)],
        "extra": [(None,), ("red",), ("blue",)],
        "tags": [[], ["new", "sale"], ["old"]],
        "reference": [2**53 + 1, Decimal("1.5"), 2**53 + 3],
    }
    assert re.fullmatch(r"decimal\(38,\d+\)", columns.pop("reference"))
    assert columns == {
        "id": "bigint",
        "Id_1": "bigint",
        "price": "double",
        "note": "string",
        "item": "struct<code:string,count:bigint>",
        "buyer": "struct<name:string,age:bigint>",
        "extra": "struct<colour:string>",
        "tags": "array<string>",
    }


def test_the_iceberg_catalog_is_on_the_same_glue_and_s3(trino, aws_project):
    bench = aws_project(lake())
    trino.query(f"""
        CREATE TABLE iceberg.lake.t WITH (location = '{location(bench)}t') AS SELECT 7 AS n
    """)
    assert trino.query("SELECT n FROM iceberg.lake.t") == [{"n": 7}]
    table = bench.clients.general("glue").get_table(DatabaseName="lake", Name="t")["Table"]
    stored = [f"s3://{bench.resources.lake_bucket}/{key}" for key in keys(bench)]
    assert table["Parameters"]["metadata_location"] in stored
