import json
from pkgutil import resolve_name

import pytest
from ruamel.yaml import YAML

from tests.support.outside import REPOSITORY
from tests.support.root_files import EVERYTHING, EXAMPLE, expected_files
from tests.support.templated import allowed
from tidegate.errors import UsageError
from tidegate.project.model import Project
from tidegate_ops.deploy.template.document import arn_of
from tidegate_ops.deploy.template.stack import FUNCTION, Facts
from tidegate_ops.deploy.template.synthesis import synthesize
from tidegate_ops.project_file import load_project

OWN = "arn:${AWS::Partition}:%s:${AWS::Region}:${AWS::AccountId}:%s"


@pytest.fixture(scope="module")
def everything():
    return synthesize(load_project(EVERYTHING, "prod"), "prod")


def of_type(template, kind):
    return {n: each["Properties"] for n, each in template.resources.items() if each["Type"] == kind}


def settings(template, name):
    return template.resources[name]["Properties"]


def project_of(**sources):
    pipes = {name: {"source": source, "to": [{"sink": "s"}]} for name, source in sources.items()}
    return Project.model_validate({"name": "n", "pipes": pipes, "sinks": {"s": {"path": "/"}}})


def test_the_files_at_the_root_are_the_example_s():
    for name, text in expected_files().items():
        assert (REPOSITORY / name).read_text() == text, f"{name} is stale; run `make generated`"


def test_logical_ids_stay_since_a_changed_one_replaces_a_user_s_resource():
    template = synthesize(load_project(EXAMPLE), "dev")
    stateful = {"StateTable", "LakeBucket", "StateBucket", "ReturnsSourceQueue"}
    retained = {n for n, each in template.resources.items() if each.get("DeletionPolicy")}
    assert retained == stateful
    assert set(of_type(template, "AWS::Serverless::Api")) == {"WebhookApi", "OperationsApi"}
    assert {"OrdersMapping", "OrdersConsumer", "ReturnsConsumer"} < set(template.resources)
    assert not [name for name in template.resources if "Poller" in name]


def test_each_function_has_a_handler_and_a_role_of_its_own(everything):
    for name, function in of_type(everything, FUNCTION).items():
        module, _, handler = function["Handler"].rpartition(".")
        assert callable(resolve_name(f"{module}:{handler}"))
        assert function["Role"] == arn_of(f"{name}Role")


def test_only_actions_that_take_no_resource_are_granted_on_all(everything):
    grants = {each for name in of_type(everything, FUNCTION) for each in allowed(everything, name)}
    assert {action for action, on in grants if on == "*" and not action.startswith("ec2:")} == {
        "batch:DescribeJobs",
        "batch:ListJobs",
        "glue:GetSchemaVersion",
        "cloudwatch:GetMetricStatistics",
        "dynamodb:ListStreams",
        "kinesis:ListStreams",
        "lambda:ListEventSourceMappings",
    }
    assert {action for action, _ in grants if "*" in action} == {"sqs:SendMessage*"}


def test_a_secret_is_granted_only_where_it_is_used(everything):
    readers = {}
    for function in of_type(everything, FUNCTION):
        for action, resource in allowed(everything, function):
            if action == "secretsmanager:GetSecretValue":
                name = resource.partition(":secret:every_thing/prod/")[2].removesuffix("-??????")
                readers.setdefault(name, set()).add(function.removesuffix("Function"))
    assert readers == {
        "SLACK_URL": {"Alerts"},
        "ENV_TOKEN": {"Http", "Delivery", "Step", "Api", "Repair"},
        "HOOK_KEY": {"Http"},
        "MASK_KEY": {"Http", "Api", "Repair"},
        "ROCKET_OUT": {"Delivery"},
        "KAFKA_LOGIN": {"KafkaConsumer", "Poller"},
        "MQ_LOGIN": {"AmazonMqConsumer", "Poller"},
        "RABBIT_URL": {"Poller"},
        "DB_LOGIN": {"Poller"},
        "HTTP_KEY": {"Step"},
    }


@pytest.mark.parametrize(
    ("function", "action", "resource"),
    [
        ("Http", "dynamodb:GetItem", OWN % ("dynamodb", "table/customers")),
        ("Delivery", "sqs:SendMessage*", "arn:${AWS::Partition}:sqs:eu-west-1:111122223333:out"),
        ("Delivery", "sqs:SendMessage*", OWN % ("sqs", "letters")),
        ("Delivery", "events:PutEvents", OWN % ("events", "event-bus/orders")),
        (
            "Delivery",
            "kafka-cluster:WriteData",
            "arn:aws:kafka:eu-west-1:111122223333:topic/main/abcd-1/out",
        ),
        ("Sink", "s3:PutObject", "arn:${AWS::Partition}:s3:::prod-lake/*"),
        ("Step", "s3:GetObject", "arn:${AWS::Partition}:s3:::reference/rates/*"),
        ("Step", "s3:DeleteObject", "arn:${AWS::Partition}:s3:::reports/daily/*"),
        ("Step", "lambda:InvokeFunction", "arn:aws:lambda:eu-west-1:111122223333:function:inner"),
        ("Step", "states:StopExecution", "arn:aws:states:eu-west-1:111122223333:execution:flow:*"),
        ("Step", "ssm:GetParameter", "arn:aws:ssm:eu-west-1:111122223333:parameter/app"),
        ("Poller", "logs:FilterLogEvents", OWN % ("logs", "log-group:/aws/lambda/app:*")),
        ("Poller", "kinesis:GetRecords", OWN % ("kinesis", "stream/changes")),
    ],
)
def test_what_the_file_names_is_granted(everything, function, action, resource):
    assert (action, resource) in allowed(everything, f"{function}Function")


