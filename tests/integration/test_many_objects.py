"""It needs no server, but it writes too many files for the quick suite."""

from tests.support.flows import KAFKA, keys, send_kafka
from tests.support.runs import Desk

JOBS = """
    def read(ctx):
        return {"rows": len({row["n"] for row in ctx.read("s")}), "filler": "x" * 2**20}

    def follow(ctx):
        before = ctx.nodes["read"]
        return [before["rows"], len(before["filler"]), sum(1 for _ in ctx.read("s"))]
"""
WORKFLOWS = """
    w:
      schedule: "0 1 * * *"
      after: [{sink: s}]
      nodes: {read: {python: "jobs:read"}, follow: {python: "jobs:follow", after: [read]}}
"""
LAKE = f"""
    pipes: {{p: {{source: {KAFKA}, to: [{{sink: s}}]}}}}
    sinks:
      s: {{path: "out/{{yyyy}}{{MM}}{{dd}}{{HH}}/{{$.data.value.n}}/", content: $.data.value}}
"""


def test_an_hour_of_5000_objects_and_a_large_output_both_reach_the_next_node(project):
    d = Desk(project, WORKFLOWS, top=LAKE, files={"jobs.py": JOBS}, now="2026-01-01T00:30Z")
    send_kafka(d, [{"n": n} for n in range(5000)])
    d.advance("40m")
    assert len(keys(d)) == 5000
    assert d.nodes("w@20260101T010000Z", "output")["follow"] == [5000, 2**20, 5000]
