"""An answer depends neither on the format, nor on where objects were cut, nor on the reader."""

import os
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.lake.drift import drifting_lines, expected_rows, without_nulls
from tests.lake.readers import by_duckdb, by_pyarrow, paths, plain, rows_of, strictly, viewed
from tests.support.flows import KAFKA, send_kafka, target_counts
from tests.tables.judge import opened

SEEDS = range(int(os.environ.get("SCHEMA_SEEDS", "16")))
PROJECT = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}, {{sink: lines}}, {{sink: t}}]}}
    sinks:
      s: {{path: out/, format: parquet, content: $.data.value, roll: {{window: 1m}}}}
      lines: {{path: lines/, content: $.data.value, roll: {{window: 1m}}}}
      t: {{table: t, content: $.data.value, roll: {{window: 1m}}, period: hour}}
"""


def parts_of(fields, within=""):
    """SQL for each field, and for each member of a struct or of a list's first item."""
    for each in fields:
        yield (part := f'{within}"{each.name}"')
        of = each.type
        while pa.types.is_list(of):
            part, of = f"{part}[1]", of.value_type
        if pa.types.is_struct(of):
            yield from parts_of(of, f"{part}.")


def rows_as_in(table, schema):
    """In the types of Parquet's schema: a table has JSON as text, and respells some names."""
    return [as_in(row, pa.struct(schema)) for row in table.sort_by("n").to_pylist()]


def as_in(value, of):
    if value is not None and pa.types.is_struct(of):
        names = (each.name if each.name in value else f"{each.name}_1" for each in of)
        return [as_in(value[name], each.type) for name, each in zip(names, of, strict=True)]
    if value is not None and pa.types.is_list(of):
        # pyiceberg 0.12 reads a null list of structs as an empty one.
        is_doubtful = not value and pa.types.is_struct(of.value_type)
        return None if is_doubtful else [as_in(each, of.value_type) for each in value]
    return plain(value, of)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_reader_gets_the_same_rows(project, seed):
    random, bench = Random(seed), project(PROJECT)
    lines = drifting_lines(random, 30)
    cuts = sorted(random.sample(range(1, len(lines)), random.randrange(6)))
    for start, end in zip([0, *cuts], [*cuts, len(lines)], strict=True):
        send_kafka(bench, [line.encode() for line in lines[start:end]], offset=start)
        bench.advance("2m")
    assert target_counts(bench) == {"routed": len(lines), "delivered": len(lines)}
    # Odd seeds seal the hour, which compacts the table.
    bench.advance("1h" if seed % 2 else "0")
    files = paths(bench)
    assert len(files) == len(cuts) + 1
    assert not any(": null" in pq.read_schema(path).to_string() for path in files)
    found = {
        "our view of JSON lines": without_nulls(viewed(bench, "from lines order by n")),
        "our view of Parquet": without_nulls(viewed(bench, "from s order by n")),
        "our view of a table": without_nulls(
            viewed(bench, "select * exclude _time from t order by n")
        ),
        "DuckDB": rows_of(by_duckdb(files)),
        "pyarrow": rows_of(by_pyarrow(files)),
    }
    for reader, rows in found.items():
        assert strictly(rows) == strictly(expected_rows(lines)), reader
    of_table, of_files = opened(bench).scan().to_arrow().drop_columns("_time"), by_pyarrow(files)
    schema = pq.read_schema(files[-1])
    assert strictly(rows_as_in(of_table, schema)) == strictly(
        rows_as_in(of_files.select(schema.names), schema)
    )
    # DuckDB reads a part of a column by other code than the whole, so each is asked for alone.
    parts = [
        f"(select list((n, {part}) order by n) from {{0}} where {part} is not null) as p{number},"
        f"(select list({part} order by n) from {{0}}) as q{number}"
        for number, part in enumerate(parts_of(pq.read_schema(files[-1])))
    ]
    sql = f"select {', '.join(parts)}"
    of_lines = viewed(bench, sql.format("lines"))
    assert viewed(bench, sql.format("s")) == viewed(bench, sql.format("t")) == of_lines
    *columns, time = bench.cli("schema", "t", "--json").json
    assert (columns, time["name"]) == (bench.cli("schema", "s", "--json").json, "_time")
