"""Templates against the quotas of IAM, Lambda and CloudFormation."""

import json
import re

import pytest
from ruamel.yaml import YAML

from tests.support.templated import allowed
from tidegate.backends.ports import QUEUES
from tidegate.errors import UsageError
from tidegate.project.model import Project
from tidegate_ops.deploy.template.synthesis import synthesize

STACK = "s" * 128
ARN = "arn:aws-us-gov:%s:us-gov-west-1:111122223333:%s"
VALUES = {
    "AWS::Partition": "aws-us-gov",
    "AWS::Region": "us-gov-west-1",
    "AWS::AccountId": "111122223333",
    "AWS::StackName": STACK,
    "LakeBucket.Arn": "arn:aws-us-gov:s3:::" + "l" * 63,
    "StateBucket.Arn": "arn:aws-us-gov:s3:::" + "s" * 63,
    "StateTable.Arn": ARN % ("dynamodb", f"table/{STACK}-StateTable-0123456789ABC"),
    "LogGroup.Arn": ARN % ("logs", f"log-group:{STACK}-LogGroup-0123456789AB:*"),
}
HOOK = {"source": {"type": "http"}, "to": [{"sink": "s"}]}
# These leave a role no room for a managed policy of its own.
CROWDED = {"policies": [f"Policy{number}" for number in range(10)]}


def template_of(**keys):
    project = {"name": "shop", "pipes": {"p": HOOK}, "sinks": {"s": {"path": "out/"}}} | keys
    return synthesize(Project.model_validate(project), "prod")


def with_nodes(make, count, **keys):
    nodes = {f"n{number}": make(number) for number in range(count)}
    return template_of(workflows={"w": {"nodes": nodes}}, **keys)


def write(number):
    return {"sql": "select 1", "write": f"marts/table_{number}/"}


def as_iam_gets(template):
    """The resources of the template's text, with references resolved."""

    def resolve(_, tag, node):
        text = node.value if tag == "Sub" else f"${{{node.value}}}"
        queue = ARN % ("sqs", "q" * 80)
        return re.sub(r"\$\{(.+?)\}", lambda name: VALUES.get(name[1], queue), text)

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = type("Resolver", (yaml.Constructor,), {})
    yaml.Constructor.add_multi_constructor("!", resolve)
    return yaml.load(template.text(""))["Resources"]


def assert_fits(template):
    def size(policy):
        return len("".join(json.dumps(policy["PolicyDocument"]).split()))

    for each in as_iam_gets(template).values():
        if each["Type"] == "AWS::IAM::Role":
            assert 0 < sum(map(size, each["Properties"]["Policies"])) <= 10_240
            assert len(each["Properties"].get("ManagedPolicyArns", [])) <= 10
        elif each["Type"] == "AWS::IAM::ManagedPolicy":
            assert size(each["Properties"]) <= 6_144


def resources(template, function, action):
    return {on for granted, on in allowed(template, function) if granted == action}


@pytest.mark.parametrize("count", [100, 500])
def test_many_write_paths_fit_and_each_gets_only_its_own_delete(count):
    template = with_nodes(write, count)
    assert_fits(template)
    assert resources(template, "StepFunction", "s3:DeleteObject") == {
        "${StateBucket.Arn}/runs/*",
        *(f"${{LakeBucket.Arn}}/marts/table_{number}/*" for number in range(count)),
    }


def test_more_write_paths_than_fit_are_granted_by_folders_that_hold_no_sink():
    paths = ["marts/a/{}/", "marts/b/{}/", "out/sums/{}/", "s3://theirs/sums/{}/"]
    sinks = {"s": {"path": "out/events/{yyyy}/"}}
    chosen = [paths[3].format(0), *(paths[n % 3].format(n) for n in range(150))]
    template = with_nodes(
        lambda n: write(n) | {"write": chosen[n]}, 151, sinks=sinks, runtime=CROWDED
    )
    assert_fits(template)
    assert resources(template, "StepFunction", "s3:DeleteObject") == {
        "${StateBucket.Arn}/runs/*",
        "${LakeBucket.Arn}/marts/*",
        "${LakeBucket.Arn}/out/sums/*",
        "arn:${AWS::Partition}:s3:::theirs/sums/0/*",
    }


def test_more_tables_than_fit_are_granted_by_prefixes_that_no_sinks_table_has():
    def write_table(n):
        return write(n) | {"write": {"table": ["sales_{}", "web_daily_{}"][n % 2].format(n)}}

    template = with_nodes(write_table, 100, sinks={"s": {"table": "web_events"}}, runtime=CROWDED)
    assert_fits(template)
    found = [
        resources(template, "StepFunction", a) for a in ("s3:DeleteObject", "glue:UpdateTable")
    ]
    for granted, folder in zip(found, ("_tables/", "table/tidegate_shop_prod/"), strict=True):
        named = {on.partition(folder)[2] for on in granted if folder in on}
        assert named == {"sales_*", "web_daily_*"}


