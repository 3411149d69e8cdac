"""What Iceberg tables add to a template."""

import pytest

from tests.support.root_files import EVERYTHING
from tests.support.templated import allowed
from tidegate.project.model import Project
from tidegate_ops.deploy.template.stack import FUNCTION, Facts
from tidegate_ops.deploy.template.synthesis import synthesize
from tidegate_ops.project_file import load_project

THEIRS = "arn:${AWS::Partition}:s3:::warehouse/"


@pytest.fixture(scope="module")
def everything():
    return load_project(EVERYTHING, "prod")


def project_of(**parts):
    return Project.model_validate({"name": "My-Shop", **parts})


def tables_of(template, action):
    """By function, the Glue tables on which it may do that."""
    found = {
        function.removesuffix("Function"): {
            resource.partition(":table/")[2]
            for granted, resource in allowed(template, function)
            if granted == f"glue:{action}" and ":table/" in resource
        }
        for function in template.of_type(FUNCTION)
    }
    return {function: tables for function, tables in found.items() if tables}


def in_their_bucket(template, function, action):
    granted = allowed(template, f"{function}Function")
    return {on.removeprefix(THEIRS) for each, on in granted if each == action and THEIRS in on}


def test_each_function_reaches_only_the_tables_of_its_work(everything):
    template, own = synthesize(everything, "prod"), "tidegate_every_thing_prod"
    written = {f"{own}/*", "crm/customers"}
    assert tables_of(template, "UpdateTable") == {
        "Sink": written,
        "Repair": written,
        "Step": {f"{own}/totals"},
    }
    assert tables_of(template, "GetTable") == {
        "Sink": written,
        "Step": {*written, f"{own}/totals", "erp/stock", "shop/*"},  # the last is for Athena
        "Api": written,
        "Repair": written,
    }
    folders = {"_tables/crm.customers-*", "_manifests/customers/*", "invalidRuleData/customers/*"}
    assert in_their_bucket(template, "Sink", "s3:PutObject") == folders
    assert in_their_bucket(template, "Sink", "s3:DeleteObject") == {"_tables/crm.customers-*"}
    for reader in ("Step", "Api"):
        assert in_their_bucket(template, reader, "s3:GetObject") == folders
        assert not in_their_bucket(template, reader, "s3:PutObject")


def test_a_project_with_no_table_has_none_of_it():
    text = synthesize(project_of(sinks={"s": {"path": "s/", "format": "parquet"}}), "dev").text("")
    assert not [word for word in ("glue", "database", "tables/") if word in text.lower()]
    elsewhere = synthesize(project_of(sinks={"s": {"table": "theirs.t"}}), "dev")
    assert "Database" not in elsewhere.resources | elsewhere.outputs


def test_the_database_is_retained_and_is_not_made_twice():
    nodes = {"n": {"sql": "select 1", "write": {"table": "t"}}}
    project = project_of(workflows={"w": {"nodes": nodes}})
    plain, new, again = (
        synthesize(project, "EU-1", facts=Facts(makes_database=makes))
        for makes in (None, True, False)
    )
    database = new.resources["Database"]
    assert database["Properties"]["DatabaseInput"]["Name"] == "tidegate_my_shop_eu_1"
    assert (database["DeletionPolicy"], new.parameters) == ("Retain", {})
    assert plain.resources["Database"] == database | {"Condition": "MakesDatabase"}
    assert "Database" not in again.resources
    assert again.outputs["Database"]["Value"] == "tidegate_my_shop_eu_1"
    sink = new.resources["SinkFunction"]["Properties"]
    assert (sink["MemorySize"], sink["EphemeralStorage"]) == (2048, {"Size": 10_240})


def test_pending_records_of_a_removed_table_keep_what_they_need(everything):
    template = synthesize(project_of(), "dev", facts=Facts(previous=everything))
    assert tables_of(template, "UpdateTable")["Sink"] == {"tidegate_my_shop_dev/*", "crm/customers"}
    assert in_their_bucket(template, "Sink", "s3:DeleteObject") == {"_tables/crm.customers-*"}
    assert template.resources["SinkFunction"]["Properties"]["MemorySize"] == 2048


def test_many_tables_in_a_user_s_database_spill_into_managed_policies():
    sinks = {f"s{n}": {"table": f"crm.table_{n}", "bucket": "warehouse"} for n in range(60)}
    template = synthesize(project_of(sinks=sinks), "dev")
    assert "SinkFunctionPolicy1" in template.resources
    assert len(tables_of(template, "UpdateTable")["Sink"]) == 60
