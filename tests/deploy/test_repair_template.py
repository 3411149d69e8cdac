"""The repair function, and who may touch published objects and the archive."""

from fnmatch import fnmatchcase

import pytest

from tests.support.root_files import EVERYTHING
from tests.support.templated import allowed, denied_partitions
from tidegate.project.model import Project
from tidegate_ops.deploy.template.history import read_history
from tidegate_ops.deploy.template.places import Place
from tidegate_ops.deploy.template.stack import FUNCTION, Facts
from tidegate_ops.deploy.template.synthesis import synthesize
from tidegate_ops.project_file import load_project

LAKE, STATE, THEIRS = "${LakeBucket.Arn}/", "${StateBucket.Arn}/", "arn:${AWS::Partition}:s3:::b-1/"
OBJECT = "1767225600000_a1b2c3d4.gz"


def template_of(facts=None, **parts):
    return synthesize(Project.model_validate({"name": "n", **parts}), "dev", facts=facts)


def who_may(template, action, resource):
    return {
        name.removesuffix("Function")
        for name in template.of_type(FUNCTION)
        if any(a == f"s3:{action}" and fnmatchcase(resource, r) for a, r in allowed(template, name))
    }


def deletable(template, bucket):
    granted = allowed(template, "RepairFunction")
    return {r.removeprefix(bucket) for a, r in granted if a == "s3:DeleteObject" and bucket in r}


def test_only_a_project_with_a_sink_or_a_table_has_the_function():
    node = {"sql": "select 1", "write": {"table": "t"}}
    for parts in ({"sinks": {"s": {"path": "s/"}}}, {"workflows": {"w": {"nodes": {"n": node}}}}):
        template = template_of(**parts)
        assert {"RepairQueue", "RepairFunctionErrorsAlarm"} < set(template.resources)
        assert "RepairQueue" in template.outputs
    assert "Repair" not in template_of().text("")


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("out", "out/*"),
        ("/a/b/{yyyy}/c/", "a/b/*"),
        ("day={yyyy}{MM}{dd}/", "day=*"),
        ("{$.data.region}/x/", "*"),
        ("/", "?????????????_????????*"),
        ("*/a?/${yyyy}/", "${!*}/a${!?}/${!$}*"),
    ],
)
def test_it_deletes_only_under_what_is_fixed_in_a_path(path, pattern):
    template = template_of(sinks={"s": {"bucket": "b-1", "path": path}})
    expected = {pattern} if pattern == "*" else {pattern, "invalidRuleData/s/*"}
    assert deletable(template, THEIRS) == expected
    assert deletable(template, LAKE) == {".tmp/*"}


def test_no_other_function_deletes_a_sink_s_objects():
    sinks = {"own": {"path": "own/"}, "t": {"table": "t"}, "s": {"bucket": "b-1", "path": "out/"}}
    template = template_of(sinks=sinks)
    for directory in (f"{LAKE}own/", f"{LAKE}invalidRuleData/t/", f"{THEIRS}out/"):
        assert who_may(template, "DeleteObject", directory + OBJECT) == {"Repair"}
    for directory in (f"{LAKE}out/", f"{LAKE}_manifests/own/", THEIRS, f"{THEIRS}output/"):
        assert who_may(template, "DeleteObject", directory + OBJECT) == set()


def test_the_rights_on_the_archive_need_no_pipe_that_has_one():
    template = template_of(sinks={"s": {"path": "s/"}})
    part, entry = f"{STATE}archive/gone/1", f"{STATE}inbox/gone/1"
    assert who_may(template, "GetObject", part) == {"Delivery", "Repair", "Api"}
    assert who_may(template, "DeleteObject", part) == {"Delivery", "Repair"}
    assert who_may(template, "GetObject", entry) == {"Delivery", "Repair", "Api", "Sink"}
    assert who_may(template, "GetObject", f"{STATE}repairs/1") == {"Repair"}
    rules = template.resources["StateBucket"]["Properties"]["LifecycleConfiguration"]["Rules"]
    assert [each.get("Prefix") for each in rules if "ExpirationInDays" in each] == ["failed/"]


def test_a_node_reads_no_source_record_in_the_bucket_or_the_table():
    template = synthesize(load_project(EVERYTHING, "prod"), "prod")
    for prefix in ("archive/", "inbox/", "repairs/", "failed/"):
        assert "Step" not in who_may(template, "GetObject", f"{STATE}{prefix}p/1")
    assert denied_partitions(template, "StepFunction") == ["archive#*", "inbox#*", "journal#*"]


def test_it_gets_what_the_stages_need_only_from_pipes_into_a_sink():
    runtime = {
        "memory": "3GB",
        "vpc": {"subnets": ["subnet-0a1b2c3d"], "security_groups": ["sg-0a1b2c3d"]},
        "policies": [{"Action": each, "Resource": "*"} for each in ("s3:GetObject", "ssm:Get*")],
    }

    def given(target):
        pipe = {"source": {"type": "sqs"}, "transform": [{"python": "a:b"}], "to": [target]}
        template = template_of(pipes={"p": pipe}, sinks={"s": {"path": "s/"}}, runtime=runtime)
        function = template.resources["RepairFunction"]["Properties"]
        on_all = {a for a, r in allowed(template, "RepairFunction") if r == "*" and "ec2" not in a}
        return function["MemorySize"], "VpcConfig" in function, on_all

    assert given({"sink": "s"}) == (3072, True, {"s3:GetObject", "ssm:Get*"})
    assert given({"function": "a:c"}) == (1024, False, {"s3:GetObject"})


def test_earlier_places_are_granted_and_noted_for_the_next_deployment():
    earlier = {"s": [Place("b-1", "old/{yyyy}/"), Place(None, "2025")]}
    template = template_of(Facts(earlier_places=earlier), sinks={"s": {"path": "new/"}})
    assert deletable(template, THEIRS) == {"old/*", "invalidRuleData/s/*"}
    assert deletable(template, LAKE) == {".tmp/*", "new/*", "2025/*", "invalidRuleData/s/*"}
    assert read_history(template.text("")).places == earlier
