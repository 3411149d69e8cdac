"""Whose rows a table's are, in real runs, as pyiceberg reads them."""

from tests.support.bench import at
from tests.support.flows import KAFKA, send_kafka
from tests.support.runs import Desk
from tests.tables.judge import scanned_files, table_rows
from tidegate.operations import repairs

TIME = at("2025-12-01T02:00Z")


def values(desk):
    return sorted(row["v"] for row in table_rows(desk))


def test_each_node_loop_item_and_caller_has_its_own_rows_also_once_they_are_merged(project):
    d = Desk(
        project,
        """
        w:
          params: {tag: "1"}
          nodes:
            plain: {sql: "select 'plain${tag}' as v", write: {table: t}}
            call: {subflow: child, params: {v: "call${workflow.tag}"}, after: [plain]}
            each:
              after: [plain]
              foreach:
                items: ${workflow.triggerMessage}
                nodes: {call: {subflow: child, params: {v: "${loop.item.n}${workflow.tag}"}}}
        child: {referenceable: true, nodes: {a: {sql: "select ${v} as v", write: {table: t}}}}
    """,
    )
    d.run(at_ms=TIME, input_value=[{"n": "a", "m": 1}, {"n": "b"}])
    assert values(d) == ["a1", "b1", "call1", "plain1"]
    assert [row["v"] for row in table_rows(d) if "_run_key" not in row] == ["plain1"]
    d.advance("25h")
    assert len(scanned_files(d)) == 1
    d.run(at_ms=TIME, params={"tag": "2"}, input_value=[{"n": "c"}, {"m": 1, "n": "a"}])
    assert values(d) == ["a2", "b1", "c2", "call2", "plain2"]


def test_each_event_run_has_its_own_rows(project):
    top = f"pipes: {{p: {{source: {KAFKA}, to: [{{workflow: w}}]}}}}"
    d = Desk(project, "w: {nodes: {a: {sql: select 1 as v, write: {table: t}}}}", top=top)
    send_kafka(d, [{}, {}])
    d.settle()
    repairs.rerun(d.rt, d.runs("w", "id")[0])
    d.settle()
    assert (d.runs(), values(d)) == (["succeeded"] * 2, [1, 1])


def test_a_renamed_node_or_workflow_keeps_its_rows_and_a_new_one_takes_none(project):
    def run(workflow, **nodes):
        written = (f"{n}: {{sql: select {v} as v, write: {{table: t}}}}" for n, v in nodes.items())
        d.redeploy(f"{workflow}: {{nodes: {{{', '.join(written)}}}}}")
        d.run(workflow, at_ms=TIME)
        return values(d)

    d = Desk(project, "w: {nodes: {a: {virtual: true}}}")
    assert run("w", a=1) == [1]
    assert run("w", b=2) == [2]
    assert run("w", a=3, b=4) == [3, 4]
    assert run("renamed", a=5, b=6) == [5, 6]
    assert run("other", c=7) == [5, 6, 7]


def test_a_superseded_run_reads_its_own_rows(project):
    d = Desk(
        project,
        """
        w:
          params: {day: "$[yyyy-mm-dd]"}
          nodes:
            a: {sql: "select ${day} as v", write: {table: t, replace: all}}
            b: {sql: "select v, ${nodes.a.rows} as n from t", read: {t: {table: t}}, after: [a]}
    """,
    )
    newer, older = d.run(at_ms=at("2025-12-02T02:00Z")), d.run(at_ms=TIME)
    assert d.nodes(older, "output") == {
        "a": {"table": "t", "rows": 1, "superseded_by": newer},
        "b": [{"v": "2025-12-01", "n": 1}],
    }
    assert values(d) == ["2025-12-02"]


def test_of_two_runs_for_one_time_the_later_made_wins_though_it_ends_first(project):
    d = Desk(
        project,
        """
        w:
          schedule: "0 2 * * *"
          nodes:
            gate: {wait_for: {object: go}}
            a: {sql: select 1 as v, write: {table: t}, after: [gate]}
    """,
    )
    d.advance_to("2026-01-01T02:01Z")
    d.redeploy("w: {schedule: 0 2 * * *, nodes: {a: {sql: select 2 as v, write: {table: t}}}}")
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert values(d) == [2]
    d.put_object("go")
    d.advance("10m")
    assert (d.runs(), values(d)) == (["succeeded"] * 2, [2])
