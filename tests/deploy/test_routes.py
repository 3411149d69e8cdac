import pytest

from tests.support.root_files import EVERYTHING, EXAMPLE
from tidegate.project.model import Project
from tidegate_ops.deploy.routes import needed_routes
from tidegate_ops.project_file import load_project

VPC = {"subnets": ["subnet-1"], "security_groups": ["sg-1"]}
KAFKA = {"type": "kafka", "brokers": ["b1:9092"], "topic": "t"}
LOGIN = {"auth": {"secret": "LOGIN"}}
MSK = {
    "type": "kafka",
    "cluster": "arn:aws:kafka:eu-west-1:111122223333:cluster/m/a-1",
    "topic": "t",
}
MQ = {"type": "rabbitmq", "broker": "arn:aws:mq:eu-west-1:111122223333:broker:m:b-1", "queue": "q"}


def routes(time="processing", **pipes):
    pipes = {n: {"source": {"type": "http"}, "to": [{"sink": "s"}]} | p for n, p in pipes.items()}
    project = {"name": "shop", "pipes": pipes, "sinks": {"s": {"path": "/", "time": time}}}
    return list(needed_routes(Project.model_validate(project)))


def test_nothing_is_said_without_a_vpc():
    assert routes(p={"source": KAFKA | LOGIN, "to": [{"forward": KAFKA}]}) == []
    assert list(needed_routes(load_project(EXAMPLE))) == []


def test_one_forward_moves_the_targets_of_every_pipe():
    others = [{"forward": {"type": "eventbridge", "bus": "b"}}, {"function": "jobs:ship"}]
    assert routes(p={"to": [{"forward": KAFKA | {"vpc": VPC}}]}, q={"to": others}) == [
        "the `vpc` in pipe p puts the whole of DeliveryFunction, which serves every pipe's "
        "targets, in subnet-1. It has no public address there, so it needs a NAT gateway, or VPC "
        "endpoints for dynamodb, events, s3, sqs; and a route to the brokers of pipe p and to "
        "whatever your code calls"
    ]
    [said] = routes(p={"dead_letter": KAFKA | LOGIN | {"vpc": VPC}})
    assert "dynamodb, s3, secretsmanager, sqs;" in said


def test_one_probed_source_moves_the_poller():
    stream = {"source": {"type": "kinesis", "stream": "clicks"}}
    mqtt = {"source": {"type": "mqtt", "url": "mqtts://broker", "topic": "#"}}
    poller, _ = routes("$.time", p={"source": KAFKA | {"vpc": VPC}}, q=stream, r=mqtt)
    assert poller.startswith("the `vpc` in pipe p puts the whole of PollerFunction")
    assert poller.endswith("kinesis-streams, s3, sqs; and a route to the brokers of pipes r, p")


@pytest.mark.parametrize(
    ("source", "network", "endpoints"),
    [
        (KAFKA | {"vpc": VPC}, "subnet-1", "lambda, sts"),
        (KAFKA | LOGIN | {"vpc": VPC}, "subnet-1", "lambda, secretsmanager, sts"),
        (MSK | {"vpc": VPC}, "the subnets of the cluster", "lambda, sts"),
        (MQ | LOGIN, "unless the broker is public", "lambda, secretsmanager, sts"),
    ],
)
def test_a_mapping_needs_a_way_back_to_lambda(source, network, endpoints):
    [said] = routes(p={"source": source})
    assert network in said
    assert said.endswith(f"a NAT gateway, or VPC endpoints for {endpoints}")


def test_provisioned_pollers_need_none():
    assert routes(p={"source": MSK | {"concurrency": 2}}) == []


def test_the_runtime_s_vpc_is_named_as_the_cause():
    delivery, poller, *_ = needed_routes(load_project(EVERYTHING, "prod"))
    assert delivery.startswith("runtime.vpc puts the whole of DeliveryFunction")
    assert "kinesis-streams, logs, monitoring, mq, s3, secretsmanager, sns, sqs;" in poller
