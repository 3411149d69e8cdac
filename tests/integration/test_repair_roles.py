"""Replays and erasures on moto, through the template's handlers and within their roles."""

import gzip
import json
from random import Random

import pytest

from tests.handlers.test_through_the_template import api
from tests.support.flows import KAFKA, kafka_event
from tests.support.templated import Templated
from tidegate_ops.deploy.template.synthesis import synthesize

PROJECT = f"""
    name: roles
    pipes:
      p:
        source: {KAFKA}
        archive: 2d
        transform: [{{python: "jobs:first"}}]
        to: [{{sink: files}}, {{sink: stock}}]
    sinks:
      files:
        bucket: theirs
        path: "out/{{yyyy}}{{MM}}{{dd}}{{HH}}/{{$.data.value.dir}}/"
        compression: gzip
        content: $.data.value
      stock: {{table: stock, bucket: theirs, key: id, content: $.data.value}}
    workflows:
      w:
        nodes:
          n: {{read: {{stock: {{table: stock}}}}, sql: select id from stock, write: {{table: ids}}}}
"""
CODE = """
def first(event, v=1):
    event["data"]["value"]["v"] = v
    return event

def second(event):
    return first(event, 2)
"""
DAY = {"from": "2026-01-01", "to": "2026-01-01"}


@pytest.fixture
def stack(aws_project):
    stack = Templated(aws_project(PROJECT, files={"jobs.py": CODE}))
    # Enough that each batch, failure and part is an object of its own.
    values = [{"id": n, "dir": "a", "noise": Random(n).randbytes(9000).hex()} for n in range(4)]
    del values[3]["dir"]
    stack.invoke("PConsumer", kafka_event(values))
    stack.advance_to("2026-01-01T01:10Z")
    return stack


def deploy(stack, text):
    stack.bench.redeploy(text)
    stack.template = synthesize(stack.bench.rt.project, "test")


def repair(stack, path, **body):
    started = api(stack, "POST", path, **body)
    stack.advance("2m")
    return api(stack, "GET", f"repairs/{started['id']}")


def in_files(stack, prefix="out/"):
    theirs = stack.bench.rt.objects.bucket("theirs")
    lines = (gzip.decompress(theirs.get(each.key)).splitlines() for each in theirs.list(prefix))
    return sorted((row["id"], row["v"]) for some in lines for row in map(json.loads, some))


def rows_in_tables(stack):
    return {each["name"]: each["rows"] for each in api(stack, "GET", "tables")}


def test_replays_and_erasures_stay_within_the_roles(stack):
    api(stack, "POST", "workflows/w/runs")
    deploy(stack, PROJECT.replace("jobs:first", "jobs:second"))
    for sink in ("files", "stock"):
        assert repair(stack, f"sinks/{sink}/replay", **DAY)["status"] == "succeeded"
    assert in_files(stack) == [(0, 2), (1, 2), (2, 2)]
    assert len(api(stack, "POST", "pipes/p/trace", text="noise")["items"]) == 4
    for target in ("sinks/files", "sinks/stock", "tables/ids"):
        assert repair(stack, f"{target}/erase", where="id in (1, 3)")["status"] == "succeeded"
    assert (in_files(stack), in_files(stack, "invalidRuleData/")) == ([(0, 2), (2, 2)], [])
    assert rows_in_tables(stack) == {"ids": 2, "stock": 2}


def test_objects_that_the_role_may_not_delete_refuse_a_repair(stack):
    deploy(stack, PROJECT.replace("out/", "new/"))
    stack.answers_denials = True
    theirs = stack.bench.rt.objects.bucket("theirs")
    before = list(theirs.list(""))
    for path, body in [("replay", DAY), ("erase", {"where": "id = 1"})]:
        ended = repair(stack, f"sinks/files/{path}", **body)
        assert (ended["status"], "runtime.policies" in ended["error"]) == ("refused", True)
    assert list(theirs.list("")) == before
    assert len(api(stack, "POST", "pipes/p/trace", text="noise")["items"]) == 4

    allowed = "Action: 's3:*', Resource: 'arn:*:s3:::theirs/out/*'"
    deploy(stack, PROJECT.replace("out/", "new/") + f"    runtime: {{policies: [{{{allowed}}}]}}")
    assert repair(stack, "sinks/files/replay", **DAY)["status"] == "succeeded"
    assert (in_files(stack), len(in_files(stack, "new/"))) == ([], 3)


def test_the_archive_expires_within_the_roles_once_its_pipe_is_gone(stack):
    state = stack.bench.rt.objects.state
    assert any(state.list("archive/"))
    deploy(stack, "name: roles")
    stack.advance_to("2026-01-03T03:00Z")
    assert [*state.list("archive/"), *state.list("inbox/")] == []
