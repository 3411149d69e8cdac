"""The event source mappings of brokers and streams.

None has a failure destination or a retry limit. With one, Lambda gives up on a batch and keeps
only its position; without, the records wait in their source until the pipe takes them.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidegate.backends.aws.resources import consumer_output, pascal
from tidegate.connectors.access import read_authority
from tidegate.connectors.connector import is_mapped
from tidegate.errors import UsageError
from tidegate.project.sources import (
    Auth,
    CdcSource,
    KafkaSource,
    RabbitMqSource,
    Source,
    group_of,
    start_time_ms,
)
from tidegate.project.values import File, Secret
from tidegate.times import SECOND_MS
from tidegate_ops.deploy.template import grants, policy
from tidegate_ops.deploy.template.alarms import add_lag_alarm
from tidegate_ops.deploy.template.document import Row, Text, ref, sub
from tidegate_ops.deploy.template.history import MAPPING, History, start_parameter
from tidegate_ops.deploy.template.policy import Grant, allow
from tidegate_ops.deploy.template.stack import Function, Stack
from tidegate_ops.deploy.template.start_positions import pin

_KAFKA_LOGINS = {
    "plain": "BASIC_AUTH",
    "scram-sha-256": "SASL_SCRAM_256_AUTH",
    "scram-sha-512": "SASL_SCRAM_512_AUTH",
}
_AMAZON_MQ_TIMEOUT_MAX_S = 14 * 60
_MAPPING_ARN = "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:"
_READ_STREAM = "DescribeStream GetRecords GetShardIterator"


@dataclass(frozen=True)
class Facts:
    """What a mapping depends on beyond the project file."""

    root: Path = Path()
    now_ms: int = 0
    history: History | None = None
    secret_arns: Mapping[str, str] = field(default_factory=dict)


def window_s(source: Source) -> int:
    return source.batch.interval_ms // SECOND_MS


def add_mapping(stack: Stack, pipe: str, source: Source, function: Function, facts: Facts) -> None:
    first_id = f"{pascal(pipe)}Mapping"
    if isinstance(source, KafkaSource):
        settings = _kafka(stack, pipe, source, function, facts)
    elif isinstance(source, RabbitMqSource):
        settings = _amazon_mq(stack, pipe, source, function, facts)
    else:
        settings = _stream(stack, pipe, source, function)
    stack.add_function(function)
    properties = {
        "FunctionName": ref(function.name),
        **settings,
        "BatchSize": source.batch.count,
        "MaximumBatchingWindowInSeconds": window_s(source),
    }
    if example := source.placeholder:
        why = f"Not created while {example} is only an example. Name your brokers in tidegate.yaml."
        stack.template.add(first_id, MAPPING, properties, why, Condition=_example_condition(stack))
        return
    name, position, start_s = pin(first_id, properties, facts.history, facts.now_ms // SECOND_MS)
    if start_s is not None:
        position = _pinned_position(stack, name, start_s, facts.history)
    if name != first_id:
        properties["FunctionName"] = _add_alias(stack, name, function)
    stack.template.add(name, MAPPING, properties | {"StartingPositionTimestamp": None} | position)
    stack.template.output(consumer_output(pipe), properties["FunctionName"])
    if source.type in ("kinesis", "cdc"):
        add_lag_alarm(stack, function.name)


def for_monitoring(stack: Stack) -> list[Grant]:
    """What the tick needs to watch the mappings, and to pause those of Amazon MQ."""
    if not any(is_mapped(pipe.source) for pipe in stack.project.pipes.values()):
        return []
    queues = [
        sub(f"{_MAPPING_ARN}${{{name}}}")
        for name, body in stack.template.resources.items()
        if body["Type"] == MAPPING and "Queues" in body["Properties"]
    ]
    return [
        *allow("lambda", "ListEventSourceMappings", "*"),
        *allow("cloudwatch", "GetMetricStatistics", "*"),
        *allow("lambda", "UpdateEventSourceMapping", *queues),
    ]


def _pinned_position(
    stack: Stack, name: str, start_s: int, history: History | None
) -> dict[str, Any]:
    """The stack holds the time as a parameter, whose value SAM keeps in every later deployment."""
    parameter = start_parameter(name)
    stack.template.parameters[parameter] = {
        "Description": f"The Unix time at which {name} starts, or 0 for LATEST. Never change it",
        "Type": "Number",
        "Default": start_s,
    }
    if history and history.is_certain:
        # A literal is not equal to the parameter's value, which plain SAM's template must use.
        return _at_timestamp(ref(parameter)) if start_s else {"StartingPosition": "LATEST"}
    is_latest = f"{name}IsLatest"
    stack.template.conditions[is_latest] = {"Fn::Equals": [ref(parameter), "0"]}
    return {
        "StartingPosition": {"Fn::If": [is_latest, "LATEST", "AT_TIMESTAMP"]},
        "StartingPositionTimestamp": {"Fn::If": [is_latest, ref("AWS::NoValue"), ref(parameter)]},
    }


def _add_alias(stack: Stack, mapping: str, function: Function) -> Text:
    name = f"{mapping}Alias"
    alias = {"FunctionName": ref(function.name), "FunctionVersion": "$LATEST", "Name": mapping}
    why = (
        f"{mapping} was made before the mapping that it replaced was deleted, "
        "and Lambda refuses two mappings of one source to one ARN."
    )
    stack.template.add(name, "AWS::Lambda::Alias", alias, why)
    return ref(name)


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


def _kafka(
    stack: Stack, pipe: str, source: KafkaSource, function: Function, facts: Facts
) -> dict[str, Any]:
    group = group_of(stack.project.name, stack.name, pipe, source)
    access = []
    if source.auth:
        access.append(_login(stack, pipe, source.auth, _KAFKA_LOGINS[source.auth.mechanism], facts))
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
        if source.ca:
            access.append(_authority(stack, pipe, source.ca, function, facts))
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
    stack: Stack, pipe: str, source: RabbitMqSource, function: Function, facts: Facts
) -> dict[str, Any]:
    if not (source.auth and source.broker):
        raise UsageError(
            f"pipe {pipe}: Lambda needs a login for Amazon MQ; add auth: {{secret: NAME}}"
        )
    # The consumer keeps a batch in hand for this long, as each redelivery may count against it.
    function.timeout_s = _AMAZON_MQ_TIMEOUT_MAX_S
    function.grants += [
        *allow("mq", "DescribeBroker", source.broker),
        *stack.secrets(source),
        *policy.NETWORK,
    ]
    return {
        "EventSourceArn": source.broker,
        "Queues": [source.queue],
        "SourceAccessConfigurations": [
            _login(stack, pipe, source.auth, "BASIC_AUTH", facts),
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
        return _at_timestamp(time_ms // SECOND_MS)
    return {"StartingPosition": "LATEST" if start == "latest" else "TRIM_HORIZON"}


def _at_timestamp(time_s: int | Text) -> dict[str, Any]:
    return {"StartingPosition": "AT_TIMESTAMP", "StartingPositionTimestamp": time_s}


def _login(stack: Stack, pipe: str, auth: Auth, kind: str, facts: Facts) -> dict[str, Text]:
    if auth.username is not None:
        raise UsageError(
            f"pipe {pipe}: Lambda reads a login from one secret; write auth: {{secret: NAME}}, "
            'and store {"username": ..., "password": ...} in it'
        )
    return _access(kind, _secret_uri(stack, pipe, auth.secret, facts))


def _authority(
    stack: Stack, pipe: str, ca: File | Secret, function: Function, facts: Facts
) -> dict[str, Text]:
    kind = "SERVER_ROOT_CA_CERTIFICATE"
    if isinstance(ca, Secret):
        return _access(kind, _secret_uri(stack, pipe, ca.secret, facts))
    name = f"{pascal(pipe)}Authority"
    secret = {"SecretString": json.dumps({"certificate": read_authority(facts.root, ca)})}
    why = f"The public certificates of pipe {pipe}'s ca. Lambda takes them only from a secret."
    stack.template.add(name, "AWS::SecretsManager::Secret", secret, why)
    function.grants += allow("secretsmanager", "GetSecretValue", ref(name))
    return _access(kind, ref(name))


def _secret_uri(stack: Stack, pipe: str, name: str, facts: Facts) -> Text:
    """The full ARN where it is known, since Lambda may refuse one that lacks its last part.

    A mapping that Lambda has accepted is left as it is.
    """
    partial = stack.secret_arn(name)
    earlier = facts.history.find(f"{pascal(pipe)}Mapping") if facts.history else None
    given = earlier.properties.get("SourceAccessConfigurations", []) if earlier else []
    if partial in [each["URI"] for each in given]:
        return partial
    return facts.secret_arns.get(name, partial)


def _access(kind: str, uri: Text) -> dict[str, Text]:
    return {"Type": kind, "URI": uri}
