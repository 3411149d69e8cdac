"""Views of Parquet that has no schema of ours: another tool's, and odd objects of release 0.1."""

import io
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.lake.readers import first_object
from tidegate.lake.views.views import Views

NAN = float("nan")
COLUMNS = {
    "decimal_map": pa.array(
        [[("a", Decimal("12345678901234567890.12"))], []],
        pa.map_(pa.string(), pa.decimal128(30, 2)),
    ),
    "nan_map": pa.array([[("a", NAN), ("b", None)], None], pa.map_(pa.string(), pa.float64())),
    "binary": pa.array([b"\xff\x00\\x41'", b""]),
    "nanoseconds": pa.array([1_700_000_000_123_456_789, -1], pa.timestamp("ns")),
    "unsigned": pa.array([2**64 - 1, 0], pa.uint64()),
    "small": pa.array([-128, None], pa.int8()),
    "single": pa.array([0.1, NAN], pa.float32()),
    "null_member": pa.array([{"a": None, "b": 1}, None]),
    "only_null_members": pa.array([{"a": None}, None]),
    "no_values": pa.array([None, None], pa.date32()),
    "no_items": pa.array([[], None], pa.list_(pa.int8())),
}


@pytest.fixture
def view(tmp_path):
    """`view(*tables)` gives DuckDB's relation. With `old`, they are named as a sink's objects."""
    with duckdb.connect() as database:

        def make(*tables, old=False):
            files = []
            for n, table in enumerate(tables):
                if isinstance(table, bytes):
                    (tmp_path / str(n)).write_bytes(table)
                else:
                    pq.write_table(pa.table(table), tmp_path / str(n))
                key = f"in/176722566000{n}_abcdefgh.parquet" if old else f"in/{n}.parquet"
                files.append((n, key, "parquet", {}))
            Views(database).create("v", {}, files, str(tmp_path))
            return database.sql("from v")

        yield make


def spelled(rows):
    return list(map(str, rows.types)), rows.select("columns(*)::varchar").fetchall()


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_column_is_as_it_was_beside_one_that_drifts(view, is_nested):
    def table(drifting):
        flat = pa.table(COLUMNS | {"drifting": drifting})
        return {"s": flat.to_struct_array()} if is_nested else flat

    rows = view(table([1, 2]), table(["x", "y"]))
    rows = rows.select("s.*") if is_nested else rows
    types, values = spelled(duckdb.from_arrow(pa.table(COLUMNS)))
    assert spelled(rows.select("* exclude drifting")) == (types, values * 2)


def test_decimals_of_differing_scales_stay_exact(view):
    numbers = [Decimal("-0.50"), Decimal("12345678901234567890.1234")]
    assert view(*({"a": [each]} for each in numbers)).fetchall() == [(each,) for each in numbers]


def test_names_that_differ_by_case_between_files_are_one_column(view):
    rows = view({"id": [1], "s": [{"a": 1}]}, {"ID": ["x"], "S": [{"A": 2}]})
    assert rows.fetchall() == [("1", {"a": 1}), ("x", {"a": 2})]


def test_files_with_no_rows_keep_their_types(view):
    rows = view({"a": pa.array([], pa.int8())}, {"a": pa.array([], pa.float64())})
    assert spelled(rows) == (["DOUBLE"], [])


@pytest.mark.parametrize("name", ["", "a"])
def test_a_column_or_member_with_no_name_keeps_its_values(view, name):
    assert view({name: [1], "s": [{"": 2, "b": 3}]}).fetchall() == [(1, '{"":2,"b":3}')]


def test_a_changed_copy_of_a_sinks_object_joins_it_by_name(view):
    original = first_object(['{"id": 1, "Id": 2, "price": 5}'])
    copy = pq.read_table(io.BytesIO(original)).set_column(2, "price", pa.array(["free"]))
    notes = pq.read_metadata(io.BytesIO(original)).metadata
    rows = view(original, copy.replace_schema_metadata(notes))
    assert rows.columns == ["id", "Id_1", "price"]
    assert rows.fetchall() == [(1, 2, "5"), (1, 2, "free")]


def test_an_old_objects_numbered_series_is_not_taken_for_keys_that_differ_by_case(view):
    rows = view({"Line": [1], "line_1": [2], "line_2": [3]}, {"line_1": [4]}, old=True)
    assert rows.fetchall() == [(1, 2, 3), (None, 4, None)]


def test_old_objects_with_too_many_keys_between_them_get_a_rest(view):
    def table(prefix):
        members = {f"k{n}": 1 for n in range(5500)}
        return {"n": [1], prefix: [members]}

    rows = view(table("a"), table("b"), old=True)
    assert rows.select("a.k0, _rest.b.k0::int").fetchall() == [(1, None), (None, 1)]
