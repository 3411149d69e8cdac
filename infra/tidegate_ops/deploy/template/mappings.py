"""The event source mappings of brokers and streams.

None has a failure destination or a retry limit. With one, Lambda gives up on a batch and keeps
only its position; without, the records wait in their source until the pipe takes them.
"""

from typing import Any

from tidegate.backends.aws.resources import pascal
from tidegate.errors import UsageError
from tidegate.project.sources import (
    Auth,
    CdcSource,
    KafkaSource,
    RabbitMqSource,
    Source,
    group_of,
    placeholder_of,
    start_time_ms,
)
from tidegate.times import SECOND_MS
from tidegate_ops.deploy.template import grants, policy
from tidegate_ops.deploy.template.document import Row, Text, ref
from tidegate_ops.deploy.template.monitoring import add_lag_alarm
from tidegate_ops.deploy.template.policy import allow
from tidegate_ops.deploy.template.stack import Function, Stack

_KAFKA_LOGINS = {
    "plain": "BASIC_AUTH",
    "scram-sha-256": "SASL_SCRAM_256_AUTH",
    "scram-sha-512": "SASL_SCRAM_512_AUTH",
}
_READ_STREAM = "DescribeStream GetRecords GetShardIterator"


def window_s(source: Source) -> int:
    return source.batch.interval_ms // SECOND_MS


def add_mapping(stack: Stack, pipe: str, source: Source, function: Function) -> None:
    if isinstance(source, KafkaSource):
        settings = _kafka(stack, pipe, source, function)
    elif isinstance(source, RabbitMqSource):
        settings = _amazon_mq(stack, pipe, source, function)
    else:
        settings = _stream(stack, pipe, source, function)
    stack.add_function(function)
    properties = {
        "FunctionName": ref(function.name),
        **settings,
        "BatchSize": source.batch.count,
        "MaximumBatchingWindowInSeconds": window_s(source),
    }
    why, attributes = "", {}
    if example := placeholder_of(source):
        why = f"Not created while {example} is only an example. Name your brokers in tidegate.yaml."
        attributes = {"Condition": _example_condition(stack)}
    name = f"{pascal(pipe)}Mapping"
    stack.template.add(name, "AWS::Lambda::EventSourceMapping", properties, why, **attributes)
    if source.type in ("kinesis", "cdc"):
        add_lag_alarm(stack, function.name)


def _example_condition(stack: Stack) -> str:
    stack.template.parameters["MapExampleBrokers"] = {
        "Description": "Whether to create the mappings of brokers at example hosts",
        "Type": "String",
        "AllowedValues": ["false", "true"],
        "Default": "false",
    }
    stack.template.conditions["MapsExampleBrokers"] = {
        "Fn::Equals": [ref("MapExampleBrokers"), "true"]
    }
    return "MapsExampleBrokers"


def _kafka(stack: Stack, pipe: str, source: KafkaSource, function: Function) -> dict[str, Any]:
    group = group_of(stack.project.name, stack.name, pipe, source)
    access = []
    if source.auth:
        access.append(_login(stack, pipe, source.auth, _KAFKA_LOGINS[source.auth.mechanism]))
    place: dict[str, Any]
    if source.cluster:
        place = {
            "EventSourceArn": source.cluster,
            "AmazonManagedKafkaEventSourceConfig": {"ConsumerGroupId": group},
        }
        function.grants += [
            *allow("kafka", "DescribeCluster DescribeClusterV2", source.cluster),
            *grants.for_cluster(source, "ReadData", ("DescribeGroup AlterGroup", group)),
            *allow("kafka-cluster", "DescribeClusterDynamicConfiguration", source.cluster),
        ]
    else:
        place = {
            "SelfManagedEventSource": {"Endpoints": {"KafkaBootstrapServers": source.brokers}},
            "SelfManagedKafkaEventSourceConfig": {"ConsumerGroupId": group},
        }
        if vpc := source.vpc:
            access += [_access("VPC_SUBNET", f"subnet:{each}") for each in vpc.subnets]
            access += [
                _access("VPC_SECURITY_GROUP", f"security_group:{each}")
                for each in vpc.security_groups
            ]
    function.grants += stack.secrets(source)
    function.grants += policy.NETWORK if source.cluster or source.vpc else []
    pollers = Row(MinimumPollers=1, MaximumPollers=source.concurrency)
    return place | {
        "Topics": [source.topic],
        **_start(stack, source.start),
        "SourceAccessConfigurations": access or None,
        "ProvisionedPollerConfig": pollers if source.concurrency else None,
    }


def _amazon_mq(
    stack: Stack, pipe: str, source: RabbitMqSource, function: Function
) -> dict[str, Any]:
    if not (source.auth and source.broker):
        raise UsageError(
            f"pipe {pipe}: Lambda needs a login for Amazon MQ; add auth: {{secret: NAME}}"
        )
    function.grants += [
        *allow("mq", "DescribeBroker", source.broker),
        *stack.secrets(source),
        *policy.NETWORK,
    ]
    return {
        "EventSourceArn": source.broker,
        "Queues": [source.queue],
        "SourceAccessConfigurations": [
            _login(stack, pipe, source.auth, "BASIC_AUTH"),
            _access("VIRTUAL_HOST", source.vhost),
        ],
    }


def _stream(stack: Stack, pipe: str, source: Source, function: Function) -> dict[str, Any]:
    assert isinstance(source, CdcSource) or source.type == "kinesis"
    if stream := grants.stream_of(source):
        function.grants += allow(
            "kinesis", f"{_READ_STREAM} DescribeStreamSummary ListShards", stream
        )
        function.grants += allow("kinesis", "ListStreams", "*")
    else:
        stream = _table_stream(pipe, source)
        function.grants += allow("dynamodb", _READ_STREAM, stream)
        function.grants += allow("dynamodb", "ListStreams", "*")
    return {
        "EventSourceArn": stream,
        **_start(stack, source.start),
        "FunctionResponseTypes": ["ReportBatchItemFailures"],
    }


def _table_stream(pipe: str, source: Source) -> str:
    named = source.dynamodb if isinstance(source, CdcSource) else None
    if not named or not named.startswith("arn:") or "/stream/" not in named:
        raise UsageError(
            f"pipe {pipe}: a mapping needs the ARN of the table's stream; "
            "give the LatestStreamArn that `aws dynamodb describe-table` prints"
        )
    return named


def _start(stack: Stack, start: str) -> dict[str, Any]:
    if (time_ms := start_time_ms(start, stack.project.zone())) is not None:
        return {
            "StartingPosition": "AT_TIMESTAMP",
            "StartingPositionTimestamp": time_ms // SECOND_MS,
        }
    return {"StartingPosition": "LATEST" if start == "latest" else "TRIM_HORIZON"}


def _login(stack: Stack, pipe: str, auth: Auth, kind: str) -> dict[str, Text]:
    if auth.username is not None:
        raise UsageError(
            f"pipe {pipe}: Lambda reads a login from one secret; write auth: {{secret: NAME}}, "
            'and store {"username": ..., "password": ...} in it'
        )
    return _access(kind, stack.secret_arn(auth.secret))


def _access(kind: str, uri: Text) -> dict[str, Text]:
    return {"Type": kind, "URI": uri}
