"""What each kind of source, and each stage of a pipe, does to a keyed table."""

import json

import pytest

from tests.support.flows import KAFKA
from tests.tables.judge import table_rows
from tests.tables.test_keys import UPSERTS, Topic, text

DMS = '{type: cdc, dms: "arn:aws:kinesis:us-east-1:123456789012:stream/changes"}'


def test_dms_changes_are_in_order_across_shards(project):
    bench = project(text("key: id", DMS))

    def land(shard, offset, second, operation, row=None):
        metadata = {
            "record-type": "data" if row else "control",
            "operation": operation,
            "table-name": "orders",
            "timestamp": f"2026-01-01T00:00:0{second}.000000Z",
        }
        bench.write({"line": json.dumps({"data": row, "metadata": metadata})})
        bench.cli("send", "p", bench.root / "line", "--partition", shard, "--offset", offset)
        bench.advance("2m")
        return table_rows(bench)

    land(1, 900, 1, "load", {"id": 1, "v": "loaded"})
    assert land(0, 1, 3, "update", {"id": 1, "v": "new"}) == [{"id": 1, "v": "new"}]
    assert land(1, 901, 2, "load", {"id": 1, "v": "late"}) == [{"id": 1, "v": "new"}]
    assert land(1, 902, 4, "truncate-table") == []
    assert land(0, 2, 5, "insert", {"id": 2}) == [{"id": 2}]
