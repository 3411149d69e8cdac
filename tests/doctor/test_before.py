"""The checks before a deployment, on moto."""

import json
import socket
from datetime import UTC, datetime

import pytest

from tests.support.bench import run_cli
from tests.support.doctor import answer_with, refuse, results, target_of
from tests.support.templated import publish_outputs
from tidegate.operations import deployed
from tidegate_ops.doctor.account import check_stack
from tidegate_ops.doctor.brokers import check_brokers
from tidegate_ops.doctor.checks import BEFORE, check_before
from tidegate_ops.doctor.limits import check_concurrency, check_memory
from tidegate_ops.doctor.resources import check_resources
from tidegate_ops.doctor.secrets import check_secrets

VPC = "{subnets: [subnet-0a1b2c3d], security_groups: [sg-0a1b2c3d]}"
KAFKA = f'{{type: kafka, brokers: ["b1:9096"], topic: t, auth: {{secret: LOGIN}}, vpc: {VPC}}}'
ARN = "arn:aws:{}:us-east-1:123456789012:{}"


def shop(*sources, more=""):
    pipes = [f"p{n}: {{source: {each}, to: [{{sink: s}}]}}" for n, each in enumerate(sources)]
    return f"name: shop\npipes: {{{', '.join(pipes)}}}\nsinks: {{s: {{path: out/}}}}\n{more}"


@pytest.fixture
def target(project, moto_account):
    return lambda text, hosts=None: target_of(project(text), hosts)


@pytest.fixture
def with_sam(tmp_path, monkeypatch):
    (tmp_path / "sam").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_only_a_new_mapping_s_missing_secret_stops_a_deployment(aws_project):
    bench = aws_project(shop(KAFKA, more="runtime: {env: {KEY: {secret: KEY}}}"))

    def stops():
        found, _ = results(check_secrets, target_of(bench))
        return {each.missing_secret: each.stops_deploy for each in found}

    assert stops() == {"shop/test/KEY": False, "shop/test/LOGIN": True}
    publish_outputs(bench)
    deployed.reconcile(bench.rt)
    assert stops() == {"shop/test/KEY": False, "shop/test/LOGIN": False}
    bench.write({"tidegate.yaml": shop(KAFKA, KAFKA.replace("t,", "u,"))})
    assert stops() == {"shop/test/LOGIN": True}


def test_a_placeholder_has_no_mapping_to_fail(target):
    [found], _ = results(check_secrets, target(shop(KAFKA.replace("b1", "b1.example.com"))))
    assert not found.stops_deploy


def test_deploy_refuses_before_it_builds(project, moto_account, with_sam):
    bench = project(shop(KAFKA))
    printed = run_cli("-C", bench.root, "deploy", "--stack", "test")
    assert printed.code == 1
    assert "since it would fail:\n  there is no secret shop/test/LOGIN" in printed.err
    assert not (bench.root / ".tidegate" / "build").exists()


@pytest.mark.parametrize(
    ("source", "value", "is_sound"),
    [
        (KAFKA, '{"username": "u", "password": "hunter2"}', True),
        (KAFKA, "hunter2", False),
        (KAFKA, '{"user": "u", "password": "hunter2"}', False),
        (KAFKA, '["hunter2"]', False),
        (KAFKA.replace("auth", "ca"), "-----BEGIN CERTIFICATE-----hunter2", False),
        (KAFKA.replace("auth", "ca"), '{"certificate": "hunter2"}', False),
        (KAFKA.replace("auth", "ca"), '{"certificate": "-----BEGIN CERTIFICATE-----"}', True),
        ("{type: cdc, mysql: {url: db, auth: {secret: LOGIN}}}", "hunter2", False),
        ("{type: mqtt, topic: t, url: u@b, auth: {secret: LOGIN}}", "hunter2", True),
        ("{type: mqtt, topic: t, url: b, auth: {username: u, secret: LOGIN}}", "hunter2", True),
    ],
)
def test_the_form_of_a_secret(target, source, value, is_sound):
    subject = target(shop(source))
    subject.client("secretsmanager").create_secret(Name="shop/test/LOGIN", SecretString=value)
    found, skipped = results(check_secrets, subject)
    assert (len(found), skipped) == (0 if is_sound else 1, [])
    assert "hunter2" not in repr(found)


def test_a_secret_that_is_being_deleted_or_may_not_be_read(target):
    subject = target(shop(KAFKA))
    client = subject.client("secretsmanager")
    client.create_secret(Name="shop/test/LOGIN", SecretString="x")
    refuse(client, "GetSecretValue")
    found, [skipped] = results(check_secrets, subject)
    assert (found, "secret LOGIN" in skipped) == ([], True)
    client.delete_secret(SecretId="shop/test/LOGIN")
    [found], _ = results(check_secrets, subject)
    assert (found.stops_deploy, "restore-secret" in found.fix) == (True, True)


