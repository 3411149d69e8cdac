"""What `deploy`, `doctor` and `destroy` make of a stack's Iceberg tables, on moto."""

from dataclasses import replace

import pytest

from tests.backends.aws.moto_glue import listing
from tests.deploy.test_deployer import plan_for
from tests.deploy.test_destroy import Formation
from tests.support.doctor import refuse, results, target_of
from tests.support.flows import KAFKA, send_kafka
from tests.support.templated import publish_outputs
from tidegate.backends.aws.objects import S3Store
from tidegate.errors import TidegateError
from tidegate.operations import deployed
from tidegate.tables import commits
from tidegate_ops.deploy.destroy import removal_command
from tidegate_ops.doctor.tables import check_tables

OWN = "tidegate_shop_test"
SHOP = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}, {{sink: files}}]}}
    sinks:
      s: {{table: t, key: [id], content: $.data.value}}
      files: {{path: out/, content: $.data.value}}
      a: {{table: crm.in_lake}}
      b: {{table: crm.in_theirs, bucket: theirs}}
      c: {{table: crm.taken, bucket: theirs}}
"""


@pytest.fixture
def bench(aws_project):
    bench = aws_project(SHOP)
    bench.glue = bench.clients.general("glue")
    deployed.reconcile(bench.rt)
    return bench


def mark_database(bench, stack="shop/test"):
    marked = {"Name": OWN, "Parameters": {"tidegate.stack": stack}}
    bench.glue.update_database(Name=OWN, DatabaseInput=marked)


def make_tables(bench):
    """All are the stack's but `crm.taken`, which an earlier stack of its name made."""
    bench.glue.create_database(DatabaseInput={"Name": "crm"})
    earlier = replace(bench.rt, objects=S3Store(bench.clients, "old-lake", "old-state"))
    for sink in (each for each in bench.rt.project.sinks.values() if each.table):
        rt = earlier if sink.table == "crm.taken" else bench.rt
        commits.create(rt, sink.table, sink.bucket, "_time", "day", {})


def test_deploy_makes_the_database_or_takes_up_only_its_own(bench):
    publish_outputs(bench)
    for stack in ("shop/Test", ""):
        mark_database(bench, stack)
        with pytest.raises(TidegateError, match=f"{OWN} exists, and stack test did not make it"):
            plan_for(bench, SHOP)
    mark_database(bench)
    assert "Database" not in plan_for(bench, SHOP).template.resources
    bench.glue.delete_database(Name=OWN)
    assert "Database" in plan_for(bench, SHOP).template.resources


def test_deploy_refuses_edits_that_stored_rows_cannot_follow(bench):
    publish_outputs(bench)
    mark_database(bench)
    refusals = {
        SHOP.replace("[id]", "[id, n]"): "sink s: table t was written with another `key`",
        SHOP.replace("key: [id]", "key: id, bucket: theirs"): "another `bucket`",
        SHOP.replace("table: t, key: [id]", "path: t/"): "in a table, so it cannot go on in a path",
        SHOP.replace("path: out/", "table: out"): "sink files: .* give it a new name",
    }
    assert plan_for(bench, list(refusals)[-1]).exists
    send_kafka(bench, [{"id": 1}])
    with pytest.raises(TidegateError, match="cannot go on in a table"):
        plan_for(bench, list(refusals)[-1])
    bench.advance("6m")
    for edited, says in refusals.items():
        with pytest.raises(TidegateError, match=says):
            plan_for(bench, edited)
    renamed = SHOP.replace("s: {table: t, key: [id]", "s2: {table: t2, key: [n]")
    assert plan_for(bench, renamed.replace("sink: s}", "sink: s2}")).exists


def test_doctor_finds_a_missing_database_and_a_table_that_is_not_the_stack_s(bench):
    def problems():
        found, skipped = results(check_tables, target_of(bench))
        assert not (skipped or any(each.stops_deploy for each in found))
        return [each.problem.partition(",")[0] for each in found]

    assert problems() == ["the Glue database crm does not exist in us-east-1"]
    make_tables(bench)
    assert len(problems()) == 4  # a stack that is not deployed has made nothing
    publish_outputs(bench)
    assert problems() == ["the Glue table crm.taken was made by another stack or tool"]

    bench.glue.create_table(DatabaseName="crm", TableInput={"Name": "hive"})
    bench.rt.catalog.put("crm.bucket_gone", listing(1), None)
    views = "{x: {table: crm.hive}, y: {table: crm.typo}, z: {table: crm.taken}}"
    reader = f"    workflows: {{w: {{nodes: {{n: {{sql: select 1, read: {views}}}}}}}}}"
    bench.write({"tidegate.yaml": SHOP.replace("crm.taken", "crm.bucket_gone") + reader})
    assert problems() == [
        "the Glue table crm.bucket_gone was made by another stack or tool",
        "a node reads table crm.hive",
        "a node reads table crm.typo",
    ]


def in_glue(stores):
    return [each.name for each in stores if each.kind in ("database", "glue-table")]


def test_destroy_lists_the_tables_and_deletes_only_what_is_the_stack_s(bench):
    make_tables(bench)
    stack = Formation(bench)
    assert in_glue(stack.plan().stores) == ["crm.in_lake"]
    mark_database(bench)
    plan = stack.plan()
    assert [removal_command(bench.clients, each) for each in plan.stores[-3:-1]] == [
        f"aws glue delete-table --database-name {OWN} --name t --region us-east-1",
        f"aws glue delete-database --name {OWN} --region us-east-1",
    ]
    outcome = stack.destroy(plan)
    assert in_glue(outcome.deleted) == [f"{OWN}.t", OWN, "crm.in_lake"]
    assert (in_glue(outcome.kept), outcome.errors) == (["crm.in_theirs"], [])
    assert [each["Name"] for each in bench.glue.get_databases()["DatabaseList"]] == ["crm"]
    left = bench.glue.get_tables(DatabaseName="crm")["TableList"]
    assert [each["Name"] for each in left] == ["in_theirs", "taken"]
    assert len(list(bench.rt.objects.bucket("theirs").list("_tables/"))) == 2


def test_a_stack_with_no_database_is_destroyed_with_no_permission_for_glue(bench):
    mark_database(bench)
    refuse(bench.clients.general("glue", read_timeout_s=20), "*")
    assert in_glue(Formation(bench).destroy().deleted) == []
