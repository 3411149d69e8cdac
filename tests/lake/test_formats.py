"""What every format in the table must do."""

import json
import subprocess
import sys
from typing import get_args

import pytest

from tidegate.lake.codecs import CODECS
from tidegate.lake.formats import FORMATS, Needs, needs_of, object_suffix, staging_codec
from tidegate.lake.schema.admission import Admission
from tidegate.lake.schema.fields import Schema
from tidegate.project.sinks import Sink
from tidegate.project.values import MB

ROWS = [{"n": n, "text": f"数据 {n}", "tags": [n]} for n in range(2500)]


def test_the_table_has_every_format_that_a_sink_can_name():
    assert tuple(FORMATS) == get_args(Sink.model_fields["format"].annotation)


@pytest.mark.parametrize("compression", CODECS)
@pytest.mark.parametrize("name", FORMATS)
def test_a_format_reads_what_it_wrote(project, name, compression):
    sink, io = Sink(path="a/", format=name, compression=compression), FORMATS[name].io
    lines = [json.dumps(row).encode() + b"\n" for row in ROWS]
    staged = [staging_codec(sink).compress(b"".join(part)) for part in (lines[:7], lines[7:])]
    admission = Admission(Schema())
    admission.take(ROWS)
    bucket = project("name: shop").rt.objects.bucket()
    bucket.create("object", io.write(staged, sink, admission.schema, 1024 * MB))
    chunks = list(io.read(bucket, "object", compression))
    assert all(chunk.endswith(b"\n") for chunk in chunks)
    assert [json.loads(line) for line in b"".join(chunks).splitlines()] == ROWS


@pytest.mark.parametrize(
    ("settings", "suffix"),
    [
        ({}, ""),
        ({"compression": "gzip"}, ".gz"),
        ({"compression": "gzip", "suffix": ""}, ""),
        ({"format": "parquet", "compression": "gzip"}, ".parquet"),
        ({"format": "parquet", "suffix": ".pq"}, ".pq"),
    ],
)
def test_an_objects_suffix(settings, suffix):
    assert object_suffix(Sink(path="a/", **settings)) == suffix


def test_a_function_needs_the_most_that_any_of_its_sinks_needs():
    lines, parquet = Sink(path="a/"), Sink(path="b/", format="parquet")
    assert needs_of([]) == needs_of([lines]) == Needs(duckdb=False, memory_bytes=1024 * MB)
    assert needs_of([parquet, lines]) == Needs(duckdb=True, memory_bytes=2048 * MB)


def test_the_table_loads_no_codec_and_no_duckdb():
    script = "import sys, tidegate.lake.formats as f; f.FORMATS['jsonl'].io; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"duckdb", "zstandard", "isal", "cramjam"}.isdisjoint(loaded)