def test_runtime_and_retention_reach_the_template(everything):
    step = settings(everything, "StepFunction")
    assert (step["MemorySize"], step["VpcConfig"]["SubnetIds"]) == (2048, ["subnet-0a1b2c3d"])
    assert "TOKEN" not in step["Environment"]["Variables"]
    assert not {"Environment", "VpcConfig"} & set(settings(everything, "SinkFunction"))
    assert 'MODE: "on"\n          ZIP: "012"' in everything.text("")
    assert settings(everything, "LogGroup") == {"RetentionInDays": 14}
    _, failed = settings(everything, "StateBucket")["LifecycleConfiguration"]["Rules"]
    assert (failed["Prefix"], failed["ExpirationInDays"]) == ("failed/", 3)
    assert all(
        each["AlarmActions"] for each in of_type(everything, "AWS::CloudWatch::Alarm").values()
    )
    body = settings(everything, "Dashboard")["DashboardBody"].argument
    assert len(json.loads(body)["widgets"]) == 4
    assert list(YAML().load(everything.text(""))["Resources"]) == list(everything.resources)


def test_no_source_can_drop_what_a_stopped_pipe_refuses(everything):
    mappings = of_type(everything, "AWS::Lambda::EventSourceMapping")
    assert len(mappings) == 6
    for mapping in mappings.values():
        assert not {"DestinationConfig", "MaximumRetryAttempts", "FilterCriteria"} & set(mapping)
    for pipe in ("Iot", "Logs", "Bus"):
        consumer, queue = settings(everything, f"{pipe}Consumer"), arn_of(f"{pipe}FailureQueue")
        assert (
            consumer["EventInvokeConfig"]["DestinationConfig"]["OnFailure"]["Destination"] == queue
        )
        assert consumer["Events"]["Failures"]["Properties"]["Queue"] == queue
    for queue in ("OwnQueueSourceQueue", "IotFailureQueue"):
        assert "RedrivePolicy" not in settings(everything, queue)


def test_eventbridge_events_come_through_a_queue_so_that_lambda_parses_no_number(everything):
    [target] = settings(everything, "BusEventRule")["Targets"]
    assert target["Arn"] == arn_of("BusFailureQueue")


def test_queue_mappings_keep_to_lambda_s_rules(everything):
    batches = {}
    for name, function in of_type(everything, FUNCTION).items():
        for event in function.get("Events", {}).values():
            if event["Type"] == "SQS":
                read = event["Properties"]
                batches[name] = read["BatchSize"], read.get("MaximumBatchingWindowInSeconds")
                own = everything.resources.get(read["Queue"].argument.removesuffix(".Arn"))
                assert function["Timeout"] <= (
                    own["Properties"]["VisibilityTimeout"] if own else 30
                )
                assert function["RecursiveLoop"] == "Allow"
    assert batches["FifoConsumer"] == (10, None)
    assert batches["OwnQueueConsumer"] == (1000, 1)
    assert batches["SinkFunction"] == (1000, 5)
    assert batches["StepFunction"] == batches["PollerFunction"] == (1, None)


def test_work_in_flight_keeps_its_grants_through_a_deployment():
    previous = load_project(EVERYTHING)
    template = synthesize(project_of(), "dev", facts=Facts(previous=previous))
    bucket = "arn:${AWS::Partition}:s3:::dev-lake/*"
    assert ("s3:PutObject", bucket) in allowed(template, "SinkFunction")
    assert ("glue:GetJobRun", OWN % ("glue", "job/load")) in allowed(template, "StepFunction")


KAFKA_LOGIN = {"username": "u", "password": {"secret": "P"}}


@pytest.mark.parametrize(
    ("sources", "says"),
    [
        ({"p": {"type": "http", "protocols": ["http"]}}, "pipe p takes only HTTP"),
        ({"p": {"type": "cdc", "dynamodb": "orders"}}, "LatestStreamArn"),
        ({"p": {"type": "mqtt", "topic": "it's"}}, "IoT rule"),
        (
            {"p": {"type": "rabbitmq", "broker": "arn:aws:mq:r:1:broker:b", "queue": "q"}},
            "add auth",
        ),
        ({"p": {"type": "kafka", "brokers": "b", "topic": "t", "auth": KAFKA_LOGIN}}, "one secret"),
        ({"a-b": {"type": "sqs"}, "a_b": {"type": "sqs"}}, "both be ABConsumer"),
        ({f"p{n}": {"type": "sqs"} for n in range(90)}, "second project"),
    ],
)
def test_what_aws_cannot_run_is_refused(sources, says):
    with pytest.raises(UsageError, match=says):
        synthesize(project_of(**sources), "dev")
