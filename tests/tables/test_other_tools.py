"""Another tool changes the columns of a sink's table."""

from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pyiceberg.table import Transaction
from pyiceberg.table.update import update_table_metadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType

from tests.lake.readers import viewed
from tests.support.flows import target_counts
from tests.tables.judge import opened, table_rows
from tests.tables.test_keys import UPSERTS, Topic
from tidegate.backends.ports import Listing


@contextmanager
def altered(bench, part=Transaction.update_schema):
    """Gives pyiceberg's update of that part, and commits it."""
    table = opened(bench)
    with part(transaction := Transaction(table)) as update:
        yield update
    metadata = update_table_metadata(table.metadata, transaction._updates)
    path = Path(table.location(), "metadata", f"{uuid4()}.metadata.json")
    path.write_text(metadata.model_dump_json())
    bench.rt.catalog.put("t", Listing(table.location(), str(path), []), bench.rt.catalog.get("t"))


def test_a_column_of_another_type_makes_records_wait_with_an_alert(project):
    topic = Topic(project, UPSERTS)
    topic.land({"id": 1})
    with altered(topic.bench) as schema:
        schema.add_column("mark", LongType())
    assert topic.land({"id": 2, "mark": 2.5}) == [{"id": 1}]
    [(_, message)] = topic.bench.services.alerts
    assert "column mark of table t is BIGINT, and its sink has DOUBLE" in message
    with altered(topic.bench) as schema:
        schema.rename_column("mark", "grade")
    topic.bench.advance("1h")
    assert topic.rows() == [{"id": 1}, {"id": 2, "mark": 2.5}]


def test_while_a_key_column_has_another_name_records_wait_and_no_key_is_repeated(project):
    topic = Topic(project, UPSERTS)
    topic.land({"id": 1, "v": "old"})
    with altered(topic.bench) as schema:
        schema.rename_column("id", "number")
    topic.send({"id": 1, "v": "new"})
    topic.bench.advance("2m")
    assert table_rows(topic.bench) == [{"number": 1, "v": "old"}]
    [(_, message)] = topic.bench.services.alerts
    assert "has lost its key column id" in message
    with altered(topic.bench) as schema:
        schema.rename_column("number", "id")
    topic.bench.advance("1h")
    assert topic.rows() == [{"id": 1, "v": "new"}]


def test_members_that_are_no_longer_the_sinks_outlast_a_wider_type(project):
    topic = Topic(project, UPSERTS)
    box = {"n": 1, "lid": 2, "parts": [{"n": 3, "size": 4}, {"size": 5}, None]}
    topic.land({"id": 1, "box": box}, {"id": 2, "box": {"lid": 6, "parts": []}}, {"id": 3})
    with altered(topic.bench) as schema:
        schema.rename_column("box.lid", "top")
        schema.rename_column("box.parts.element.size", "width")
    parts = [{"n": 3, "size": None, "width": 4}, {"n": None, "size": None, "width": 5}, None]
    assert topic.land({"id": 4, "box": {"n": 0.5}})[:3] == [
        {"id": 1, "box": {"n": 1, "lid": None, "top": 2, "parts": parts}},
        {"id": 2, "box": {"n": None, "lid": None, "top": 6, "parts": []}},
        {"id": 3},
    ]


def test_a_sort_order_goes_when_its_column_widens(project):
    topic = Topic(project, UPSERTS)
    topic.land({"id": 1, "price": 5})
    with altered(topic.bench, Transaction.update_sort_order) as order:
        order.asc("price", IdentityTransform())
    topic.land({"id": 2, "note": "new"})
    assert not opened(topic.bench).sort_order().is_unsorted
    assert topic.land({"id": 2, "price": 0.5}) == [{"id": 1, "price": 5}, {"id": 2, "price": 0.5}]
    assert opened(topic.bench).sort_order().is_unsorted


def test_a_column_by_which_the_table_is_partitioned_does_not_widen(project):
    topic = Topic(project, UPSERTS)
    topic.land({"id": 1, "price": 5})
    with altered(topic.bench, Transaction.update_spec) as spec:
        spec.add_identity("price")
    rows = topic.land({"id": 2, "note": "new"})
    assert len(rows) == 2
    assert topic.land({"id": 3, "price": 0.5}) == rows
    assert "has partitioned table t by price" in topic.bench.services.alerts[0][1]
    assert target_counts(topic.bench)["pending"] == 1


def test_a_file_that_has_none_of_a_structs_members_is_still_read(project):
    topic = Topic(project, UPSERTS)
    topic.land({"id": 1, "n": 1, "box": {"lid": {"n": 2}}, "parts": [{"size": [3]}, None]})
    with altered(topic.bench) as schema:
        schema.add_column(("box", "mark"), LongType())
        schema.add_column(("parts", "element", "mark"), LongType())
    with altered(topic.bench) as schema:
        schema.delete_column("box.lid")
        schema.delete_column("parts.element.size")
    query = "select box is null as a, box.mark as b, len(parts) as c, parts[2] is null as d from t"
    expected = [{"a": False, "b": None, "c": 2, "d": True}]
    assert viewed(topic.bench, query) == expected
    assert len(topic.land({"id": 2, "n": 0.5})) == 2
    assert viewed(topic.bench, f"{query} where id = 1") == expected
