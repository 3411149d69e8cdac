"""Tables on moto for some days, through the template's handlers and within their roles.

Unlike ministack, this checks each Glue call against the table's own ARN.
"""

import pytest

from tests.handlers.test_through_the_template import api, runs_of
from tests.support.flows import KAFKA, kafka_event
from tests.support.templated import Templated
from tidegate_ops.deploy.template.synthesis import synthesize

PROJECT = f"""
    name: roles
    retention: {{snapshots: 1h}}
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: log}}, {{sink: stock}}]}}
    sinks:
      log: {{table: log, content: $.data.value}}
      stock: {{table: erp.stock, bucket: theirs, key: id, content: $.data.value}}
    workflows:
      w:
        schedule: "0 1 2 1 *"
        after: [{{sink: log, match: previous_day}}]
        nodes:
          n:
            read: {{stock: {{table: erp.stock}}}}
            sql: select * exclude (_time) from stock where id in (select id from log)
            write: {{table: erp.copy, key: id}}
"""


@pytest.fixture
def stack(aws_project):
    bench = aws_project(PROJECT)
    bench.clients.general("glue").create_database(DatabaseInput={"Name": "erp"})
    return Templated(bench)


def test_commits_reads_and_upkeep_stay_within_the_roles(stack):
    theirs = stack.bench.rt.objects.bucket("theirs")
    stack.invoke("PConsumer", kafka_event([{"id": 1, "v": 1}, {"id": 2, "v": 1}, {"v": 0}]))
    stack.advance_to("2026-01-01T00:06Z")
    early = {each.key for each in theirs.list("_tables/")}
    stack.invoke("PConsumer", kafka_event([{"id": 1, "v": 1.5}], offset=3))
    stack.advance_to("2026-01-04T02:00Z")
    assert [run["status"] for run in runs_of(stack, "w")] == ["succeeded"]
    counts = {each["name"]: each["rows"] for each in api(stack, "GET", "tables")}
    assert counts == {"erp.copy": 2, "erp.stock": 2, "log": 4}
    assert {"name": "v", "type": "DOUBLE"} in api(stack, "GET", "sinks/stock/schema")
    left = {each.key for each in theirs.list("")}
    assert early - left
    assert {key.partition("/")[0] for key in left} == {"_tables", "_manifests", "invalidRuleData"}


def test_upkeep_ends_when_a_table_and_its_grants_leave_the_project(stack):
    stack.invoke("PConsumer", kafka_event([{"id": 1, "v": 1}]))
    stack.advance_to("2026-01-01T00:10Z")
    stack.bench.redeploy("name: roles")
    stack.template = synthesize(stack.bench.rt.project, "test")
    stack.advance_to("2026-01-02T02:00Z")


def test_python_and_shell_read_within_the_roles(aws_project):
    text = PROJECT.partition("          n:")[0].rstrip(" ")
    text += """          a: {python: "jobs:ids", read: {stock: {table: erp.stock}}}
          b: {shell: "head -qc 4 ${read.log} ${read.rates}", read: {rates: "s3://others/rates/"}}
    """
    jobs = "def ids(ctx): return [row['id'] for v in ('stock', 'log') for row in ctx.read(v)]"
    bench = aws_project(text, files={"jobs.py": jobs})
    bench.clients.general("glue").create_database(DatabaseInput={"Name": "erp"})
    bench.clients.general("s3").create_bucket(Bucket="others")
    bench.rt.objects.bucket("others").put("rates/a.csv", b"rate\n1.5\n")
    stack = Templated(bench)
    stack.invoke("PConsumer", kafka_event([{"id": 7}, {"id": 7}]))
    stack.advance_to("2026-01-02T02:00Z")
    [run] = runs_of(stack, "w")
    nodes = api(stack, "GET", f"runs/{run['id']}")["nodes"]
    assert (nodes["a"]["output"], nodes["b"]["output"]) == ([7, 7, 7], "PAR1PAR1")
