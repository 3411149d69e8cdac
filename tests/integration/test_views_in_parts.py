"""`ctx.read` of a view that is larger than the disk gives the rows that SQL gets of all of it."""

# Fixtures are imported to be found.
# ruff: noqa: F401, F811
import json
import shutil

import pytest

from tests.support.bench import at
from tests.support.flows import send_kafka
from tests.workflows.nodes.conftest import attempt, run
from tests.workflows.nodes.rows.test_read_in_code import PYTHON, as_json, bench, file_of, put


def shrink_disk(monkeypatch, room_bytes):
    usage = shutil.disk_usage("/")._replace(free=2 * room_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


def test_sinks_and_tables_whole_and_in_parts(bench, run, monkeypatch):
    day = {"periods": {"lines": {at("2026-01-01"): 0}, "keyed": {at("2026-01-01"): 0}}}
    assert file_of(bench, run, "lines", **day).num_rows == 0
    batches = [[{"n": 1, "x": 5}, {"n": 2}], [{"n": 3, "x": 9.49}], [{"n": 1, "y": {"z": True}}]]
    for number, batch in enumerate(batches):
        send_kafka(bench, batch, offset=[0, 2, 3][number])
        bench.advance("2m")
    assert sorted(file_of(bench, run, "keyed", **day)["n"].to_pylist()) == [1, 2, 3]
    for source, numbers in [
        ({"sink": "lines", "periods": "all"}, [1, 1, 2, 3]),
        ({"table": "t"}, [1, 2, 3]),
    ]:
        read = {"read": {"v": source}}
        whole = run({"sql": "from v", **read})
        assert sorted(row["n"] for row in whole.output) == numbers
        assert as_json(run(PYTHON | read)) == as_json(whole)
        with monkeypatch.context() as patch:
            shrink_disk(patch, int(whole.log.split()[-2]) - 1)
            assert "has room for" in run({"sql": "from v", **read}).error
            in_parts = run(PYTHON | read).output
        assert sorted(map(json.dumps, in_parts)) == sorted(map(json.dumps, whole.output))


def test_the_parts_of_a_path_are_typed_together(bench, run, monkeypatch):
    lines = {"month=10/a": b'{"x": 5, "y": 1}', "month=9b/b": b'{"x": "N/A"}', "z": b'{"y": 0.25}'}
    put(bench, {f"up/{key}": content for key, content in lines.items()})
    shrink_disk(monkeypatch, 20)
    assert run(PYTHON | {"read": {"v": "up/"}}).output == [
        {"x": "5", "y": 1.0, "month": "10"},
        {"x": "N/A", "y": None, "month": "9b"},
        {"x": None, "y": 0.25, "month": None},
    ]


@pytest.mark.parametrize(
    ("objects", "error"),
    [
        ({"a.csv": b"n\n1\n", "b.csv": b"n\n2\n"}, "this function has room for"),
        ({"n=1/a": b'{"n": 1}', "n=2/b": b'{"n": 3}'}, "n is also a directory"),
        ({"a.parquet": [{"n": 1}], "b.parquet": [{"n": 0.5}]}, "its objects disagree on n"),
    ],
)
def test_what_cannot_be_typed_in_parts_must_fit(bench, run, monkeypatch, objects, error):
    put(bench, {f"up/{key}": content for key, content in objects.items()})
    shrink_disk(
        monkeypatch, sum(each.size_bytes for each in bench.rt.objects.bucket().list("up/")) - 1
    )
    assert error in run(PYTHON | {"read": {"v": "up/"}}).error