@pytest.mark.parametrize(
    ("make", "action"),
    [
        (lambda n: {"lambda": ARN % ("lambda", f"function:f{n}")}, "lambda:InvokeFunction"),
        (lambda n: {"http": {"url": {"secret": f"URL_{n}"}}}, "secretsmanager:GetSecretValue"),
        (lambda n: {"job": {"glue": {"name": f"job{n}"}}}, "glue:StartJobRun"),
    ],
)
def test_many_resources_of_any_kind_fit(make, action):
    template = with_nodes(make, 200)
    assert_fits(template)
    assert len(resources(template, "StepFunction", action)) == 200


def test_many_buckets_and_queues_fit_the_other_roles():
    sinks = {f"s{n}": {"bucket": f"{'b' * 50}{n}", "path": "/"} for n in range(100)}
    forwards = [{"forward": {"type": "sqs", "queue": f"{'q' * 60}{n}"}} for n in range(100)]
    template = template_of(sinks=sinks, pipes={"p": HOOK | {"to": forwards}})
    assert_fits(template)
    assert len(resources(template, "SinkFunction", "s3:ListBucket")) == 102
    assert len(resources(template, "DeliveryFunction", "sqs:GetQueueUrl")) == 100


def statement(name, count):
    return {
        "Action": "ssm:GetParameter",
        "Resource": [ARN % ("ssm", f"{name}{n}") for n in range(count)],
    }


def test_long_runtime_policies_fit_whole():
    template = template_of(runtime={"policies": [statement("a", 80), statement("b", 160)]})
    assert_fits(template)
    assert len(resources(template, "StepFunction", "ssm:GetParameter")) == 240


def test_a_grant_that_another_covers_is_dropped():
    template = with_nodes(lambda n: write(n) | {"write": ["a/b/", "a/", "ab/"][n]}, 3)
    assert {
        on for on in resources(template, "StepFunction", "s3:DeleteObject") if "Lake" in on
    } == {
        "${LakeBucket.Arn}/a/*",
        "${LakeBucket.Arn}/ab/*",
    }


@pytest.mark.parametrize(
    ("count", "policies", "why"),
    [
        (800, [], "role of StepFunction would need 1. managed.*s3:GetObject on 80.*second project"),
        (100, [f"Policy{n}" for n in range(10)], "10 of them named in runtime.policies"),
        (1, [f"Policy{n}" for n in range(11)], "shorten or merge those of runtime.policies"),
        (1, [statement("a", 300)], "a statement is too long for the role of StepFunction"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_way_out(count, policies, why):
    with pytest.raises(UsageError, match=why):
        with_nodes(
            lambda n: write(n) | {"write": f"marts_table_{n}/"},
            count,
            runtime={"policies": policies},
        )


def test_a_template_over_a_megabyte_is_refused():
    coded = {"source": {"type": "sqs"}, "transform": [{"python": "a:b"}], "to": [{"sink": "s"}]}
    pipes = {f"p{number}": coded for number in range(40)}
    policies = [statement(name, 90) for name in "abcd"]
    with pytest.raises(UsageError, match="CloudFormation's 1MB"):
        template_of(pipes=pipes, runtime={"policies": policies}).text("")


def of_functions(template, key):
    found = {name: each["Properties"].get(key) for name, each in template.resources.items()}
    return {name: value for name, value in found.items() if value}


def test_settings_bring_every_function_down_to_512mb():
    parquet = {"s": {"path": "out/", "format": "parquet"}}
    assert of_functions(template_of(), "MemorySize")["SinkFunction"] == 1024
    assert of_functions(template_of(sinks=parquet), "MemorySize")["SinkFunction"] == 2048
    small = template_of(sinks=parquet, runtime={"memory": "512MB", "sink_memory": "512MB"})
    assert set(of_functions(small, "MemorySize").values()) == {512}
    with pytest.raises(ValueError, match="sink_memory"):
        template_of(runtime={"sink_memory": "511MB"})


@pytest.mark.parametrize("count", [1, 60, 600])
def test_each_worker_has_a_maximum_concurrency_with_room_beside_its_long_jobs(count):
    polled = HOOK | {"source": {"type": "mqtt", "url": "mqtts://broker", "topic": "#"}}
    pipes = {f"p{number}": polled for number in range(count)}
    template = template_of(pipes=pipes, alerts={"webhook": {"secret": "SLACK_URL"}})
    most = {
        name: events["Wakes"]["Properties"]["ScalingConfig"]["MaximumConcurrency"]
        for name, events in of_functions(template, "Events").items()
        if "Wakes" in events
    }
    assert set(most) == {f"{queue.title()}Function" for queue in QUEUES}
    assert all(5 < each <= 1000 for each in most.values())
    assert min(most["PollerFunction"], most["DeliveryFunction"]) > count + 5
    assert not of_functions(template, "ReservedConcurrentExecutions")