HOSTS = {
    "public": "8.8.8.8",
    "inner": "10.45.12.1",
    "me": "::1",
    "flaky": socket.gaierror(socket.EAI_AGAIN, "try again"),
}


@pytest.mark.parametrize(
    ("url", "more", "says"),
    [
        ("public", "", None),
        ("typo", "", "typo does not resolve"),
        ("typo", f"runtime: {{vpc: {VPC}}}", None),
        ("inner", "", "only a private address"),
        ("me", "", "loopback"),
        ("localhost:1883", f"runtime: {{vpc: {VPC}}}", "loopback"),
        ('"[::1]:1883"', "", "loopback"),
        ("b.example.com", "", "only an example"),
    ],
)
def test_a_broker_s_name(target, url, more, says):
    subject = target(shop(f"{{type: mqtt, topic: t, url: {url}}}", more=more), HOSTS)
    found, skipped = results(check_brokers, subject)
    assert [(says in each.problem, each.stops_deploy) for each in found] == [(True, False)] * bool(
        says
    )
    assert skipped == []


def test_other_brokers(target):
    sources = [
        '{type: kafka, brokers: ["public:1", "typo:2"], topic: t}',
        '{type: rocketmq, endpoint: "https://public:1;flaky:2", topic: t}',
        "{type: cdc, mysql: {url: {secret: URL}}}",
    ]
    subject = target(shop(*sources), HOSTS)
    secret = {"Name": "shop/test/URL", "SecretString": "mysql://u:hunter2@hidden"}
    subject.client("secretsmanager").create_secret(**secret)
    found, skipped = results(check_brokers, subject)
    assert [each.problem for each in found[:2]] == [
        "pipe p0: typo does not resolve",
        "pipe p2: the host in the secret URL does not resolve",
    ]
    assert "neither `auth` nor `vpc`" in found[2].problem
    assert skipped == ["pipe p1: flaky could not be looked up, as DNS did not answer"]


def test_resources_that_the_project_names(target):
    text = shop(
        "{type: sqs, queue: in}",
        f"{{type: kinesis, stream: '{ARN.format('kinesis', 'stream/clicks')}'}}",
        "{type: logs, log_group: /app}",
        "{type: eventbridge, bus: orders, source: shop}",
        more="workflows: {w: {nodes: {n: {wait_for: {object: 's3://drops/ready'}}}}}",
    ).replace("{path:", "{bucket: lake, path:")
    subject = target(text)
    found, skipped = results(check_resources, subject)
    assert ([each.stops_deploy for each in found], skipped) == ([True] * 4 + [False] * 2, [])
    subject.client("sqs").create_queue(QueueName="in")
    subject.client("kinesis").create_stream(StreamName="clicks", ShardCount=1)
    subject.client("logs").create_log_group(logGroupName="/app")
    subject.client("events").create_event_bus(Name="orders")
    for bucket in ("lake", "drops"):
        subject.client("s3").create_bucket(Bucket=bucket)
    assert results(check_resources, subject) == ([], [])
    hidden = "The specified queue does not exist or you do not have access to it."
    refuse(subject.client("sqs"), "GetQueueUrl", "QueueDoesNotExist", hidden)
    found, [skipped] = results(check_resources, subject)
    assert (found, "queue in" in skipped) == ([], True)


def test_managed_brokers_and_resources_elsewhere(target):
    broker = ARN.format("mq", "broker:main:b-1")
    subject = target(
        shop(
            f"{{type: rabbitmq, broker: '{broker}', queue: q, auth: {{secret: LOGIN}}}}",
            f"{{type: kafka, cluster: '{ARN.format('kafka', 'cluster/main/1')}', topic: t}}",
            "{type: sqs, queue: 'arn:aws:sqs:eu-west-1:123456789012:in'}",
            "{type: sqs, queue: 'arn:aws:sqs:us-east-1:111122223333:in'}",
        )
    )
    refuse(subject.client("kafka"), "DescribeClusterV2", "NotFoundException")
    found, [skipped] = results(check_resources, subject)
    assert [each.stops_deploy for each in found] == [True, True, False]
    assert found[2].fix == "set stacks.test.region to eu-west-1"
    assert "another region or account" in skipped


def limit(subject, concurrency, largest_mb=128):
    limits = dict.fromkeys(["ConcurrentExecutions", "UnreservedConcurrentExecutions"], concurrency)
    client = subject.client("lambda")
    answer_with(client, "GetAccountSettings", lambda _: {"AccountLimit": limits})
    answer_with(client, "ListFunctions", lambda _: {"Functions": [{"MemorySize": largest_mb}]})
    return subject


