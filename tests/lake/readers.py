"""Parquet as a sink writes it, and the outside readers that must agree with our views."""

import json
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from tests.lake.drift import parse, without_nulls
from tests.support.flows import keys
from tidegate.events import exact_json
from tidegate.lake import parquet
from tidegate.lake.formats import staging_codec
from tidegate.lake.schema.admission import Admission
from tidegate.lake.schema.declarations import declare
from tidegate.lake.schema.fields import Schema
from tidegate.operations import query
from tidegate.project.sinks import Sink
from tidegate.project.values import MB


def first_object(lines, memory_bytes=2048 * MB, **settings):
    """The bytes of a new sink's first object."""
    sink, lines = Sink(path="a/", format="parquet", **settings), list(lines)
    admission = Admission(declare(Schema(), sink.columns))
    assert not admission.take([exact_json.loads(line) for line in lines])
    staged = staging_codec(sink).compress("".join(f"{line}\n" for line in lines).encode())
    return b"".join(parquet.write([staged], sink, admission.schema, memory_bytes))


def paths(bench, prefix="out/"):
    return [bench.rt.objects.bucket().locate(key) for key in keys(bench, prefix)]


def by_duckdb(files):
    query = "FROM read_parquet(?, union_by_name = true, hive_partitioning = false)"
    database = duckdb.connect(config={"arrow_lossless_conversion": True})
    return database.sql(query, params=[files]).to_arrow_table()


def by_pyarrow(files):
    """Only new fields are joined: a type that differs is an error."""
    schema = pa.unify_schemas(list(map(pq.read_schema, files)))
    return ds.dataset(files, schema=schema, format="parquet").to_table()


def plain(value, of):
    """An Arrow value in plain Python, with exact numbers."""
    if value is None:
        return None
    if pa.types.is_struct(of):
        return {each.name: plain(value[each.name], each.type) for each in of}
    if pa.types.is_list(of):
        return [plain(each, of.value_type) for each in value]
    if isinstance(of, pa.JsonType):
        return parse(value)
    return Decimal(repr(value)) if isinstance(value, float) else value


def rows_of(table):
    rows = [plain(row, pa.struct(table.schema)) for row in table.to_pylist()]
    return without_nulls(rows)


def strictly(value):
    """So that `true` does not pass for 1."""
    if isinstance(value, dict):
        return {key: strictly(each) for key, each in value.items()}
    return list(map(strictly, value)) if isinstance(value, list) else (value, type(value) is bool)


def viewed(bench, sql):
    """The rows of a query of our own views, with exact numbers."""
    with query.run(bench.rt, sql, note=lambda text: None) as result:
        return [json.loads(row, parse_float=Decimal) for row in result.rows]
