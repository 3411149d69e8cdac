"""Readers that are not ours decode each codec's whole object, made of many members."""

import struct
import subprocess

import duckdb
import pytest
import snappy

from tests.support.flows import KAFKA, as_bytes, keys, numbered, send_kafka
from tests.support.outside import program
from tidegate.lake.codecs import CODECS
from tidegate.sinks import catalog

ROWS = numbered(0, 3000, pad="数据 " * 40)
LINES = b"".join(as_bytes(row) + b"\n" for row in ROWS)


@pytest.fixture
def published(project):
    def publish(settings):
        bench = project(f"""
        name: shop
        pipes:
          p: {{source: {KAFKA}, to: [{{sink: s}}]}}
        sinks:
          s: {{path: out/, content: $.data.value, {settings}}}
        """)
        for offset in range(0, 3000, 500):
            send_kafka(bench, ROWS[offset : offset + 500], offset=offset)
        bench.advance("5m")
        [found] = catalog.all_objects(bench.rt, "s")
        chunks = bench.rt.objects.bucket().stream(found.key)
        assert b"".join(CODECS[found.compression].decompress(chunks)) == LINES
        return bench.rt.objects.bucket().locate(*keys(bench))

    return publish


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_the_codecs_own_command(published, codec):
    path = published(f"compression: {codec}")
    assert subprocess.check_output([program(codec), "-dc", path]) == LINES


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd"])
def test_duckdb_knows_the_codec_by_the_default_suffix(published, codec):
    path = published(f"compression: {codec}")
    found = duckdb.execute("select n from read_ndjson(?)", [path]).fetchall()
    assert found == [(n,) for n in range(3000)]


def test_a_reader_of_hadoops_snappy_framing(published):
    path = published("compression: snappy")
    with open(path, "rb") as file:  # noqa: PTH123
        data = file.read()
    assert path.endswith(".snappy")
    assert snappy.HadoopStreamDecompressor().decompress(data) == LINES
    while data:
        raw_bytes, packed_bytes = struct.unpack_from(">II", data)
        assert raw_bytes <= 64 * 1024
        data = data[8 + packed_bytes :]
