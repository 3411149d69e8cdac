"""Table sinks: their settings, their names, and the keys that their pipes bring."""

import pytest

from tests.support.checking import assert_marked, findings
from tests.support.flows import KAFKA

CDC = '{type: cdc, mysql: "mysql://db.example.com", tables: [orders]}'
DEBEZIUM = KAFKA.replace("}", ", unwrap: debezium}")
ROW = "content: $.data.value"


def keyed(root, source, sink="", transform="", key="id", pipe="", target=""):
    """The findings of one pipe into one keyed sink, without their lines."""
    text = f"""
        name: shop
        pipes:
          p: {{source: {source}, transform: [{transform}], to: [{{sink: s, {target}}}], {pipe}}}
        sinks:
          s:
            table: orders
            key: [{key}]
            {sink}
    """
    return [each.partition(": ")[2] for each in findings(root, text)]


def mask(path, method="redact"):
    return f'{{mask: {{path: "{path}", with: {method}}}}}'


def test_settings_that_do_not_go_together(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: shop
        sinks:
          a:
            table: a
            format: parquet  #! format does not apply to a table
            compression: none  #! compression does not apply to a table
            suffix: "/.csv"  #! suffix does not apply to a table
            version: $.data.v  #! only to a table with a key; add key
            delete_when: {data: {gone: [true]}}  #! only to a table with a key
          b:
            path: /
            period: day  #! period applies only to a table
            key: id  #! key applies only to a table
            version: $.data.v  #! version applies only to a table; put table
            delete_when: {data: {gone: [true]}}  #! delete_when applies only to a table
          c: {table: c, key: []}  #! the key has no columns
          e: {table: e, key: "a, b"}  #! write several as [a, b]
          d:
            table: d
            period: hour
            key:
              - id
              - " "  #! has no name
              - ID  #! the column ID twice
              - _Time  #! _Time cannot be in the key
              - tags
              - doc
              - pair
            columns:
              id: bigint
              _time: timestamp  #! the table's own column
              tags: varchar[]  #! the key column tags is varchar[]
              doc: JSON  #! the key column doc
              pair: struct(a int)  #! the key column pair
              other: json
        """,
    )


def test_each_table_has_one_writer_and_each_view_one_meaning(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: shop
        sinks:
          Orders: {table: sales.orders}
          again: {table: Sales.Orders}  #! the sinks Orders and again both write the table
          raw: {table: raw.orders}  #! the tables sales.orders and raw.orders would both be
          Files: {path: files/}
          other: {table: files}  #! the table files and sink Files would both be
          views: {table: clicks}
        workflows:
          w:
            nodes:
              a: {sql: select 1, write: {table: clicks}}  #! written by sink views
              b: {sql: select 1, write: {table: views}}  #! the table views and sink views
              c: {sql: select 1, write: {table: totals}}
              d: {sql: select 1, write: {table: totals}}
              e:
                foreach:
                  items: [1]
                  nodes:
                    f: {sql: select 1, write: {table: x.totals}}  #! the view totals
        """,
    )


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        (CDC, {}, ""),
        (DEBEZIUM, {"sink": "version: $.data.after.v"}, ""),
        (KAFKA, {"sink": ROW}, ""),
        (KAFKA, {"key": "subject"}, ""),
        (KAFKA, {"sink": "content: $"}, ""),
        (KAFKA, {"key": "n", "transform": "{map: {path: $, to: {n: $.data.value.n}}}"}, ""),
        (KAFKA, {}, "warning: a row of pipe p is the whole CloudEvent, so the key is the event's"),
        (KAFKA, {"key": "n"}, "every record would be invalid; set content: $.data.value"),
        ("{type: sqs}", {"sink": "content: $.data"}, "set content: $.data.messageBody"),
        (CDC, {"sink": "content: $.data"}, "set content: $.data.after"),
        (CDC, {"transform": "{map: {to: {id: $.data.after.id}}}"}, "have no $.data.after here"),
        (CDC, {"sink": "version: $.data.updated"}, "did you mean $.data.after.updated?"),
        (CDC, {"sink": "delete_when: {data: {gone: [1]}}"}, "did you mean data.after.gone?"),
        (CDC.replace("orders", "a, b"), {}, "warning: sink s keeps the rows of one source table"),
        (CDC.replace("orders", "'shop.*'"), {}, "warning: sink s keeps the rows of one"),
        (CDC.replace("orders", "a, b"), {"target": "when: {data: {table: [a]}}"}, ""),
        (CDC.replace("orders", "a, b"), {"pipe": "filter: {data: {table: [a]}}"}, ""),
    ],
)
def test_the_events_must_have_what_the_sink_reads(tmp_path, source, options, expected):
    found = keyed(tmp_path, source, **options)
    assert [expected in each for each in found] == [True] * bool(expected), found


SAME = "this mask would give different values of the key column id of sink s the same text"
MAYBE = "warning: this mask may give different values"
HOLDER = "this mask would replace the object that holds the key column id"
MOVE = "{map: {path: $.data.value, to: {id: $.data.value.email}}}"


@pytest.mark.parametrize(
    ("source", "steps", "expected"),
    [
        (KAFKA, [mask("$.data.value.id")], SAME),
        (KAFKA, [mask("$.data.value.*")], SAME),
        (KAFKA, [mask("$..id")], SAME),
        (KAFKA, [mask("$.data.value['name','id']")], SAME),
        (KAFKA, [mask("$.data.value", "{regex: '[0-9]', replace: x}")], SAME),
        (KAFKA, [mask("$.data.value", "sha256")], HOLDER),
        (KAFKA, [mask("$.data.value[?@ == 'x']")], MAYBE),
        (KAFKA, [mask("$.data.value.id", "sha256")], "so tombstones would be invalid"),
        (KAFKA, [mask("$.data.value.id", "sha256"), mask("$.data.key", "sha256")], ""),
        (KAFKA, [mask("$.data.value.buyer.id"), mask("$..email"), mask("$.data.value.*.id")], ""),
        (KAFKA, [mask("$.data.value.email"), MOVE], SAME),
        (KAFKA, [mask("$.data.value.id"), MOVE], ""),
        (
            KAFKA,
            [mask("$.data.value.a"), "{map: {path: $.data.value.id, to: 'x{$.data.value.a}'}}"],
            SAME,
        ),
        (KAFKA, [mask("$.data.value[*].id"), "{split: {path: $.data.value}}"], SAME),
        (CDC, [mask("$.data.after.id")], SAME),
        (CDC, [mask("$.data.before.id")], SAME),
        (DEBEZIUM, [mask("$.data.key.*")], SAME),
        (CDC, [mask("$.data.before")], HOLDER),
        (CDC, [mask("$.data.after.*", "sha256")], "in only some of before, after and key"),
        (CDC, [mask("$.data.after.id", "sha256"), mask("$.data.after.email")], ""),
        (CDC, [mask("$..id", "sha256")], ""),
    ],
)
def test_a_mask_must_keep_keys_distinct(tmp_path, source, steps, expected):
    found = keyed(tmp_path, source, ROW if source == KAFKA else "", ", ".join(steps))
    assert [expected in each for each in found] == [True] * bool(expected), found