@pytest.mark.parametrize(
    ("memory", "concurrency", "largest_mb", "counts"),
    [
        ("1GB", 1000, 128, (0, 0)),
        ("1GB", 10, 128, (0, 1)),
        ("1GB", 10, 1024, (0, 0)),
        ("4GB", 1000, 128, (0, 1)),
        ("4GB", 10, 128, (1, 0)),
        ("4GB", 10, 8192, (0, 0)),
    ],
)
def test_the_memory_limit_is_inferred(target, memory, concurrency, largest_mb, counts):
    subject = limit(target(f"name: shop\nruntime: {{memory: {memory}}}"), concurrency, largest_mb)
    found, skipped = results(check_memory, subject)
    assert (len(found), len(skipped)) == counts
    for each in found:
        assert (each.fix[:28], each.stops_deploy) == ("set runtime.memory to 3008MB", False)


def test_polled_pipes_count_against_concurrency(target):
    polled = ["{type: mqtt, topic: t, url: b}"] * 5
    assert results(check_concurrency, limit(target(shop(*polled[1:])), 10)) == ([], [])
    [found], _ = results(check_concurrency, limit(target(shop(*polled)), 10))
    assert "polled pipes hold 5" in found.problem
    assert "request-service-quota-increase" in found.fix


def in_state(subject, status, project="shop"):
    name, refusal = "tidegate-shop-test", "'MemorySize' must have value less than or equal to 512"
    stack = {
        "StackId": "id",
        "StackName": name,
        "StackStatus": status,
        "CreationTime": datetime.now(UTC),
        "Description": f"Tidegate project {project}, stack test",
    }
    events = [
        (name, "ROLLBACK_IN_PROGRESS", "The following resource(s) failed to create"),
        ("Cancelled", "CREATE_FAILED", "Resource creation cancelled"),
        ("SinkFunction", "CREATE_FAILED", refusal),
        (name, "CREATE_IN_PROGRESS", "User Initiated"),
        ("Earlier", "CREATE_FAILED", "of another operation"),
    ]
    keys = ("LogicalResourceId", "ResourceStatus", "ResourceStatusReason")
    listed = [dict(zip(keys, each, strict=True)) for each in events]
    client = subject.clients.general("cloudformation")
    answer_with(client, "DescribeStacks", lambda _: {"Stacks": [stack]})
    answer_with(client, "DescribeStackEvents", lambda _: {"StackEvents": listed})
    return subject


@pytest.mark.parametrize(
    ("status", "stops", "fix"),
    [
        ("ROLLBACK_COMPLETE", True, "`tidegate destroy --stack test`"),
        ("DELETE_FAILED", True, "`tidegate destroy --stack test`"),
        ("UPDATE_ROLLBACK_FAILED", True, "continue-update-rollback"),
        ("UPDATE_ROLLBACK_COMPLETE", False, "`tidegate deploy --stack test`"),
        ("UPDATE_IN_PROGRESS", True, "wait"),
    ],
)
def test_a_stack_s_state(target, status, stops, fix):
    [found], _ = results(check_stack, in_state(target("name: shop"), status))
    assert (found.stops_deploy, fix in found.fix) == (stops, True)
    assert ("(SinkFunction: 'MemorySize'" in found.problem) == (fix != "wait")


def test_a_stack_in_review_is_no_obstacle_but_another_project_s_is(target):
    assert results(check_stack, in_state(target("name: shop"), "REVIEW_IN_PROGRESS")) == ([], [])
    [found], _ = results(check_stack, in_state(target("name: shop"), "CREATE_COMPLETE", "shop2"))
    assert (found.stops_deploy, "not a stack of project shop" in found.problem) == (True, True)


def test_a_refused_size_gives_the_memory_limit(target):
    subject = limit(in_state(target("name: shop"), "ROLLBACK_COMPLETE"), 10)
    [found], _ = results(check_memory, subject)
    assert found.fix.startswith("set runtime.memory and runtime.sink_memory to 512MB")


def test_what_is_not_permitted_is_not_checked_and_stops_nothing(target, with_sam):
    subject = target(shop(KAFKA, "{type: sqs, queue: in}"))
    for service in ("lambda", "secretsmanager", "sqs"):
        refuse(subject.client(service), "*")
    refuse(subject.clients.general("cloudformation"), "*")
    report = check_before(subject)
    assert (report.passed, report.findings) == (["sam", "credentials", "brokers", "tables"], [])


def test_bad_credentials_leave_the_rest_unchecked(target, with_sam):
    subject = target("name: shop")
    refuse(subject.client("sts"), "GetCallerIdentity", "ExpiredToken")
    report = check_before(subject)
    assert [check for check, each in report.findings if each.stops_deploy] == ["credentials"]
    assert [check for check, _ in report.not_checked] == list(BEFORE)


def test_doctor_with_no_sam_and_no_profile(project, monkeypatch):
    bench = project("name: shop\nstacks: {prod: {profile: nobody}}")
    monkeypatch.setenv("PATH", str(bench.root))
    printed = bench.cli("doctor", "--stack", "prod")
    assert printed.code == 1
    assert "Fix: mend stacks.prod.profile" in printed.out
    report = json.loads(bench.cli("doctor", "--stack", "prod", "--json").out)
    assert [each["check"] for each in report["findings"]] == ["sam", "credentials"]
